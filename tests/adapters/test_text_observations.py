"""A Text observation has one encoding, whatever the hash seed."""

import os
import subprocess
import sys

from gymnasium.spaces import Box, Dict, Discrete, Text, Tuple

from hyprl_envs.adapters import Encoder, describe_observation

from ..processes import ROOT

SCRIPT = """
from gymnasium.spaces import Discrete, Text, Tuple
from hyprl_envs.adapters import Encoder, describe_observation
space = Tuple([Text(3), Text(2, charset=frozenset("zyx"))])
encoder = Encoder(describe_observation(space, Discrete(2), masked=False, flat=False))
print(encoder.encode(("1A", "zx")).vector.astype(int).tolist())
"""


def describe(space):
    return describe_observation(space, Discrete(2), masked=False, flat=False)


def test_encoding_is_independent_of_hash_seed():
    for hash_seed in "12":
        environment = os.environ | {"PYTHONHASHSEED": hash_seed}
        command = [sys.executable, "-c", SCRIPT]
        output = subprocess.check_output(command, env=environment, cwd=ROOT, text=True)
        assert output.strip() == "[[1, 10, 62, 2, 0]]"


def test_encoder_follows_stored_charset_order():
    description = describe(Text(3, charset="cab"))
    assert Encoder(description).encode("ca").vector.tolist() == [[2, 0, 3]]
    description["observation"]["charset"] = "cab"
    encoder = Encoder(description)
    assert encoder.encode("ca").vector.tolist() == [[0, 1, 3]]
    assert encoder.get_text_columns() == [(slice(0, 3), "cab")]


def test_text_columns_skip_images_and_other_parts():
    image = Box(0, 255, (8, 8, 3), "uint8")
    nested = Tuple([Box(0, 1, (2,)), Text(1, charset="yx")])
    encoder = Encoder(describe(Dict(a=Discrete(3), b=image, c=Text(2, charset="ba"), d=nested)))
    assert encoder.get_text_columns() == [(slice(3, 5), "ab"), (slice(7, 8), "xy")]
