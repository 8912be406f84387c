"""PPO, DQN and CQ-learning."""

from ..control.trainer import Trainer
from .cq import CQTrainer
from .dqn import DQNTrainer
from .ppo import PPOTrainer

__all__ = ["TRAINER_CLASSES"]

TRAINER_CLASSES: dict[str, type[Trainer]] = {"ppo": PPOTrainer, "dqn": DQNTrainer, "cq": CQTrainer}
