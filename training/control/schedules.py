"""The annealing schedule of the learning rate and the entropy bonus, which also ends a run."""

import math
from dataclasses import dataclass

from ..recipe import PPORecipe

LATEST_START_FRACTION = 0.3  # of the run, after which annealing starts even without a plateau
PLATEAU_LENGTH_RATIO = 3.0  # the annealing's length over the env steps before a plateau
MIN_FACTOR = 0.01  # so that a run that is resumed with a larger budget still learns


@dataclass
class AnnealingSchedule:
    """A factor of 1 until the score reaches a plateau, and then a linear decay."""

    recipe: PPORecipe
    start_step: int | None = None
    length_ratio: float | None = None  # None: up to the budget, which a resumed run may raise

    @property
    def end_step(self) -> float:
        recipe = self.recipe
        limit = recipe.max_env_steps or (recipe.planned_env_steps if recipe.patience else math.inf)
        if self.start_step is None or self.length_ratio is None or not recipe.patience:
            return limit
        return min(self.start_step * (1 + self.length_ratio), limit)

    def start(self, env_steps: int, length_ratio: float | None) -> None:
        if self.start_step is None:
            self.start_step, self.length_ratio = max(1, env_steps), length_ratio

    def advance_to(self, env_steps: int, plateau_step: float) -> float:
        """Start annealing if it is due, and return the factor at `env_steps`."""
        if env_steps >= plateau_step:
            self.start(env_steps, PLATEAU_LENGTH_RATIO)
        elif env_steps >= LATEST_START_FRACTION * self.end_step:
            self.start(env_steps, None)
        if self.start_step is None:
            return 1.0
        fraction = (env_steps - self.start_step) / max(1, self.end_step - self.start_step)
        return max(MIN_FACTOR, 1 - fraction)
