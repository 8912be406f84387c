"""Decides which of a formula's signals each actor can compute from its observations."""

from collections.abc import Mapping, Sequence

from hyprl_spec import normalize_text, suggest_name

from .finite import find_determined_signals
from .simulator import SignalsByActor, Simulator, TimeStep
from .world import World

# True declares every signal observed, and False none. Names add to the signals that are inferred.
ObservedSignals = bool | Sequence[str] | None


def validate_observed_signals(observed_signals: ObservedSignals, example: TimeStep) -> None:
    if observed_signals is None or isinstance(observed_signals, bool):
        return
    if not isinstance(observed_signals, list | tuple):
        raise ValueError(
            'observed_signals must be true, false or a list of signal names, as in ["key"], '
            f"not {observed_signals!r}."
        )
    available = {normalize_text(name) for signals in example.signals.values() for name in signals}
    for name in observed_signals:
        if not isinstance(name, str) or normalize_text(name) not in available:
            raise ValueError(
                f"observed_signals names the unknown signal {name!r}. "
                f"{suggest_name(str(name), sorted(available))}"
            )


def find_hidden_signals(
    simulator: Simulator,
    observed_signals: ObservedSignals,
    observers: Mapping[str, Sequence[str]],
    signals: SignalsByActor,
) -> SignalsByActor:
    """Return the subset of each actor's `signals` that is neither declared nor shown observed.

    `observers` lists, for each actor, the agents whose own observations it receives.
    """
    if observed_signals is False:
        return {actor: pairs for actor, pairs in signals.items() if pairs}
    if observed_signals is True:
        return {}
    declared_names = set(map(normalize_text, observed_signals or ()))
    declared = {
        actor: frozenset(pair for pair in pairs if pair[1] in declared_names)
        for actor, pairs in signals.items()
    }
    hidden = _subtract(signals, declared)
    if hidden:
        hidden = _subtract(hidden, simulator.find_observed_signals(observers, hidden))
    if hidden and isinstance(simulator, World):
        remaining_observers = {actor: observers[actor] for actor in hidden}
        hidden = _subtract(hidden, find_determined_signals(simulator, remaining_observers, hidden))
    return hidden


def _subtract(signals: SignalsByActor, removed: SignalsByActor) -> SignalsByActor:
    """Return the difference for each actor, without the actors for which it is empty."""
    differences = {actor: pairs - removed[actor] for actor, pairs in signals.items()}
    return {actor: pairs for actor, pairs in differences.items() if pairs}
