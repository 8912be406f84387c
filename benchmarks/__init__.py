"""Benchmarks. Run each from the repository root as `python -m benchmarks.NAME`.

Timings need an otherwise idle machine. docs/speed.md and docs/learning.md hold the results.
"""

import os
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

ROOT_DIRECTORY = Path(__file__).resolve().parents[1]
EXAMPLES_DIRECTORY = ROOT_DIRECTORY / "docs" / "examples"
