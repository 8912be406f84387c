"""Hand-made teams, and run directories that contain them."""

import json
from pathlib import Path

import numpy as np

from hyprl_training.policies.indices import compute_policy_indices
from hyprl_training.policies.joint_policy import JointPolicy
from hyprl_training.policies.policy import MLPPolicy
from hyprl_training.recipe import PPORecipe
from hyprl_training.runs.description import describe_run
from hyprl_training.runs.files import write_files
from hyprl_training.runs.storage import encode_run_files

STORED_RUNS = Path(__file__).parents[1] / "stored_runs"


def create_constant_team(task, action=0, **actions_by_policy):
    """Return a team in which each policy takes one action, whatever it observes."""
    policies = {}
    for name, indices in compute_policy_indices(task).items():
        shape = indices.distribution.output_size, indices.selector.columns.shape[1]
        bias = np.eye(shape[0], dtype=np.float32)[actions_by_policy.get(name, action)]
        policies[name] = MLPPolicy([(np.zeros(shape, np.float32), bias)], "relu")
    return JointPolicy.from_task(task, policies)


def create_random_team(task, sampling=False, **architecture):
    """Return a team with large random weights, so that every input affects its actions."""
    import torch

    from hyprl_training.policies.architecture import Architecture
    from hyprl_training.policies.networks import create_actor

    torch.manual_seed(0)
    policies = {}
    for name, indices in compute_policy_indices(task).items():
        actor = create_actor(task, indices, Architecture(**architecture))
        for parameter in actor.parameters():
            torch.nn.init.normal_(parameter, std=0.5 if parameter.ndim > 1 else 0)
        policies[name] = actor.export_policy()
    return JointPolicy.from_task(task, policies, sampling)


def write_run(directory, task_config, create_team=create_constant_team):
    task = task_config.create_task()
    directory.mkdir(exist_ok=True)
    description = describe_run(task_config, task, PPORecipe())
    write_files(directory, encode_run_files(description, create_team(task)))
    return directory


def read_json(path):
    """Return the file's contents without its checksum."""
    content = json.loads(path.read_text())
    content.pop("checksum", None)
    return content


def evaluate_run(hyprl, directory, *arguments):
    status, output, errors = hyprl("evaluate", directory, "--json", *arguments)
    assert status == 0, errors
    return json.loads(output)
