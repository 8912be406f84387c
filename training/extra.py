"""Explains how to install the `train` extra when it is missing."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import distribution

TRAIN_EXTRA_MODULES = {
    *("filelock", "matplotlib", "psutil", "ray", "safetensors", "scipy"),
    *("tensorboardX", "threadpoolctl", "torch", "tree"),
}


class MissingExtraError(ImportError):
    pass


@contextmanager
def explain_missing_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        module = (error.name or "").partition(".")[0]
        if module not in TRAIN_EXTRA_MODULES:
            raise
        raise MissingExtraError(
            f"this needs {module}, from the 'train' extra. Run: pip install '{_get_requirement()}'"
        ) from None


def _get_requirement() -> str:
    """Return the requirement of hyprl with its extra, at the origin of this installation."""
    origin = json.loads(distribution("hyprl").read_text("direct_url.json") or "{}")
    if not origin:
        return "hyprl[train]"
    url = origin["url"]
    if "vcs_info" in origin:  # older versions of pip reject a git URL that has no host
        url = "git+" + url.replace("file:///", "file://localhost/")
    return f"hyprl[train] @ {url}"
