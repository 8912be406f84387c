"""hyprl's envs for RLlib's stock runners and algorithms."""

from collections.abc import Mapping
from typing import Any

from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv

from hyprl_envs import FormulaEnv

from ..task_config import TaskConfig


class RLlibEnv(ParallelPettingZooEnv):
    """`env_config` is `{"world": name or factory, **options}`."""

    def __init__(self, env_config: Mapping[str, Any]) -> None:
        config = TaskConfig.from_env_config(env_config)
        super().__init__(FormulaEnv(config.create_task(), config.name))
