"""Checks of a task before any training."""

from contextlib import closing

import numpy as np

from hyprl_envs import Task
from hyprl_spec import escape_control_chars

from ..recipe import NetworkRecipe, TrainingRecipe

# An initial state with a probability of 1/200 is missed with a probability below 1/100.
NUM_ENVS, RESET_COUNT = 8, 128


def validate_initial_states(task: Task) -> None:
    """Raise `ValueError`, naming the clauses, if the formula is violated at every sampled reset."""
    rng, batches = np.random.default_rng(0), []
    # Nearly every task passes on its first reset, and a user's env may be slow to copy.
    for num_envs in [1] + [NUM_ENVS] * RESET_COUNT:
        with closing(task.make_vector_env(num_envs, rng)) as envs:
            batches.append(envs.status.violated)
        if not batches[-1].any(axis=1).all():
            return
        if task.simulator.has_random_start is False:
            break
    violated = np.concatenate(batches)
    is_always_violated = violated.all(axis=0)
    if is_always_violated.any():
        conjunction, clause_indices = " and ", np.flatnonzero(is_always_violated)
    else:
        conjunction, clause_indices = " or ", np.flatnonzero(violated.any(axis=0))
    names = conjunction.join(f"'{task.spec.clauses[index]}'" for index in clause_indices)
    resets = "every reset" if len(violated) == 1 else f"every one of {len(violated):,} resets"
    raise ValueError(
        f"the formula is violated at {resets}, before any agent has acted: "
        f"{escape_control_chars(names)} "
        "is permanently false at step 0. Change the initial states, or put X before what should "
        "hold only from step 1."
    )


def describe_hidden_state(task: Task, recipe: TrainingRecipe) -> str | None:
    """Return a note if actors lack automaton state that they need."""
    names = sorted({name for _, name in task.layout.history_signals})
    if not names:
        return None
    is_recurrent = isinstance(recipe, NetworkRecipe) and recipe.use_lstm
    consequence = (
        "The policy is recurrent, so that it can track the formula's state itself."
        if is_recurrent
        else "The policy is feedforward, and may be unable to track the formula's state."
    )
    declared = ", ".join(f'"{name}"' for name in names)
    return (
        f"{', '.join(names)} is not shown to be computable from the agents' observations, so the "
        f"actors do not get the automaton state that depends on it. {consequence} If the agents "
        f"observe it, declare observed_signals=[{declared}]."
    )
