"""Runs several MLPs as one batched product, since small networks cost mostly call overhead."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from hyprl_envs import VECTOR

from ..policies.actor import Actor, TorchObservation
from ..policies.indices import ObservationSelector, PolicyIndices
from ..policies.networks import TORCH_ACTIVATIONS, Network
from ..policies.policy import apply_mlp

# With these instructions bfloat16 is about three times as fast as float32. Without, it is emulated.
USES_BFLOAT16 = any(torch.cpu.get_capabilities().get(name) for name in ("avx512_bf16", "amx_bf16"))


class NetworkStack:
    """Networks that a learner runs in one call. This base class holds one, of any kind."""

    def __init__(self, networks: Sequence[Actor]) -> None:
        self.networks = networks
        self.parameters: list[Tensor] = [
            parameter for parameter in networks[0].parameters() if parameter.requires_grad
        ]

    def prepare_inputs(self, vectors: Tensor) -> Tensor:
        """Convert vectors, whose last axes are agents x features, to what `forward` takes."""
        return vectors

    def forward(
        self,
        inputs: TorchObservation,
        state: Tensor | None = None,
        episode_starts: Tensor | None = None,
    ) -> Tensor:
        state = inputs[VECTOR][:, :0] if state is None else state
        with torch.autocast("cpu", torch.bfloat16, enabled=USES_BFLOAT16, cache_enabled=False):
            return self.networks[0].forward(inputs, state, episode_starts)[0].float()


class MLPStack(NetworkStack):
    """One MLP, or several that serve one agent each and differ at most in their input sizes.

    Their weights become views of one flat tensor, so that one cast and one Adam step serve all.
    """

    networks: Sequence[Network]

    def __init__(self, networks: Sequence[Network]) -> None:
        self.networks = networks
        self._activate = TORCH_ACTIVATIONS[networks[0].activation]
        widest = max(networks, key=lambda network: len(network.scale))
        self._shapes: list[tuple[int, ...]] = []
        for weight, bias in widest.layers:
            self._shapes += [(len(networks), *weight.shape), (len(networks), 1, len(bias))]
        self._sizes = [int(np.prod(shape)) for shape in self._shapes]
        flat = torch.zeros(sum(self._sizes), device=widest.scale.device)
        stacked_layers = self._unflatten_layers(flat)
        for index, network in enumerate(networks):
            for (weight, bias), (weights, biases) in zip(
                network.layers, stacked_layers, strict=True
            ):
                weight.data = weights[index, :, : weight.shape[1]].copy_(weight.data)
                bias.data = biases[index, 0].copy_(bias.data)
        self.parameters = [flat.requires_grad_()]
        self._dtype = torch.bfloat16 if USES_BFLOAT16 and flat.is_cpu else torch.float32

    def prepare_inputs(self, vectors: Tensor) -> Tensor:
        """Scale the inputs, and zero the columns that pad a smaller observation."""
        if len(self.networks) > 1 or self.networks[0].has_input_scaling:
            scale, shift = vectors.new_zeros(2, len(self.networks), vectors.shape[-1])
            for index, network in enumerate(self.networks):
                scale[index, : len(network.scale)] = network.scale
                shift[index, : len(network.shift)] = network.shift
            vectors = torch.addcmul(shift, vectors, scale)
        return vectors.to(self._dtype)

    def forward(
        self,
        inputs: TorchObservation,
        state: Tensor | None = None,
        episode_starts: Tensor | None = None,
    ) -> Tensor:
        layers = self._unflatten_layers(self.parameters[0].to(self._dtype))
        values: Tensor = inputs[VECTOR].unflatten(0, (-1, len(self.networks))).transpose(0, 1)
        outputs = apply_mlp(values, layers, _apply_batched_linear, self._activate)
        return outputs.transpose(0, 1).flatten(0, 1).float()

    def _unflatten_layers(self, flat: Tensor) -> list[tuple[Tensor, Tensor]]:
        parts = zip(flat.split_with_sizes(self._sizes), self._shapes, strict=True)
        tensors = [part.view(shape) for part, shape in parts]
        return list(zip(tensors[::2], tensors[1::2], strict=True))


def create_network_stack(networks: Sequence[Actor]) -> NetworkStack:
    mlps = [
        network for network in networks if isinstance(network, Network) and _is_plain_mlp(network)
    ]
    return MLPStack(mlps) if mlps else NetworkStack(networks)


def stack_actors(
    actors: Mapping[str, Actor], policy_indices: Mapping[str, PolicyIndices]
) -> tuple[dict[str, NetworkStack], dict[str, PolicyIndices]]:
    """Return the stacks, and their agents' indices, by the name of each one's first policy."""
    names_by_shape: dict[object, list[str]] = {}
    for name, actor in actors.items():
        indices = policy_indices[name]
        is_plain = indices.distribution.is_categorical and indices.mask_columns is None
        key: object = name
        if (
            is_plain
            and len(indices.agents) == 1
            and isinstance(actor, Network)
            and _is_plain_mlp(actor)
        ):
            key = (actor.activation, *(len(bias) for _, bias in actor.layers))
        names_by_shape.setdefault(key, []).append(name)
    stacks, stack_indices = {}, {}
    for names in names_by_shape.values():
        stacks[names[0]] = create_network_stack([actors[name] for name in names])
        stack_indices[names[0]] = _merge_indices([policy_indices[name] for name in names])
    return stacks, stack_indices


def _apply_batched_linear(values: Tensor, weights: Tensor, biases: Tensor) -> Tensor:
    return torch.baddbmm(biases, values, weights.mT)


def _is_plain_mlp(network: Network) -> bool:
    """Return True for an MLP whose outputs all depend on its inputs."""
    return network.is_mlp and bool(network.observed.all())


def _merge_indices(parts: Sequence[PolicyIndices]) -> PolicyIndices:
    if len(parts) == 1:
        return parts[0]
    width = max(part.selector.columns.shape[1] for part in parts)
    columns = np.array([np.resize(part.selector.columns, width) for part in parts])
    return PolicyIndices(
        tuple(part.agents[0] for part in parts),
        parts[0].distribution,
        ObservationSelector(columns, {}),
        None,
        np.vstack([part.action_columns for part in parts]),
    )
