"""A PettingZoo wrapper that applies the shield to a navigation env."""

import copy
from collections.abc import Mapping
from typing import Any

from pettingzoo import ParallelEnv
from pettingzoo.utils import BaseParallelWrapper

from .world import Navigation


class Shield(BaseParallelWrapper):  # type: ignore[misc]
    """Replaces a joint action that would cause a collision, changing the fewest agents' actions.

    Each agent's info gains `overruled`, which is True if its action was replaced at this step, and
    `interventions`, the count for the episode. With `reward="shielding"`, an agent whose action is
    replaced receives the collision penalty.
    """

    def __init__(self, env: ParallelEnv) -> None:
        super().__init__(env)
        task = getattr(env.unwrapped, "task", None)
        if not (task and isinstance(task.simulator, Navigation)):
            raise ValueError("the shield needs a navigation env. Use parallel_env('navigation').")
        task.simulator.validate_no_slip()
        # The world applies the shield in `step`. Copy it, because other envs may share it.
        world = copy.copy(task.simulator)
        world.shield = True
        world.make_shield(task.agents)  # raises unless the formula quantifies over every agent
        task.simulator = world
        self._intervention_counts = dict.fromkeys(task.agents, 0)

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        observations, infos = self.env.reset(seed=seed, options=options)
        self._intervention_counts = dict.fromkeys(self._intervention_counts, 0)
        return observations, self._extend_infos(infos, [])

    def step(self, actions: Mapping[str, Any]) -> Any:
        *results, infos = self.env.step(actions)
        base_env = self.env.unwrapped
        flags = base_env.episode.snapshot.state["overruled"][0]
        overridden_agents = [
            agent
            for agent, is_overridden in zip(base_env.task.simulator.agents, flags, strict=True)
            if is_overridden
        ]
        for agent in overridden_agents:
            self._intervention_counts[agent] += 1
        return *results, self._extend_infos(infos, overridden_agents)

    def _extend_infos(self, infos: dict[str, Any], overridden_agents: list[str]) -> dict[str, Any]:
        return {
            agent: {**infos[agent], "overruled": agent in overridden_agents, "interventions": count}
            for agent, count in self._intervention_counts.items()
        }
