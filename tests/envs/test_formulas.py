"""The worlds' formulas are equivalent to the earlier versions that stored runs were trained on."""

import json
from pathlib import Path

import pytest
from gymnasium.utils.env_checker import data_equivalence

from hyprl_envs import parallel_env

from .rollouts import run_plan, sample_plan

STORED_FORMULAS = json.loads(Path(__file__).with_name("stored_formulas.json").read_text())


@pytest.mark.parametrize("sharing", ["skolem", "full"])
@pytest.mark.parametrize("stored", STORED_FORMULAS, ids=lambda stored: stored["world"])
def test_current_and_stored_formulas_give_identical_rollouts(stored, sharing):
    current_env, stored_env = (
        parallel_env(
            stored["world"], spec=spec, sharing=sharing, stop="horizon", **stored["options"]
        )
        for spec in (None, stored["formula"])
    )
    assert current_env.task.roles.visible_agents == stored_env.task.roles.visible_agents
    assert [*current_env.task.spec.clauses] == [*stored_env.task.spec.clauses]
    for seed in range(8):
        plan = sample_plan(current_env, current_env.task.horizon, seed)
        assert data_equivalence(run_plan(current_env, plan), run_plan(stored_env, plan), exact=True)
