"""Train on tic-tac-toe, and count illegal moves in the unwrapped AEC env.

The team samples its moves. In every second game, noughts play uniformly at random.
"""

import argparse
from dataclasses import replace

import numpy as np
from pettingzoo.classic import tictactoe_v3

from .examples import CASES, import_example, train_case
from .timing import print_row

CROSSES, NOUGHTS = "player_1", "player_2"


def play_game(controller, read_signals, seed):
    """Return the number of illegal moves, and whether crosses lost."""
    env, rng, illegal_count = tictactoe_v3.raw_env(), np.random.default_rng(seed), 0
    random_agent = NOUGHTS if seed % 2 else None
    env.reset(seed=seed)
    controller.reset(seed=seed)
    while not any(env.terminations.values()):
        current_agent = env.agent_selection
        observations = {agent: env.observe(agent) for agent in env.agents}
        signals = {agent: read_signals(env, agent, observations[agent], {}) for agent in env.agents}
        infos = {agent: {"has_turn": agent == current_agent} for agent in env.agents}
        action = controller.act(observations, signals, infos)[current_agent]
        action_mask = observations[current_agent]["action_mask"]
        if not action_mask[action]:
            illegal_count += 1
        if not action_mask[action] or current_agent == random_agent:
            action = rng.choice(np.flatnonzero(action_mask))
        env.step(action)
    return illegal_count, env.rewards[CROSSES] < 0


def main(argv=None):
    case = CASES["tictactoe"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", nargs=2, type=int, default=[200, 203], metavar=("START", "STOP"))
    parser.add_argument("--steps", type=int, default=case.max_env_steps, help="of training")
    parser.add_argument("--games", type=int, default=10_000, help="for each seed")
    arguments = parser.parse_args(argv)
    read_signals = import_example("tictactoe").signals
    print_row("Seed", "Games", "Illegal moves", "Lost by crosses")
    for seed in range(*arguments.seeds):
        with train_case(replace(case, max_env_steps=arguments.steps), seed) as trainer:
            controller = replace(trainer.best_policy, sampling=True).controller()
        results = [play_game(controller, read_signals, index) for index in range(arguments.games)]
        print_row(seed, f"{arguments.games:,}", *np.sum(results, axis=0))


if __name__ == "__main__":
    main()
