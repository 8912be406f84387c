"""The memory world cannot be solved by a memoryless policy."""

import pytest

from hyprl_envs import parallel_env

from .rollouts import get_last_info, run_plan, sample_plan


@pytest.mark.parametrize("sharing", ["skolem", "full"])
def test_later_observations_are_independent_of_cue_and_actions(sharing):
    env = parallel_env("memory", sharing=sharing)
    observation_sequences, cues = set(), set()
    for seed in range(40):
        steps = run_plan(env, sample_plan(env, 5, seed), seed)
        assert env.agents
        cues.add(get_last_info(steps)["signals"]["cue"])
        observations = [observation for step in steps for observation in step[0].values()]
        observation_sequences.add(b"".join(observation.tobytes() for observation in observations))
    assert (len(observation_sequences), cues) == (1, {0, 1, 2, 3})


def test_initial_observation_determines_cue_and_only_cued_door_succeeds():
    env, cue_by_observation = parallel_env("memory", doors=3, delay=2, horizon=5), {}
    for seed in range(12):
        observations, infos = env.reset(seed=seed)
        cue = infos["guide"]["signals"]["cue"]
        for agent, observation in observations.items():
            assert cue_by_observation.setdefault((agent, observation.tobytes()), cue) == cue
        for door in range(3):
            # Only the action at step `delay` has an effect.
            answers = [cue, cue, door, cue, cue]
            steps = run_plan(env, [{"guide": cue, "follower": answer} for answer in answers], seed)
            assert get_last_info(steps)["is_success"] == (door == cue)
    assert len(cue_by_observation) == 6
