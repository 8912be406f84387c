"""The hyperparameters that define the built-in networks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from numbers import Integral
from typing import Any

from hyprl_spec import suggest_name

ACTIVATION_NAMES = ("relu", "tanh", "elu", "silu", "swish", "linear")
NARROW_LAYER_SIZE, WIDE_LAYER_SIZE = 64, 128  # a narrow layer is a bottleneck past 128 inputs
MAX_FEATURE_MAP_SIDE = 8  # the default CNN halves an image until no side is longer


@dataclass(frozen=True)
class Architecture:
    """The supported keys of RLlib's `model_config`."""

    fcnet_hiddens: Sequence[int] | None = None  # None: two layers, sized by the input
    fcnet_activation: str = "relu"
    conv_filters: Sequence[Sequence[Any]] | None = None  # each is [channels, kernel, stride]
    use_lstm: bool = False
    lstm_cell_size: int = 64

    def __post_init__(self) -> None:
        if self.fcnet_activation not in ACTIVATION_NAMES:
            choices = suggest_name(str(self.fcnet_activation), ACTIVATION_NAMES)
            raise ValueError(f"unknown fcnet_activation '{self.fcnet_activation}'. {choices}")
        if not all(isinstance(size, Integral) and size > 0 for size in self.fcnet_hiddens or ()):
            raise ValueError(f"fcnet_hiddens must be positive integers, not {self.fcnet_hiddens}.")

    def get_hidden_sizes(self, input_size: int) -> Sequence[int]:
        if self.fcnet_hiddens is not None:
            return self.fcnet_hiddens
        return [WIDE_LAYER_SIZE if input_size > WIDE_LAYER_SIZE else NARROW_LAYER_SIZE] * 2

    def get_conv_filters(self, height: int, width: int) -> Sequence[Sequence[Any]]:
        if self.conv_filters is not None:
            return self.conv_filters
        halving_count = math.ceil(math.log2(max(height, width) / MAX_FEATURE_MAP_SIDE))
        return [[min(16 << depth, 64), 3, 2] for depth in range(halving_count)] or [[16, 3, 1]]


ARCHITECTURE_KEYS = [field.name for field in fields(Architecture)]
