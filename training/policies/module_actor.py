"""A user's torch RLModule as an actor. Only its methods are used, so Ray is not imported here."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
import tree
from gymnasium import spaces
from torch import Tensor

from hyprl_envs import VECTOR
from hyprl_envs.adapters import build_space, describe_space

from .actor import Actor, TorchObservation, TorchPolicy, load_weights
from .distributions import ActionDistribution
from .policy import Policy, Tensors
from .serialization import ModuleLoader

# RLlib's names for the columns of a batch.
OBSERVATION, OUTPUTS, STATE_IN, STATE_OUT = "obs", "action_dist_inputs", "state_in", "state_out"


class ModuleActor(Actor):
    """Its state is the module's minus the initial state, so that episodes start from zeros."""

    low: Tensor
    high: Tensor
    initial: Tensor

    def __init__(self, module: Any) -> None:
        super().__init__()
        self.module = module
        self._output_size = ActionDistribution(module.action_space).output_size
        space = module.observation_space
        boxes = dict(space.spaces) if isinstance(space, spaces.Dict) else {VECTOR: space}
        vector_space = boxes.pop(VECTOR)
        self._image_shapes = {name: list(box.shape or ()) for name, box in boxes.items()}
        self.register_buffer("low", torch.tensor(vector_space.low))
        self.register_buffer("high", torch.tensor(vector_space.high))
        parts = tree.flatten(module.get_initial_state())
        flat_parts = [torch.as_tensor(part).detach().float().cpu().flatten() for part in parts]
        self.register_buffer("initial", torch.cat([torch.empty(0), *flat_parts]))
        self._state_shapes, self.state_size = list(map(np.shape, parts)), len(self.initial)
        try:
            self._model_config = json.loads(json.dumps(module.model_config))
        except TypeError as error:
            raise ValueError(f"model_config is stored with the team, as JSON: {error}.") from None

    def forward(
        self, inputs: TorchObservation, state: Tensor, episode_starts: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        observation = {name: inputs[name] for name in (VECTOR, *self._image_shapes)}
        if not self.state_size:
            return self._call_module(observation, {})[OUTPUTS], state
        sequence_count, outputs = len(state), []
        # One step at a time, since an episode may start anywhere in a sequence.
        for step in range(len(observation[VECTOR]) // sequence_count):
            if episode_starts is not None:
                state = state * ~episode_starts[step, :, None]
            rows = slice(step * sequence_count, (step + 1) * sequence_count)
            step_observation = {name: values[rows, None] for name, values in observation.items()}
            result = self._call_module(step_observation, {STATE_IN: self._unflatten_state(state)})
            parts = [part.reshape(sequence_count, -1) for part in tree.flatten(result[STATE_OUT])]
            state = torch.cat(parts, 1) - self.initial
            outputs.append(result[OUTPUTS][:, 0])
        return torch.cat(outputs), state

    def to_description(self) -> dict[str, Any]:
        return {
            "kind": "module",
            "class": type(self.module).__name__,
            "model_config": self._model_config,
            "images": self._image_shapes,
            "actions": describe_space(self.module.action_space),
        }

    def _unflatten_state(self, state: Tensor) -> Any:
        sizes = [int(np.prod(shape)) for shape in self._state_shapes]
        parts = zip((state + self.initial).split(sizes, 1), self._state_shapes, strict=True)
        reshaped = [part.reshape(-1, *shape) for part, shape in parts]
        return tree.unflatten_as(self.module.get_initial_state(), reshaped)

    def _call_module(self, observation: TorchObservation, state: dict[str, Any]) -> dict[str, Any]:
        forward = self.module.forward_train if self.training else self.module.forward_exploration
        inputs = observation if self._image_shapes else observation[VECTOR]
        result = forward({OBSERVATION: inputs, **state})
        if OUTPUTS not in result or result[OUTPUTS].shape[-1] != self._output_size:
            raise ValueError(
                f"{type(self.module).__name__} must give {self._output_size} numbers for each "
                f"observation under '{OUTPUTS}': logits, or means and then log standard deviations."
            )
        return {**result, OUTPUTS: result[OUTPUTS].float()}


def create_module_actor(
    module_class: Any,
    observation_space: spaces.Space[Any],
    action_space: spaces.Space[Any],
    model_config: Mapping[str, Any],
) -> ModuleActor:
    if not (isinstance(module_class, type) and issubclass(module_class, torch.nn.Module)):
        raise ValueError(f"the module must be a TorchRLModule class, not {module_class}.")
    module = module_class(
        observation_space=observation_space, action_space=action_space, model_config=model_config
    )
    return ModuleActor(module)


def create_module_loader(module_class: type | Sequence[type]) -> ModuleLoader:
    """Return a loader for one class, or for several, which are then matched by name."""
    classes = [module_class] if isinstance(module_class, type) else list(module_class)

    def load_module(description: Mapping[str, Any], tensors: Tensors) -> Policy:
        class_name = description["class"]
        matches = [cls for cls in classes if cls.__name__ == class_name or len(classes) == 1]
        if not matches:
            raise ValueError(f"this team also needs the module class {class_name!r}.")
        space: spaces.Space[Any] = spaces.Box(tensors["low"], tensors["high"])
        if shapes := description["images"]:
            images = {name: spaces.Box(0, 255, shape, np.uint8) for name, shape in shapes.items()}
            space = spaces.Dict({VECTOR: space, **images})
        action_space = build_space(description["actions"])
        actor = create_module_actor(matches[0], space, action_space, description["model_config"])
        try:
            load_weights(actor, tensors)
        except RuntimeError as error:
            raise ValueError(
                f"the weights of {class_name!r} do not fit {matches[0].__name__}. Give the class "
                f"that the team was trained with. {error}"
            ) from None
        return TorchPolicy(actor)

    return load_module
