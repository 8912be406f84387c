"""The Post correspondence problem: append dominoes until the top and bottom words are equal."""

from collections.abc import Sequence

import numpy as np
from gymnasium.spaces import Box, Discrete

from ..options import validate_horizon
from ..scene import Mark, Scene
from ..world import Actions, Array, State, World, find_first_step, to_team_reward
from .dominoes import EMPTY_OVERHANG, MISMATCH, NO_DOMINO, Domino, OverhangAutomaton, parse_dominoes
from .formulas import format_formula

CLAUSES = {
    "consistent": ["G consistent[prefix]", "G consistent[solver]"],
    "extends": ["last[prefix] == last[solver] U (stopped[prefix] & laid[prefix] >= 1)"],
    "match": ["F(matched[solver] & stopped[prefix] & laid[solver] > laid[prefix])"],
}
MIN_SCENE_COLUMNS = 18
SCENE_ROWS_PER_AGENT = 3  # a caption, the top word and the bottom word


class PCP(World):
    """One agent plays a consistent domino sequence, and the other extends it to a match."""

    rewards = ("hand",)
    default_stop = "achieved"
    random_start = random_steps = False
    observes_signals = True

    def __init__(
        self, dominoes: Sequence[Domino] | int | str = "five", instance: int = 0, horizon: int = 20
    ) -> None:
        self.dominoes = parse_dominoes(dominoes, instance)
        self.agents = ("prefix", "solver")
        self.horizon = validate_horizon(horizon)
        self.formula = format_formula("forall prefix. exists solver.", CLAUSES)
        self._automaton = OverhangAutomaton(self.dominoes)
        self._stop_action = len(self.dominoes)
        shape = (len(self.dominoes) + 2 + self._automaton.features.shape[1],)
        self.observation_spaces = {agent: Box(0, 1, shape, np.float32) for agent in self.agents}
        self.action_spaces = {agent: Discrete(self._stop_action + 1) for agent in self.agents}

    @property
    def has_relative_features(self) -> bool:
        """False, because the signals are domino indices and counts, not positions."""
        return False

    def reset(self, slots: Array, rng: np.random.Generator) -> State:
        shape = (len(slots), 2)
        return {
            "overhang": np.full(shape, EMPTY_OVERHANG),
            "last": np.full(shape, NO_DOMINO),
            "laid": np.zeros(shape, int),
            "stopped": np.zeros(shape, bool),
        }

    def step(self, state: State, actions: Actions, rng: np.random.Generator) -> State:
        joint_actions = np.array([actions[agent] for agent in self.agents]).T
        stopped = state["stopped"] | (joint_actions == self._stop_action)
        domino_indices = np.where(stopped, NO_DOMINO, joint_actions)
        return {
            "overhang": self._automaton.get_next_states(state["overhang"], domino_indices),
            "last": domino_indices,
            "laid": state["laid"] + ~stopped,
            "stopped": stopped,
        }

    def signals(self, state: State) -> dict[str, dict[str, Array]]:
        joint_signals = {
            "consistent": state["overhang"] != MISMATCH,
            "matched": (state["overhang"] == EMPTY_OVERHANG) & (state["laid"] > 0),
            **{name: state[name] for name in ("last", "laid", "stopped")},
        }
        return {
            agent: {name: values[:, index] for name, values in joint_signals.items()}
            for index, agent in enumerate(self.agents)
        }

    def observe(self, state: State) -> dict[str, Array]:
        """Return the one-hot last domino, the length, the stopped flag and the overhang."""
        observations = np.concatenate(
            [
                state["last"][..., None] == np.arange(len(self.dominoes)),
                state["laid"][..., None] / self.horizon,
                state["stopped"][..., None],
                self._automaton.features.take(state["overhang"], axis=0),
            ],
            axis=2,
            dtype=np.float32,
        )
        return {agent: observations[:, index] for index, agent in enumerate(self.agents)}

    def idle(self, agent: str, state: State) -> Array:
        return np.full(len(state["last"]), self._stop_action)

    def essence(self, state: State) -> list[Array]:
        return [state["overhang"], state["laid"], state["stopped"]]

    def reward(self, name: str, before: State, actions: Actions, after: State) -> Array:
        return to_team_reward(
            self._automaton.rewards[before["overhang"], after["last"]].sum(axis=1)
        )

    def measures(self, history: State) -> dict[str, Array]:
        """Detect matches by concatenating the solver's words, independently of the automaton."""
        solver_dominoes = history["last"][:, :, 1]
        matched = np.zeros(solver_dominoes.shape, bool)
        for episode, domino_indices in enumerate(solver_dominoes.T):
            top = bottom = ""
            for step in np.flatnonzero(domino_indices != NO_DOMINO):
                top_suffix, bottom_suffix = self.dominoes[domino_indices[step]]
                top, bottom = top + top_suffix, bottom + bottom_suffix
                matched[step, episode] = top == bottom
        return {"matches": matched.max(axis=0), "steps_to_match": find_first_step(matched)}

    def scene(self, history: Sequence[State]) -> Scene:
        marks = []
        for agent_index, agent in enumerate(self.agents):
            last_dominoes = [state["last"][0, agent_index] for state in history]
            sequence = [domino for domino in last_dominoes if domino != NO_DOMINO]
            caption = f"{agent}: {' '.join(map(str, sequence))}"
            if history[-1]["stopped"][0, agent_index]:
                caption += ", stopped"
            caption_row = SCENE_ROWS_PER_AGENT * agent_index
            marks.append(Mark((caption_row, 0), "caption", caption))
            for side in (0, 1):
                tiles = [
                    (letter, domino)
                    for domino in sequence
                    for letter in self.dominoes[domino][side]
                ]
                marks += [
                    Mark((caption_row + 1 + side, column), "letter", letter, domino)
                    for column, (letter, domino) in enumerate(tiles)
                ]
        rows = SCENE_ROWS_PER_AGENT * len(self.agents)
        columns = max(MIN_SCENE_COLUMNS, *(mark.cell[1] + 1 for mark in marks))
        return Scene(np.zeros((rows, columns), bool), marks)
