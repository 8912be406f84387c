"""Instances of the Post correspondence problem, and the automaton that tracks partial solutions."""

from collections.abc import Sequence
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np

from ..options import validate_integer
from ..world import Array

Domino = tuple[str, str]  # the top word and the bottom word

MAX_DOMINOES = 256
MAX_GENERATED_DOMINOES = 20
NAMED_INSTANCES = {
    "five": (("dg", "f"), ("ah", "hah"), ("ab", "a"), ("cf", "bc"), ("h", "dg")),
    "six": (("bbb", "b"), ("b", "ab"), ("bac", "c"), ("c", "a"), ("a", "ac"), ("ac", "b")),
}
NO_DOMINO = -1
EMPTY_OVERHANG, MISMATCH = 0, 1  # reserved state ids
NOT_COMPUTED = -1
# A state's features: mismatch, top is longer, bottom is longer, length, then one-hot letters.
SCALAR_FEATURE_COUNT = 4
OBSERVED_LETTER_COUNT = 12


def parse_dominoes(option: Any, seed: int) -> Sequence[Domino]:
    """Return the dominoes that `option` specifies: a count, an instance name or a list of pairs."""
    if isinstance(option, Integral):
        count = validate_integer("a count of dominoes", option, 2, MAX_GENERATED_DOMINOES)
        rng = np.random.default_rng(validate_integer("instance", seed, 0, 2**32))
        return _generate_solvable_instance(count, rng)
    if isinstance(option, str) and option in NAMED_INSTANCES:
        return NAMED_INSTANCES[option]
    if not isinstance(option, list | tuple) or not 1 <= len(option) <= MAX_DOMINOES:
        raise ValueError(
            f"dominoes must be 1 to {MAX_DOMINOES} (top, bottom) pairs, a count, "
            f"or one of {', '.join(NAMED_INSTANCES)}; not {option!r:.60}."
        )
    for index, domino in enumerate(option):
        if not (isinstance(domino, list | tuple) and [type(word) for word in domino] == [str, str]):
            raise ValueError(f"domino {index} must be a pair of words, not {domino!r}.")
        if not all(domino):
            raise ValueError(
                f"domino {index}, {domino!r}, has an empty word. Use at least one letter."
            )
    return [(top, bottom) for top, bottom in option]


def _generate_solvable_instance(count: int, rng: np.random.Generator) -> list[Domino]:
    """Plant a solution: split a random word at two disjoint sets of indices, and pair the parts."""
    length = 2 * count + 1
    while True:
        word = "".join(rng.choice(list("abc"), length))
        split_indices = rng.permutation(np.arange(1, length))[: 2 * (count - 1)].reshape(2, -1)
        tops, bottoms = (_split_word(word, indices) for indices in split_indices)
        dominoes = list(zip(tops, bottoms, strict=True))
        if len(set(dominoes)) == count and all(top != bottom for top, bottom in dominoes):
            return [dominoes[index] for index in rng.permutation(count)]


def _split_word(word: str, indices: Array) -> list[str]:
    return [word[start:end] for start, end in pairwise([0, *sorted(indices), len(word)])]


class OverhangAutomaton:
    """A lazily built transition table whose states are overhangs and whose inputs are dominoes.

    The overhang of a domino sequence is its top and bottom words without their common prefix.
    If neither word is a prefix of the other, the state is MISMATCH, which is absorbing.
    """

    def __init__(self, dominoes: Sequence[Domino]) -> None:
        self._dominoes = [*dominoes, ("", "")]  # NO_DOMINO indexes the empty domino
        self._alphabet = sorted({letter for domino in dominoes for letter in "".join(domino)})
        self._overhangs: list[Domino | None] = [("", ""), None]
        self._state_ids = {overhang: index for index, overhang in enumerate(self._overhangs)}
        self._transitions = np.full((2, len(self._dominoes)), NOT_COMPUTED)
        self.rewards = np.zeros(self._transitions.shape)  # letters matched, or -1 for a mismatch
        feature_count = SCALAR_FEATURE_COUNT + OBSERVED_LETTER_COUNT * len(self._alphabet)
        self.features = np.zeros((2, feature_count), np.float32)
        self.features[MISMATCH, 0] = 1

    def get_next_states(self, states: Array, domino_indices: Array) -> Array:
        next_states: Array = self._transitions[states, domino_indices]
        if next_states.min() != NOT_COMPUTED:
            return next_states
        missing = next_states == NOT_COMPUTED
        for state, domino_index in np.unique([states[missing], domino_indices[missing]], axis=1).T:
            self._add_transition(state, domino_index)
        return self.get_next_states(states, domino_indices)

    def _add_transition(self, state: int, domino_index: int) -> None:
        next_state = MISMATCH
        reward = 0 if domino_index == NO_DOMINO else -1
        overhang, domino = self._overhangs[state], self._dominoes[domino_index]
        if overhang is not None:
            top, bottom = overhang[0] + domino[0], overhang[1] + domino[1]
            overlap = min(len(top), len(bottom))
            if top[:overlap] == bottom[:overlap]:
                next_state = self._get_or_add_state((top[overlap:], bottom[overlap:]))
                reward = overlap
        self._transitions[state, domino_index] = next_state
        self.rewards[state, domino_index] = reward

    def _get_or_add_state(self, overhang: Domino) -> int:
        if overhang in self._state_ids:
            return self._state_ids[overhang]
        state = self._state_ids[overhang] = len(self._overhangs)
        self._overhangs.append(overhang)
        if state == len(self._transitions):  # double the tables' capacity
            padding = ((0, state), (0, 0))
            self._transitions = np.pad(self._transitions, padding, constant_values=NOT_COMPUTED)
            self.rewards = np.pad(self.rewards, padding)
            self.features = np.pad(self.features, padding)
        top, bottom = overhang
        letters = top + bottom
        features = self.features[state]
        features[1:SCALAR_FEATURE_COUNT] = bool(top), bool(bottom), 1 - 1 / (1 + len(letters))
        for position, letter in enumerate(letters[:OBSERVED_LETTER_COUNT]):
            offset = SCALAR_FEATURE_COUNT + position * len(self._alphabet)
            features[offset + self._alphabet.index(letter)] = 1
        return state
