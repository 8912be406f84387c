"""Keeps the best policy, by sequential comparisons on fresh episodes."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field

from hyprl_envs import Task, World

from ..collection.evaluation import EVALUATION_BATCH_SIZE, evaluate_policy
from ..data.seeding import RandomStream, create_rng
from ..data.statistics import EpisodeStatistics
from ..objectives.criteria import Score, SelectionCriterion
from ..policies.joint_policy import JointPolicy
from ..policies.serialization import ModuleLoader, deserialize_policy, serialize_policy
from ..recipe import TrainingRecipe
from .learner import State

ELIMINATION_Z_SCORE = 2.0  # standard errors by which a candidate must trail to be eliminated
MAX_LARGE_BATCH_SIZE = 1024
# A small batch may take this many env steps even above the evaluation budget.
MIN_BATCH_ENV_STEPS, MIN_BATCH_SIZE = 12_800, 16


@dataclass(eq=False)
class Candidate:
    policy: JointPolicy
    statistics: EpisodeStatistics = field(default_factory=EpisodeStatistics)


class BestPolicySelector:
    """The best policy gets more episodes whenever a new candidate is close to it."""

    def __init__(
        self,
        task: Task,
        recipe: TrainingRecipe,
        criterion: SelectionCriterion,
        minimize: bool = False,
    ) -> None:
        """`minimize` keeps the lowest score, as an opponent does."""
        self.task, self.recipe, self.criterion = task, recipe, criterion
        self._sign = -1 if minimize else 1
        self.best: Candidate | None = None
        self.reference_score: Score | None = None  # at the last significant improvement
        self.last_improvement_step = 0
        self.first_satisfied_at: int | None = None

    @property
    def best_score(self) -> Score | None:
        if self.best is None or not self.best.statistics.episode_count:
            return None
        return self.compute_score(self.best.statistics)

    def compute_score(self, statistics: EpisodeStatistics) -> Score:
        return tuple(self._sign * value for value in self.criterion.compute_score(statistics))

    def evaluate_candidates(
        self,
        policies: Sequence[JointPolicy],
        env_steps: int,
        evaluation_budget: float,
        remaining_env_steps: float,
    ) -> int:
        """Keep the best of `policies` and the best so far. Return the env steps used.

        Evaluation stops once it has used `evaluation_budget`, and never exceeds
        `remaining_env_steps`. `env_steps` is the run's count so far.
        """
        candidates = [self.best] if self.best else []
        candidates += map(Candidate, policies)
        used_steps = 0
        while candidates and (not used_steps or used_steps < evaluation_budget):
            batch_size = self._select_batch_size(
                candidates, evaluation_budget - used_steps, remaining_env_steps - used_steps
            )
            if not batch_size:
                break
            min_count, rng_key = _get_min_episode_count(candidates), env_steps + used_steps
            for candidate in candidates:
                # The best so far has earlier episodes, and waits until the others have as many.
                if candidate.statistics.episode_count < min_count + batch_size:
                    statistics = self.evaluate_batch(
                        candidate.policy, batch_size, rng_key, remaining_env_steps - used_steps
                    )
                    candidate.statistics.merge(statistics)
                    used_steps += statistics.env_steps
            candidates = self._eliminate_trailing(candidates)
            if self._is_comparison_finished(candidates):
                break
        self._keep_best(candidates, env_steps + used_steps)
        return used_steps

    def evaluate_batch(
        self, policy: JointPolicy, size: int, rng_key: int, max_env_steps: float = math.inf
    ) -> EpisodeStatistics:
        """Policies that are evaluated with one `rng_key` get the same initial states."""
        rng = create_rng(self.recipe.seed, RandomStream.SELECTION, rng_key)
        return evaluate_policy(self.task, policy, size, rng, max_env_steps=max_env_steps)

    def get_state(self) -> State:
        return {
            "policy": list(serialize_policy(self.best.policy)) if self.best else None,
            "statistics": asdict(self.best.statistics) if self.best else None,
            "criterion": self.criterion.name,
            "reference_score": list(self.reference_score or ()),
            "last_improvement_step": self.last_improvement_step,
            "first_satisfied_at": self.first_satisfied_at,
        }

    def set_state(self, state: State, load_module: ModuleLoader | None) -> None:
        self.best = None
        if state["policy"]:
            description, tensors = state["policy"]
            policy = deserialize_policy(description, tensors, load_module)
            self.best = Candidate(policy, EpisodeStatistics(**state["statistics"]))
        is_comparable = state["reference_score"] and state["criterion"] == self.criterion.name
        self.reference_score = tuple(state["reference_score"]) if is_comparable else None
        self.last_improvement_step = state["last_improvement_step"]
        self.first_satisfied_at = state["first_satisfied_at"]

    def _select_batch_size(
        self, candidates: list[Candidate], evaluation_budget: float, remaining_env_steps: float
    ) -> int:
        horizon, min_count = self.task.horizon, _get_min_episode_count(candidates)
        max_size = int(min(MAX_LARGE_BATCH_SIZE, remaining_env_steps / (horizon * len(candidates))))
        # With no score yet, one episode is started even if the budget may cut it short.
        first_size = int(remaining_env_steps >= 1)
        if self._is_one_episode_exact(candidates):
            return min(1, max_size) if self.best_score else first_size
        episode_length: float = horizon
        if min_count:
            episode_length = max(item.statistics.mean_episode_length for item in candidates)
        budgeted_size = evaluation_budget / ((episode_length or horizon) * len(candidates))
        if isinstance(self.task.simulator, World):  # its sub-envs cost nothing to keep
            preferred_size = max(EVALUATION_BATCH_SIZE, min(min_count, budgeted_size))
        else:
            preferred_size = max(MIN_BATCH_SIZE, MIN_BATCH_ENV_STEPS / horizon, budgeted_size)
            preferred_size = min(EVALUATION_BATCH_SIZE, preferred_size)
        size = int(min(max_size, preferred_size))
        return size if self.best_score or min_count else max(size, first_size)

    def _is_one_episode_exact(self, candidates: list[Candidate]) -> bool:
        is_sampling = any(candidate.policy.sampling for candidate in candidates)
        return self.task.simulator.deterministic and not is_sampling

    def _eliminate_trailing(self, candidates: list[Candidate]) -> list[Candidate]:
        evaluated = [candidate for candidate in candidates if candidate.statistics.episode_count]
        values = {item: self.compute_score(item.statistics)[0] for item in evaluated}
        errors = {
            item: self.criterion.compute_standard_error(item.statistics) for item in evaluated
        }
        leader = max(evaluated, key=values.__getitem__)
        return [
            candidate
            for candidate in evaluated
            if values[leader] - values[candidate]
            <= ELIMINATION_Z_SCORE * math.hypot(errors[leader], errors[candidate])
        ]

    def _is_comparison_finished(self, candidates: list[Candidate]) -> bool:
        required_count = EVALUATION_BATCH_SIZE
        if len(candidates) > 1:
            statistics = [candidate.statistics for candidate in candidates]
            required_count = self.criterion.get_required_episode_count(statistics)
        has_enough = _get_min_episode_count(candidates) >= required_count
        return has_enough or self._is_one_episode_exact(candidates)

    def _keep_best(self, candidates: list[Candidate], env_steps: int) -> None:
        incumbent = self.best
        min_count = min(
            EVALUATION_BATCH_SIZE, incumbent.statistics.episode_count if incumbent else 0
        )

        def compute_rank(candidate: Candidate) -> Score:
            """A candidate with few episodes is ranked by a lower confidence bound."""
            value, *tie_breakers = self.compute_score(candidate.statistics)
            if candidate.statistics.episode_count < min_count:
                value -= self.criterion.compute_standard_error(candidate.statistics)
            return (value, *tie_breakers, not candidate.policy.sampling)

        # A tie goes to a greedy policy, which alone can have a guarantee. It then goes to the
        # newer one, which has been trained on more states beside its trajectory.
        evaluated = [candidate for candidate in candidates if candidate.statistics.episode_count]
        self.best = max(reversed(evaluated), key=compute_rank, default=incumbent or candidates[-1])
        score, statistics = self.best_score, self.best.statistics
        if score is None:
            return
        reference = self.reference_score
        if reference is None or self.criterion.is_improvement(score, reference, statistics):
            self.reference_score, self.last_improvement_step = score, env_steps
        if statistics.success_count and self.first_satisfied_at is None:
            self.first_satisfied_at = env_steps


def _get_min_episode_count(candidates: list[Candidate]) -> int:
    return min(candidate.statistics.episode_count for candidate in candidates)
