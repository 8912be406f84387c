"""An RLlib Learner that passes array batches to an algorithm's own learner."""

from collections.abc import Sequence
from typing import Any

import torch
from ray.rllib.core.learner.torch.torch_learner import TorchLearner
from ray.rllib.core.learner.training_data import TrainingData
from ray.rllib.policy.sample_batch import MultiAgentBatch, SampleBatch
from torch import Tensor

from hyprl_envs import Task

from ..algorithms import TRAINER_CLASSES
from ..control.learner import TrainBatch, UpdateConfig
from ..control.workers import limit_torch_threads
from ..task_config import TaskConfig
from .module import get_actor
from .seeding import preserve_torch_determinism_mode

TEAM_KEY = "team"


def to_multi_agent_batch(batch: TrainBatch) -> MultiAgentBatch:
    sample_batch = SampleBatch(batch)
    return MultiAgentBatch({TEAM_KEY: sample_batch}, len(sample_batch))


class ArrayLearner(TorchLearner):
    config: Any

    def __init__(self, **arguments: Any) -> None:
        with preserve_torch_determinism_mode():
            super().__init__(**arguments)  # type: ignore[no-untyped-call]

    def configure_optimizers(self) -> None:
        """`team_learner` has one optimizer for all modules and critics."""

    def create_team_learner(self, local_task: Task | None) -> None:
        """A remote learner gets no task, and creates one for its shapes."""
        limit_torch_threads()
        resolved = self.config.resolved
        learner_class = TRAINER_CLASSES[resolved.recipe.algorithm].LEARNER_CLASS
        if learner_class is None:
            return
        task = local_task or TaskConfig.from_env_config(self.config.env_config).create_task()
        actors = {
            name: get_actor(self.module[module_id].unwrapped()).to(self.device)
            for name, module_id in resolved.module_ids.items()
        }
        average = self._average_gradients if self.config.num_learners > 1 else None
        self.team_learner = learner_class(task, resolved.recipe, actors, self.device, average)
        if not local_task:
            task.simulator.close()

    def update(  # type: ignore[override]
        self, *, training_data: TrainingData, update_config: UpdateConfig, **_: Any
    ) -> dict[str, Any]:
        assert isinstance(training_data.batch, MultiAgentBatch)
        return {
            TEAM_KEY: self.team_learner.update(dict(training_data.batch[TEAM_KEY]), update_config)
        }

    def compute_loss_for_module(self, **_: Any) -> Tensor:
        raise NotImplementedError("the team has one loss for all of its modules: see update().")

    def _average_gradients(self, gradients: Sequence[Tensor]) -> Sequence[Tensor]:
        flat = torch.cat([gradient.flatten() for gradient in gradients]) / self.config.num_learners
        torch.distributed.all_reduce(flat)
        parts = flat.split([gradient.numel() for gradient in gradients])
        return [part.view_as(gradient) for part, gradient in zip(parts, gradients, strict=True)]
