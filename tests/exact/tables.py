"""Small random worlds that are defined by tables, with random formulas and policies."""

import numpy as np
from gymnasium.spaces import Box, Discrete

from hyprl_envs import VECTOR, Task, World

CELL_COUNT = 4
STOP_RULES = (None, None, "satisfied", "achieved", "auto", "horizon")


class TableWorld(World):
    """Each joint action leads to one of two cells. The previous cell is a signal too."""

    agents = ("a", "b")

    def __init__(self, rng, is_stochastic=True):
        self.horizon = int(rng.choice([1, 2, 3, 3, 4] if is_stochastic else [1, 4, 5, 6]))
        self.action_spaces = {"a": Discrete(2), "b": Discrete(2, start=int(rng.integers(-1, 2)))}
        self.observation_spaces = dict.fromkeys(self.agents, Box(0, 1, (2,)))
        self.successors = rng.integers(CELL_COUNT, size=(CELL_COUNT, 2, 2, 2))
        probabilities = [0.2, 0.5, 1] if is_stochastic else [1]
        self.first_probabilities = rng.choice(probabilities, size=(CELL_COUNT, 2, 2))
        self.initial_probabilities = np.eye(2)[0]
        if is_stochastic and rng.random() < 0.5:
            self.initial_probabilities = rng.dirichlet(np.ones(2))
        self.action_slip = rng.choice([0, 0, 0.3]) if is_stochastic else 0
        self.labels = rng.random((2, CELL_COUNT)) < 0.6
        self.features = rng.random((2, CELL_COUNT))
        self.is_legal = rng.random((CELL_COUNT, 2)) < 0.7
        self.is_legal[:, 1] |= ~self.is_legal[:, 0]
        self.is_terminal = rng.random(CELL_COUNT) < 0.1

    def make_state(self, cells):
        """Return the state after the history `cells`, as a batch of one."""
        return {"cell": np.array(cells[-1:]), "prev": np.array(cells[-2:][:1])}

    def get_row(self, state):
        """Return the row of the transition tables that `state` uses."""
        return state["cell"]

    def reset(self, slots, rng):
        cell = rng.choice(2, size=len(slots), p=self.initial_probabilities)
        return {"cell": cell, "prev": cell}

    def step(self, state, actions, rng):
        entry = self.get_row(state), actions["a"], actions["b"] - self.action_spaces["b"].start
        is_second = rng.random(len(state["cell"])) >= self.first_probabilities[entry]
        return {"cell": self.successors[*entry, is_second.astype(int)], "prev": state["cell"]}

    def signals(self, state):
        return {
            agent: {"p": labels[state["cell"]], "q": labels[state["prev"]]}
            for agent, labels in zip(self.agents, self.labels, strict=True)
        }

    def observe(self, state):
        return {
            agent: np.column_stack([features[state["cell"]], features[state["prev"]]])
            for agent, features in zip(self.agents, self.features, strict=True)
        }

    def masks(self, state):
        return {"b": self.is_legal[state["cell"]]}

    def over(self, state):
        return self.is_terminal[state["cell"]]

    def essence(self, state):
        return [state["cell"]]


class MisdeclaredWorld(TableWorld):
    """Declares that it is deterministic, and that `total` and `prev` have no effect.

    `total` is the sum of the earlier cells. The method `affected_method` sees another cell once
    `total` reaches a threshold, or else whenever `prev` is odd.
    """

    random_start = random_steps = False

    def __init__(self, rng, is_stochastic=True):
        super().__init__(rng, is_stochastic)
        self.horizon = 4
        self.affected_method = rng.choice(["step", "signals", "observe", "masks", "over"])
        self.threshold = rng.choice([None, 1, 2, 3])
        self.is_terminal = rng.random(CELL_COUNT) < 0.2

    def make_state(self, cells):
        return super().make_state(cells) | {"total": np.array([sum(cells[:-1])])}

    def shift_cell(self, method, state):
        if method != self.affected_method:
            return state
        shift = state["prev"] % 2 if self.threshold is None else state["total"] >= self.threshold
        return state | {"cell": (state["cell"] + shift) % CELL_COUNT}

    def get_row(self, state):
        return self.shift_cell("step", state)["cell"]

    def reset(self, slots, rng):
        return super().reset(slots, rng) | {"total": np.zeros(len(slots), int)}

    def step(self, state, actions, rng):
        return super().step(state, actions, rng) | {"total": state["total"] + state["cell"]}

    def signals(self, state):
        return super().signals(self.shift_cell("signals", state))

    def observe(self, state):
        return super().observe(self.shift_cell("observe", state))

    def masks(self, state):
        return super().masks(self.shift_cell("masks", state))

    def over(self, state):
        return super().over(self.shift_cell("over", state))


def make_random_formula(rng, agents, depth):
    if not depth:
        return f"{rng.choice(['', '!'])}{rng.choice(['p', 'q'])}[{rng.choice(agents)}]"
    left, right = (make_random_formula(rng, agents, rng.integers(depth)) for _ in range(2))
    if depth == 1 and rng.random() < 0.2:
        return rng.choice([f"Y {left}", f"O[1,2] {left}", f"H {left}", f"({left} S {right})"])
    if rng.random() < 0.4:
        return f"({left} {rng.choice(['&', '|', 'U', 'R', 'U[1,2]'])} {right})"
    operator = rng.choice(["F", "G", "X", "WX", "F[1,2]", "G[0,1]", "G[2,4]", "F G", "G F"])
    return f"{operator}({left})"


def make_random_task(seed, world_class=TableWorld, is_stochastic=True, **options):
    rng = np.random.default_rng(seed)
    agents = ["a", "b"] if options or rng.random() < 0.8 else ["a"]
    prefix = " ".join(f"forall {agent}." for agent in agents)
    for _ in range(8):  # most formulas always hold or always fail, which would test little
        connective = rng.choice(["&", "|"])
        left, right = (make_random_formula(rng, agents, 2) for _ in range(2))
        world = world_class(rng, is_stochastic)
        stop = STOP_RULES[rng.integers(len(STOP_RULES))]
        task = Task(world, f"{prefix} {left} {connective} {right}", stop=stop, **options)
        policy = make_random_policy(task, seed, is_greedy=False)
        if 0 < sample_successes(task, policy, 64, seed).mean() < 1:
            break
    return task


def make_random_policy(task, seed, is_greedy, obeys_masks=True):
    """Each agent's probabilities are a pseudorandom function of its view, including the clock."""
    rng = np.random.default_rng(seed)
    views = task.layout.views
    weights = {agent: rng.normal(size=(len(view.columns), 2)) for agent, view in views.items()}

    def policy(observation):
        probabilities = {}
        for agent, view in views.items():
            scores = np.exp(2 * np.sin(5 * (view.select(observation)[VECTOR] @ weights[agent])))
            if agent == "b" and obeys_masks:
                scores *= observation[VECTOR][:, view.get_columns("mask")]
            if is_greedy:
                scores = np.eye(2)[scores.argmax(axis=1)]
            probabilities[agent] = scores / scores.sum(axis=1, keepdims=True)
        return probabilities

    return policy


def sample_successes(task, policy, episode_count, seed):
    """Return whether each sampled episode satisfies the formula."""
    rng, action_spaces = np.random.default_rng(seed), task.simulator.action_spaces
    episodes = task.make_vector_env(episode_count, rng)
    while not episodes.status.done.all():
        actions = {}
        for agent, probabilities in policy(episodes.observation).items():
            thresholds = probabilities.cumsum(axis=1)[:, :-1]
            indices = (rng.random((episode_count, 1)) > thresholds).sum(axis=1)
            actions[agent] = action_spaces[agent].start + indices
        episodes.step(actions)
    return episodes.status.success
