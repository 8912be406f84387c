"""The torch network of actors and critics: an MLP, with optional CNN encoders and an LSTM."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from hyprl_envs import VECTOR, Array, Task

from .actor import Actor, TorchObservation, copy_to_numpy
from .architecture import Architecture
from .indices import ObservationSelector, PolicyIndices
from .policy import NUMPY_ACTIVATIONS, MLPPolicy, Policy, apply_mlp

TORCH_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": torch.relu_,
    "tanh": torch.tanh,
    "elu": functional.elu,
    "silu": functional.silu,
    "swish": functional.silu,
    "linear": lambda values: values,
}
INITIAL_LOG_STD = -0.5  # samples then cover most of an action's range, and are seldom clipped


class Network(Actor):
    activation: str
    # These buffer names are keys of stored state dicts.
    scale: Tensor  # the input vector is multiplied by this
    shift: Tensor  # and this is added
    observed: Tensor  # for each output, 1 if it depends on the inputs and 0 if it is a bias only
    brightness: Tensor  # each image is divided by its entry

    def __init__(
        self,
        input_size: int,
        image_shapes: Mapping[str, Sequence[int]],
        output_size: int,
        architecture: Architecture,
        log_std_indices: Sequence[int] = (),
        output_gain: float = 0.01,
    ) -> None:
        """Image shapes are (height, width, channels). `log_std_indices` index the outputs."""
        super().__init__()
        self.architecture, self.activation = architecture, architecture.fcnet_activation
        self._log_std_indices = list(log_std_indices)
        self._image_shapes = {name: list(shape) for name, shape in image_shapes.items()}
        self.register_buffer("scale", torch.ones(input_size))
        self.register_buffer("shift", torch.zeros(input_size))
        self.register_buffer("observed", torch.ones(output_size, 1))
        self.observed[self._log_std_indices] = 0
        self.register_buffer("brightness", torch.full([len(image_shapes)], 255.0))
        self.has_input_scaling = False
        self.register_load_state_dict_post_hook(Network._update_scaling_flag)  # type: ignore[no-untyped-call]

        self.encoders = nn.ModuleList(
            _create_cnn(architecture, *shape) for shape in image_shapes.values()
        )
        feature_size = input_size
        for encoder, (*sides, channels) in zip(self.encoders, image_shapes.values(), strict=True):
            feature_size += encoder(torch.zeros(1, channels, *sides)).shape[1]
        sizes = [feature_size, *architecture.get_hidden_sizes(feature_size)]

        self.lstm = None
        if architecture.use_lstm:
            self.lstm = nn.LSTMCell(sizes[-1], architecture.lstm_cell_size)
            self.state_size = 2 * architecture.lstm_cell_size
            # A forget-gate bias of 1 retains early observations until they are rewarded.
            nn.init.ones_(self.lstm.bias_hh.view(4, -1)[1])

        shapes = [*pairwise(sizes), (sizes[-1] + self.state_size // 2, output_size)]
        gains = [math.sqrt(2)] * (len(shapes) - 1) + [output_gain]
        self.weights = nn.ParameterList(
            nn.init.orthogonal_(torch.empty(fan_out, fan_in), gain)
            for (fan_in, fan_out), gain in zip(shapes, gains, strict=True)
        )
        self.biases = nn.ParameterList(torch.zeros(fan_out) for _, fan_out in shapes)
        self.biases[-1].data[self._log_std_indices] = INITIAL_LOG_STD
        # At this size, looking up submodules costs as much as the arithmetic.
        self.layers = list(zip(self.weights, self.biases, strict=True))

    @property
    def is_mlp(self) -> bool:
        return not (self._image_shapes or self.lstm)

    def set_input_scaling(
        self, scale: Array, shift: Array, image_maxima: Sequence[float] = ()
    ) -> None:
        self.brightness[: len(image_maxima)] = torch.tensor(image_maxima)
        self.scale[:], self.shift[:] = torch.tensor(scale), torch.tensor(shift)
        self._update_scaling_flag()

    def forward(
        self, inputs: TorchObservation, state: Tensor, episode_starts: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        values = inputs[VECTOR]
        if self.has_input_scaling:
            values = torch.addcmul(self.shift, values, self.scale)
        if self._image_shapes:
            encoders = zip(self._image_shapes, self.encoders, self.brightness, strict=True)
            image_features = [
                encoder(inputs[name].permute(0, 3, 1, 2) / maximum)
                for name, encoder, maximum in encoders
            ]
            values = torch.cat([values, *image_features], dim=1)
        *hidden_layers, (weight, bias) = self.layers
        if hidden_layers:
            activate = TORCH_ACTIVATIONS[self.activation]
            values = activate(apply_mlp(values, hidden_layers, functional.linear, activate))
        if self.state_size:
            values, state = self._apply_lstm(values, state, episode_starts)
        output_weight = weight * self.observed if self._log_std_indices else weight
        return functional.linear(values, output_weight, bias).float(), state

    def to_description(self) -> dict[str, Any]:
        return {
            "kind": "network",
            "inputs": len(self.scale),
            "images": [[name, shape] for name, shape in self._image_shapes.items()],
            "outputs": len(self.observed),
            "log_stds": self._log_std_indices,
            "architecture": asdict(self.architecture),
        }

    @classmethod
    def from_description(cls, description: Mapping[str, Any]) -> "Network":
        return cls(
            description["inputs"],
            dict(description["images"]),
            description["outputs"],
            Architecture(**description["architecture"]),
            description["log_stds"],
        )

    def export_policy(self) -> Policy:
        """An MLP is exported to NumPy, with the input scaling folded into its first layer."""
        if not self.is_mlp or self.activation not in NUMPY_ACTIVATIONS:
            return super().export_policy()
        layers = [(copy_to_numpy(weight), copy_to_numpy(bias)) for weight, bias in self.layers]
        layers[-1][0][self._log_std_indices] = 0
        weight, bias = layers[0]
        bias += weight @ copy_to_numpy(self.shift)
        weight *= copy_to_numpy(self.scale)
        return MLPPolicy(layers, self.activation)

    def load_mlp_weights(self, policy: MLPPolicy) -> None:
        """Copy `policy`, which may lack the last inputs and the log standard deviations."""
        for index, (source_weight, source_bias) in enumerate(policy.layers):
            weight, bias = (parameter.detach() for parameter in self.layers[index])
            row_count, column_count = source_weight.shape
            weight.zero_()[:row_count, :column_count] = torch.tensor(source_weight)
            bias[:row_count] = torch.tensor(source_bias)
            if index == 0:
                weight /= self.scale
                bias -= weight @ self.shift

    def _update_scaling_flag(self, *_: Any) -> None:
        self.has_input_scaling = bool((self.scale != 1).any() or self.shift.any())

    def _apply_lstm(
        self, features: Tensor, state: Tensor, episode_starts: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Return the features concatenated with the LSTM's outputs, and its last state."""
        assert self.lstm
        hidden_states = []
        for step, step_features in enumerate(features.split(len(state))):
            if episode_starts is not None:
                state = state * ~episode_starts[step, :, None]
            hidden, cell = self.lstm(step_features, state.chunk(2, dim=1))
            state = torch.cat([hidden, cell], dim=1)
            hidden_states.append(hidden)
        return torch.cat([features, torch.cat(hidden_states)], dim=1), state


def create_network(
    task: Task,
    selector: ObservationSelector,
    output_size: int,
    architecture: Architecture,
    **options: Any,
) -> Network:
    """Create a network for the inputs that `selector` takes from the joint observation."""
    image_spaces = task.layout.image_spaces
    shapes = {name: image_spaces[sources[0]].shape for name, sources in selector.images.items()}
    return Network(selector.columns.shape[1], shapes, output_size, architecture, **options)


def create_actor(task: Task, indices: PolicyIndices, architecture: Architecture) -> Network:
    log_std_indices: list[int] = []
    for component in indices.distribution.components:
        if not component.is_discrete:
            outputs = component.output_slice
            log_std_indices += range(outputs.start + component.size, outputs.stop)
    output_size = indices.distribution.output_size
    return create_network(
        task, indices.selector, output_size, architecture, log_std_indices=log_std_indices
    )


def _create_cnn(architecture: Architecture, height: int, width: int, channels: int) -> nn.Module:
    layers: list[nn.Module] = []
    for output_channels, kernel, stride in architecture.get_conv_filters(height, width):
        padding = (np.broadcast_to(kernel, 2) // 2).tolist()
        layers += [nn.Conv2d(channels, output_channels, kernel, stride, padding), nn.ReLU()]
        channels = output_channels
    return nn.Sequential(*layers, nn.Flatten())
