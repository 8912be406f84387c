"""A substitute for `numpy.random.Generator` that returns prescribed draws and their probability."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..world import Array
from .limits import SearchLimitError, UnsearchableError

MAX_OUTCOMES = 2_000_000  # of one reset or step
MAX_BINOMIAL_TRIALS = 1000  # larger binomial coefficients overflow a float
# Distributions that are constant at scale 0, with the position and the name of that parameter.
SCALE_PARAMETERS = {
    "normal": (1, "scale"),
    "laplace": (1, "scale"),
    "logistic": (1, "scale"),
    "gumbel": (1, "scale"),
    "lognormal": (1, "sigma"),
    "exponential": (0, "scale"),
    "rayleigh": (0, "scale"),
}
DRAW_REMEDY = (
    "A search can enumerate draws whose first axis runs over the copies, made with rng.integers, "
    "rng.choice, rng.binomial or `rng.random(size) < probability`."
)

Size = int | tuple[int, ...] | None


class EnumeratingRng:
    """Each row's outcome is a mixed-radix number, whose digits are the row's draws.

    A draw with more results than its radix increases that entry of `radices`. The caller must then
    restart the enumeration.
    """

    def __init__(self, outcomes: Array, radices: Sequence[int] = ()) -> None:
        self.radices = list(radices)
        self.has_uniform_draw = False
        self._remaining_digits, self._digit_count = outcomes, 0
        self._probabilities = np.ones(len(outcomes))
        self._is_closed = False

    def close(self) -> Array:
        """Reject further draws. Return each row's probability: 0 if its number is no outcome."""
        self._is_closed = True
        return np.where(self._remaining_digits, 0, self._probabilities)

    def integers(
        self,
        low: ArrayLike,
        high: ArrayLike | None = None,
        size: Size = None,
        dtype: Any = np.int64,
        endpoint: bool = False,
    ) -> Array:
        if high is None:
            low, high = 0, low
        start = np.asarray(low)
        span = np.asarray(high) - start + endpoint
        digits = self.take_digits(span.shape if size is None else size, int(span.max()))
        self.multiply_probabilities((digits < span) / span)
        return np.asarray(start + np.minimum(digits, span - 1), dtype)

    def choice(
        self, a: ArrayLike, size: Size = None, replace: bool = True, p: ArrayLike | None = None
    ) -> Array:
        if not replace:
            raise UnsearchableError("the world draws without replacement", DRAW_REMEDY)
        population = np.asarray(a) if np.ndim(a) else np.arange(np.asarray(a).item())
        if p is None:
            return population[self.integers(len(population), size=size)]
        probabilities = np.asarray(p, float) / np.sum(p, dtype=float)
        (support,) = probabilities.nonzero()
        digits = self.take_digits(size, len(support))
        selected = support.take(digits, mode="clip")
        self.multiply_probabilities((digits < len(support)) * probabilities[selected])
        return population[selected]  # type: ignore[no-any-return]

    def binomial(self, n: ArrayLike, p: ArrayLike, size: Size = None) -> Array:
        trials, rate, _ = np.broadcast_arrays(n, p, np.empty(() if size is None else size))
        if trials.max() > MAX_BINOMIAL_TRIALS:
            reason = f"the world draws from rng.binomial with n > {MAX_BINOMIAL_TRIALS}"
            raise UnsearchableError(reason, DRAW_REMEDY)
        digits = self.take_digits(trials.shape, int(trials.max()) + 1)
        successes: Array = np.minimum(digits, trials)
        coefficients = np.vectorize(math.comb, otypes=[float])(trials, successes)
        masses = coefficients * rate**successes * (1 - rate) ** (trials - successes)
        self.multiply_probabilities((digits <= trials) * masses)
        return successes

    def uniform(self, low: ArrayLike = 0, high: ArrayLike = 1, size: Size = None) -> "UniformDraw":
        self.has_uniform_draw = True
        low, high, _ = np.broadcast_arrays(low, high, np.empty(() if size is None else size))
        return UniformDraw(self, low, high)

    def random(self, size: Size = None, dtype: Any = float) -> "UniformDraw":
        return self.uniform(size=size)

    def __getattr__(self, method: str) -> Callable[..., Any]:
        """Reject every other distribution, except noise with a scale of 0."""
        if method.startswith("_"):
            raise AttributeError(method)

        def draw(*arguments: Any, **options: Any) -> Any:
            sample = getattr(np.random.default_rng(0), method)(*arguments, **options)
            if method in SCALE_PARAMETERS:
                position, name = SCALE_PARAMETERS[method]
                scale = arguments[position] if position < len(arguments) else options.get(name, 1)
                if not np.any(scale):
                    return sample
            is_continuous = np.asarray(sample).dtype.kind == "f" and "permut" not in method
            problem = "are continuous" if is_continuous else "cannot be enumerated"
            raise UnsearchableError(
                f"the world draws from rng.{method}, whose results {problem}", DRAW_REMEDY
            )

        return draw

    def take_digits(self, size: Size, min_radix: int) -> Array:
        """Return the next digits of each row's outcome, in an array of shape `size`."""
        if self._is_closed:
            raise UnsearchableError(
                "the world stores its rng and draws from it in a later call",
                "Draw only from the rng argument of the current reset or step, and store the "
                "result in the state.",
            )
        digits = np.empty(() if size is None else size, int)
        if digits.shape[:1] != self._probabilities.shape:
            reason = "the world makes a draw that is not one for each copy"
            raise UnsearchableError(reason, DRAW_REMEDY)
        for column in digits.reshape(len(digits), -1).T:
            if self._digit_count == len(self.radices):
                self.radices.append(1)
            radix = max(self.radices[self._digit_count], min_radix)
            self.radices[self._digit_count] = radix
            if radix > 1 and math.prod(self.radices) > MAX_OUTCOMES:
                raise SearchLimitError(
                    f"one reset or step has more outcomes than the limit of {MAX_OUTCOMES:,}"
                )
            self._remaining_digits, column[:] = np.divmod(self._remaining_digits, radix)
            self._digit_count += 1
        return digits

    def multiply_probabilities(self, factors: Array) -> None:
        self._probabilities *= factors.reshape(len(factors), -1).prod(axis=1)


class UniformDraw:
    """Uniform variates that are represented by intervals. Each comparison narrows the intervals.

    Any other operation raises TypeError.
    """

    __array_ufunc__ = None  # makes NumPy defer `array > draw` to the reflected method

    def __init__(self, rng: EnumeratingRng, low: Array, high: Array) -> None:
        self._rng, self._low, self._high = rng, low, high

    def __lt__(self, threshold: ArrayLike) -> Array:
        low, high = self._low, self._high
        if np.broadcast(low, threshold).shape != low.shape:  # several thresholds for each variate
            columns = np.split(np.asarray(threshold), np.shape(threshold)[-1], axis=-1)
            if len(columns) == 1:
                raise TypeError("the threshold's shape does not match the draw's")
            return np.concatenate([self < column for column in columns], axis=-1)
        boundary = np.clip(threshold, low, high)
        if not np.all(low < high) or np.isnan(boundary).any():
            raise TypeError("the draw's interval is empty, or the threshold is NaN")
        # Both are computed from the interval, since 1 - p would round a small probability to 0.
        below_probability = (boundary - low) / (high - low)
        above_probability = (high - boundary) / (high - low)
        is_uncertain = (below_probability > 0) & (above_probability > 0)
        digits = self._rng.take_digits(low.shape, 2 if is_uncertain.any() else 1)
        is_below: Array = np.where(is_uncertain, digits == 0, below_probability > 0)
        probabilities = np.where(is_below, below_probability, above_probability)
        self._rng.multiply_probabilities(probabilities * (digits <= is_uncertain))
        self._low = np.where(is_below, low, boundary)
        self._high = np.where(is_below, boundary, high)
        return is_below

    def __gt__(self, threshold: ArrayLike) -> Array:
        return ~(self < threshold)

    __le__, __ge__ = __lt__, __gt__  # equality has probability 0

    def __array__(self, *arguments: Any, **options: Any) -> Array:
        raise TypeError("a uniform draw can only be compared")
