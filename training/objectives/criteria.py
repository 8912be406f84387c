"""Criteria that rank policies by the statistics of their evaluation episodes."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

from ..collection.evaluation import EVALUATION_BATCH_SIZE
from ..data.statistics import EpisodeStatistics

Score = tuple[float, ...]  # compared in order; higher is better

MIN_IMPROVEMENT = 0.002  # absolute for a satisfaction rate, and relative for other values
MAX_EPISODE_COUNT = 8192  # of one candidate; it separates satisfaction rates 0.005 apart
RELATIVE_ROUNDING_ERROR = 1e-7  # of a standard error that is computed from sums of squares
SCORE_DIGITS = 9  # so that means over different numbers of episodes can still be equal


class SelectionCriterion(ABC):
    name: str

    def compute_score(self, statistics: EpisodeStatistics) -> Score:
        return tuple(round(value, SCORE_DIGITS) for value in self._compute_values(statistics))

    def is_improvement(self, score: Score, reference: Score, statistics: EpisodeStatistics) -> bool:
        """Return whether `score` exceeds `reference` by enough to justify more training."""
        noise = 0 if self._has_no_variance(statistics) else self.compute_standard_error(statistics)
        margins = [MIN_IMPROVEMENT * abs(value) for value in reference]
        margins[0] = max(self._get_primary_margin(reference[0]), noise)
        for value, reference_value, margin in zip(score, reference, margins, strict=True):
            if abs(value - reference_value) > margin:
                return value > reference_value
            if noise:
                break  # the later values are as noisy, and matter less
        return False

    def get_required_episode_count(self, candidates: Sequence[EpisodeStatistics]) -> int:
        """Return the episodes of each candidate after which a comparison of several ends."""
        if all(map(self._has_no_variance, candidates)):
            return 4 * EVALUATION_BATCH_SIZE
        return MAX_EPISODE_COUNT

    @abstractmethod
    def compute_standard_error(self, statistics: EpisodeStatistics) -> float:
        """Return the standard error of the score's first value."""

    @abstractmethod
    def _compute_values(self, statistics: EpisodeStatistics) -> Score: ...

    @abstractmethod
    def _get_primary_margin(self, reference_value: float) -> float: ...

    @abstractmethod
    def _has_no_variance(self, statistics: EpisodeStatistics) -> bool: ...


class SatisfactionCriterion(SelectionCriterion):
    """The weighted satisfaction rate, then the earlier satisfaction step, then the return."""

    name = "satisfaction"

    def compute_standard_error(self, statistics: EpisodeStatistics) -> float:
        """Laplace smoothing keeps it above 0 after a few identical outcomes."""
        rate = (statistics.success_count + 1) / (statistics.episode_count + 2)
        return math.sqrt(rate * (1 - rate) / max(1, statistics.episode_count))

    def get_required_episode_count(self, candidates: Sequence[EpisodeStatistics]) -> int:
        if not any(statistics.success_count for statistics in candidates):
            return EVALUATION_BATCH_SIZE
        return super().get_required_episode_count(candidates)

    def _compute_values(self, statistics: EpisodeStatistics) -> Score:
        return (
            statistics.compute_mean(statistics.weighted_success_sum),
            -statistics.mean_satisfaction_step if statistics.success_count else 0,
            statistics.mean_return,
        )

    def _get_primary_margin(self, reference_value: float) -> float:
        return MIN_IMPROVEMENT

    def _has_no_variance(self, statistics: EpisodeStatistics) -> bool:
        return statistics.success_count in (0, statistics.episode_count)


class ReturnCriterion(SelectionCriterion):
    """The mean undiscounted return, and then the satisfaction rate."""

    name = "return"

    def compute_standard_error(self, statistics: EpisodeStatistics) -> float:
        mean_square = statistics.compute_mean(statistics.squared_return_sum)
        variance = max(0, mean_square - statistics.mean_return**2)
        return math.sqrt(variance / max(1, statistics.episode_count - 1))

    def _compute_values(self, statistics: EpisodeStatistics) -> Score:
        return statistics.mean_return, statistics.satisfaction_rate

    def _get_primary_margin(self, reference_value: float) -> float:
        return MIN_IMPROVEMENT * abs(reference_value)

    def _has_no_variance(self, statistics: EpisodeStatistics) -> bool:
        rounding_error = RELATIVE_ROUNDING_ERROR * abs(statistics.mean_return)
        return self.compute_standard_error(statistics) <= rounding_error


SELECTION_CRITERIA = {
    criterion.name: criterion for criterion in (SatisfactionCriterion(), ReturnCriterion())
}
