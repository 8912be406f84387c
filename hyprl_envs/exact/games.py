"""The values of zero-sum matrix games in mixed strategies."""

import numpy as np

from hyprl_spec.compiler import jit_compile

from ..world import Array

PIVOT_TOLERANCE = 1e-11  # for a tableau whose initial entries are between 1 and 2


@jit_compile
def compute_game_values(payoffs: Array) -> Array:
    """Return the row player's maximin value in each game. `payoffs` is games x rows x columns."""
    game_count, row_count, column_count = payoffs.shape
    values, tableau = np.empty(game_count), np.empty((row_count + 1, column_count + 1))
    for index in range(game_count):
        game = payoffs[index]
        lower_bound, upper_bound = -np.inf, np.inf
        for row in range(row_count):
            lower_bound = max(lower_bound, game[row].min())
        for column in range(column_count):
            upper_bound = min(upper_bound, game[:, column].max())
        values[index] = lower_bound
        if lower_bound < upper_bound:  # there is no saddle point in pure strategies
            min_payoff = game.min()
            payoff_range = game.max() - min_payoff
            for row in range(row_count):
                for column in range(column_count):
                    tableau[row, column] = (game[row, column] - min_payoff) / payoff_range + 1
            tableau[:, -1], tableau[-1], tableau[-1, -1] = 1, -1, 0
            value = min_payoff + (1 / _run_simplex(tableau) - 1) * payoff_range
            values[index] = min(max(value, lower_bound), upper_bound)
    return values


@jit_compile
def _run_simplex(tableau: Array) -> float:
    """Return the maximum sum of y >= 0 subject to A y <= 1. Bland's rule prevents cycling."""
    row_count, column_count = tableau.shape[0] - 1, tableau.shape[1] - 1
    nonbasic, basic = np.arange(column_count), np.arange(column_count, column_count + row_count)
    while True:
        entering = leaving = -1
        for column in range(column_count):
            improves = tableau[-1, column] < -PIVOT_TOLERANCE
            if improves and (entering < 0 or nonbasic[column] < nonbasic[entering]):
                entering = column
        if entering < 0:
            return float(tableau[-1, -1])
        min_ratio = np.inf
        for row in range(row_count):
            if tableau[row, entering] > PIVOT_TOLERANCE:
                ratio = max(tableau[row, -1], 0) / tableau[row, entering]
                if ratio < min_ratio or (ratio == min_ratio and basic[row] < basic[leaving]):
                    min_ratio, leaving = ratio, row
        pivot = tableau[leaving, entering]
        tableau[leaving, entering] = 1
        for column in range(column_count + 1):
            tableau[leaving, column] /= pivot
        for row in range(row_count + 1):
            if row != leaving:
                factor, tableau[row, entering] = tableau[row, entering], 0
                for column in range(column_count + 1):
                    tableau[row, column] -= factor * tableau[leaving, column]
        nonbasic[entering], basic[leaving] = basic[leaving], nonbasic[entering]
