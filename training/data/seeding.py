"""Independent random streams from one seed."""

from enum import IntEnum

import numpy as np


class RandomStream(IntEnum):
    SAMPLING = 1
    EXPLORATION = 2
    SELECTION = 3
    REPORT = 4  # separate from SELECTION, so that a report's episodes did not select the policy
    CALIBRATION = 5
    SHUFFLING = 6


def create_rng(seed: int | None, stream: RandomStream, *key: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(stream, *key)))
