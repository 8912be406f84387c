"""The cost of using torch's optimizer and distributions in `hyprl train wildfire`.

It compares `control/optimizer.py` with `torch.optim.Adam(fused=True)`, and
`policies/log_probability.py` with `torch.distributions`. Wildfire's actions are discrete, so only
`Categorical` is timed. It takes about 90 seconds.
"""

import argparse
import json
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from statistics import mean, median
from unittest.mock import patch

import torch
from torch.distributions import Categorical, Normal

from hyprl_training import cli
from hyprl_training.algorithms import ppo_learner
from hyprl_training.control import learner
from hyprl_training.control.optimizer import BETAS
from hyprl_training.exploration import self_imitation
from hyprl_training.policies.distributions import MASKED_LOGIT

from .timing import (
    format_duration,
    measure_python_process,
    print_row,
    read_process_result,
    time_call,
)
from .trainers import create_ppo_trainer

BASELINE, TORCH_ADAM, TORCH_DISTRIBUTIONS = "hyprl", "torch.optim.Adam", "torch.distributions"


class TorchAdam:
    """`torch.optim.Adam` behind the interface of our `Adam`."""

    def __init__(self, parameters, lr, epsilon=1e-8):
        self.parameters, self.lr = list(parameters), lr
        self._optimizer = torch.optim.Adam(self.parameters, lr, BETAS, epsilon, fused=True)

    @property
    def state(self):
        """The state for a checkpoint. torch creates it at the first step."""
        states = self._optimizer.state.values()
        return {key: [state[key] for state in states] for key in ("exp_avg", "exp_avg_sq", "step")}

    def step(self, gradients):
        self._optimizer.param_groups[0]["lr"] = self.lr
        for parameter, gradient in zip(self.parameters, gradients, strict=True):
            parameter.grad = gradient.contiguous()
        self._optimizer.step()


def compute_log_probs_with_torch(distribution, outputs, flat_actions, mask):
    """Return what `compute_log_probs_and_entropy` does, plus a Gaussian's normalizing constant."""
    log_probs, entropies = [], []
    for component in distribution.components:
        parameters = outputs if distribution.is_categorical else outputs[:, component.output_slice]
        actions = flat_actions[:, component.action_slice]
        if component.is_discrete:
            if mask is not None:
                is_illegal = mask[:, component.mask_slice] <= 0
                parameters = parameters.masked_fill(is_illegal, MASKED_LOGIT)
            categorical = Categorical(logits=parameters, validate_args=False)
            log_probs.append(categorical.log_prob(actions[:, 0]))
            entropies.append(categorical.entropy().mean())
        else:
            means, log_stds = parameters.chunk(2, dim=1)
            normal = Normal(means, log_stds.exp(), validate_args=False)
            log_probs.append(normal.log_prob(actions).sum(1))
            entropies.append(normal.entropy().sum(1).mean())
    return sum(log_probs[1:], log_probs[0]), sum(entropies[1:], entropies[0])


# For each variant: a module, the name to replace in it, and the replacement.
PATCHES = {
    BASELINE: [],
    TORCH_ADAM: [(learner, "Adam", TorchAdam), (self_imitation, "Adam", TorchAdam)],
    TORCH_DISTRIBUTIONS: [
        (ppo_learner, "compute_log_probs_and_entropy", compute_log_probs_with_torch)
    ],
}


@contextmanager
def apply_variant(variant):
    with ExitStack() as stack:
        for module, name, replacement in PATCHES[variant]:
            stack.enter_context(patch.object(module, name, replacement))
        yield


def format_child_script(function):
    """Return a script for `python -c` that calls `function` with the command-line arguments."""
    name = function.__name__
    return f"import sys; from {__spec__.name} import {name}; sys.exit({name}(*sys.argv[1:]))"


def run_hyprl(variant, *arguments):
    with apply_variant(variant):
        return cli.main(list(arguments))


def print_first_use_time(variant):
    """Print the seconds to construct an optimizer and take one step, including lazy imports."""

    def take_first_step():
        learner.Adam([torch.zeros(1, requires_grad=True)], 1e-3).step([torch.ones(1)])

    with apply_variant(variant):
        print(time_call(take_first_step))


def report_whole_runs(repeat_count, max_env_steps):
    """Time `hyprl train wildfire` in new processes. Return the baseline's median seconds."""
    run_times, env_steps = {BASELINE: [], TORCH_ADAM: []}, {}
    arguments = ["train", "wildfire"]
    if max_env_steps:
        arguments.append(f"--steps={max_env_steps}")
    for _ in range(repeat_count):
        for variant, samples in run_times.items():
            with tempfile.TemporaryDirectory() as directory:
                usage = measure_python_process(
                    "-c", format_child_script(run_hyprl), variant, *arguments, "--out", directory
                )
                report = json.loads(Path(directory, "report.json").read_text())
            samples.append(usage.seconds)
            env_steps[variant] = report["env_steps"]

    baseline_time = median(run_times[BASELINE])
    print_row("Whole run", "Env steps", "Each run", "Median", "Change", "First optimizer use")
    for variant, samples in run_times.items():
        first_use_script = format_child_script(print_first_use_time)
        first_use_time = read_process_result([sys.executable, "-c", first_use_script, variant])
        print_row(
            variant,
            f"{env_steps[variant]:,}",
            ", ".join(map(format_duration, samples)),
            format_duration(median(samples)),
            f"{median(samples) / baseline_time - 1:+.1%}",
            f"{format_duration(first_use_time)} ({first_use_time / baseline_time:.1%} of a run)",
        )
    return baseline_time


def time_training_steps(max_env_steps):
    """Return the seconds of every training step of a run, for each variant.

    The runs alternate by iteration, so that drift affects all equally, until one of them finishes.
    """
    trainers, step_times = {}, {variant: [] for variant in PATCHES}

    def record_step(samples, run_training_step, step_count):
        samples.append(time_call(partial(run_training_step, step_count)))

    for variant, samples in step_times.items():
        with apply_variant(variant):
            create_ppo_trainer("wildfire").run_training_step(1)  # excludes the cost of first use
            trainer = create_ppo_trainer("wildfire", max_env_steps=max_env_steps)
        trainer.run_training_step = partial(record_step, samples, trainer.run_training_step)
        trainers[variant] = trainer
    while not any(trainer.finished for trainer in trainers.values()):
        for variant, trainer in trainers.items():
            with apply_variant(variant):
                trainer.run_iteration()
    return step_times


def report_training_steps(run_time, max_env_steps):
    """The last column is a variant's extra time over all steps, as a fraction of `run_time`."""
    step_times = time_training_steps(max_env_steps)
    step_count = min(map(len, step_times.values()))
    baseline_time = mean(step_times[BASELINE][:step_count])
    print_row(f"Training step ({step_count} in a run)", "Mean", "Change", "Change in a whole run")
    for variant, samples in step_times.items():
        step_time = mean(samples[:step_count])
        print_row(
            variant,
            format_duration(step_time),
            f"{step_time / baseline_time - 1:+.1%}",
            f"{(step_time - baseline_time) * step_count / run_time:+.1%}",
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3, help="whole runs of each optimizer")
    parser.add_argument("--steps", type=int, help="a budget of env steps; by default none")
    arguments = parser.parse_args()
    run_time = report_whole_runs(arguments.repeats, arguments.steps)
    print()
    report_training_steps(run_time, arguments.steps)


if __name__ == "__main__":
    main()
