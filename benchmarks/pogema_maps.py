"""The 128 random maps of the POGEMA benchmark, which are held out from training.

The file comes from github.com/Cognitive-AI-Systems/pogema-benchmark (Apache-2.0). Save it as
pogema-random.yaml in the directory $HYPRL_DATA.
"""

import os
from pathlib import Path

import yaml

FILENAME = "pogema-random.yaml"


def load_pogema_maps():
    """Return each map as a value for the crowd's `map` option."""
    path = Path(os.environ.get("HYPRL_DATA", ""), FILENAME)
    if not path.is_file():
        raise SystemExit(f"{path} does not exist. Set HYPRL_DATA to the directory of {FILENAME}.")
    return list(yaml.safe_load(path.read_text()).values())
