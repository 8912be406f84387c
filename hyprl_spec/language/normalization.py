"""Unicode normalization: canonically equivalent names and texts are equal."""

import unicodedata
from collections.abc import Mapping
from typing import Any


def normalize_text(text: str) -> str:
    """Return `text` in NFC. Compatibility variants, such as `x²` and `x2`, stay distinct."""
    return unicodedata.normalize("NFC", text)


def find_key(mapping: Mapping[Any, Any], name: str) -> str | None:
    """Return the key that equals `name`, else one that equals it in NFC, else None."""
    if name in mapping:
        return name
    name = normalize_text(name)
    for key in mapping:
        if isinstance(key, str) and normalize_text(key) == name:
            return key
    return None
