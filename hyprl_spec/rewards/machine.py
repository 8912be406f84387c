"""Rewards and episode termination, compiled into one circuit with the monitor."""

import math

import numpy as np
from numpy.typing import NDArray

from ..compiler.attribution import build_violating_agents
from ..compiler.circuit import Wire
from ..compiler.garbage_collection import pause_garbage_collection
from ..compiler.kernel import Floats, replace_columns
from ..compiler.program import Program
from ..compiler.semantics import Semantics
from ..compiler.signals import Signals, infer_signal_types
from ..compiler.translation import TranslatedSpec
from ..language.errors import suggest_name
from .credit import build_credit_outputs
from .output import RewardMachineOutput
from .progress import ProgressBuilder
from .relative_features import build_relative_features
from .stopping import STOPS, StopRule, build_stop_rule

# "progress-v1" does not scale the success reward if the env ends early. Stored runs use it.
REWARDS = ("progress", "robustness", "sparse", "progress-v1")
ROBUSTNESS_CLIP = 1000.0
# Progress is at most 1, so every success has a higher return than every failure.
SUCCESS_RETURN_AT_START, SUCCESS_RETURN_AT_HORIZON = 2.0, 1.5


class RewardMachine:
    """Computes rewards and termination for a batch of episodes.

    It is stateless: `step` maps a monitor state (rows x episodes) to the next one, and `status`
    returns its named outputs. Each keyword option adds outputs, and cost to every step. For
    `skip_violations`, see `Semantics`.
    """

    @pause_garbage_collection()
    def __init__(
        self,
        spec: TranslatedSpec,
        example: Signals,
        horizon: int,
        reward: str,
        stop: str,
        *,
        relative_features: bool = False,
        credit: bool = False,
        violation_progress: bool = False,
        skip_violations: bool = False,
        diagnose: bool = False,
        goal_robustness: bool = False,
    ) -> None:
        for option, value, choices in (("reward", reward, REWARDS), ("stop", stop, STOPS)):
            if value not in choices:
                raise ValueError(f"unknown {option} '{value}'. {suggest_name(value, choices)}")
        semantics = Semantics(spec, infer_signal_types(spec.signals, example), skip_violations)
        progress_builder = ProgressBuilder(semantics)
        progress_wire = progress_builder.build_progress(horizon)
        #: Whether the formula has a reachability goal, and not only safety conditions.
        self.has_goal = progress_builder.has_unconditional_goal
        rule = build_stop_rule(semantics, stop, self.has_goal)
        #: Whether a success can end an episode while the formula can still be violated.
        self.ends_at_success = rule.ends_at_success
        self.automaton_features = semantics.build_state_features()
        self.relative_features = build_relative_features(semantics) if relative_features else []
        violating_agents = build_violating_agents(semantics) if diagnose else {}
        #: The (clause, member) pair of each column of `RewardMachineOutput.violating_agents`.
        self.clause_agent_pairs = list(violating_agents)
        goals = ProgressBuilder(semantics).list_goals() if goal_robustness else []
        #: Whether the formula has a bad prefix.
        self.can_be_violated = not semantics.body.is_satisfiable.is_constant(math.inf)
        outputs: dict[str, Wire | list[Wire]] = {
            **_build_episode_outputs(
                semantics, horizon, reward, rule, progress_wire, self.has_goal
            ),
            "is_violation_skipped": semantics.is_violation_skipped,
            "clauses": [verdict.satisfied for verdict in semantics.clauses_before_skip.values()],
            "settled": [verdict.settled for verdict in semantics.clauses.values()],
            "automaton_state": [feature.wire for feature in self.automaton_features],
            "stop_rule_state": [bit.select(1, 0) for bit in rule.state_bits],
            "relative_features": [feature.wire for feature in self.relative_features],
            "goal_robustness": [semantics.build_robustness(goal.formula) for goal in goals],
            "violating_agents": list(violating_agents.values()),
        }
        if diagnose:
            outputs |= _build_diagnostic_outputs(semantics, horizon)
        if credit:
            outputs |= build_credit_outputs(semantics)
        if violation_progress:
            violation_potential = ProgressBuilder(semantics).build_violation_progress()
            outputs["violation_progress"] = violation_potential - violation_potential.delay(0)
        wires: list[Wire] = []
        self._rows: dict[str, int | slice] = {}
        for name, output in outputs.items():
            if isinstance(output, list):
                self._rows[name] = slice(len(wires), len(wires) + len(output))
                wires.extend(output)
            else:
                self._rows[name] = len(wires)
                wires.append(output)
        self.program = Program(semantics, wires)
        self._rows["step"] = self.program.step_row

    def start(self, batch_size: int) -> Floats:
        """Return the monitor state before step 0."""
        return self.program.start(batch_size)

    def step(
        self, monitor_state: Floats, signals: Signals, over: NDArray[np.bool_] | bool
    ) -> Floats:
        """Read one step, starting with step 0. `over` marks episodes that the env terminated."""
        inputs = self.program.gather(signals, monitor_state.shape[1])
        inputs[-1] = over
        return self.program.run(monitor_state, inputs[None])

    def reset_episodes(
        self, monitor_state: Floats, indices: NDArray[np.intp], initial_state: Floats
    ) -> Floats:
        """Return a copy of `monitor_state` with the episodes at `indices` set to `initial_state`.

        `initial_state` has one column, or one per index.
        """
        return replace_columns(
            monitor_state, np.arange(monitor_state.shape[1])[indices], initial_state
        )

    def status(self, monitor_state: Floats) -> RewardMachineOutput:
        return RewardMachineOutput(monitor_state, self._rows)


def _build_episode_outputs(
    semantics: Semantics, horizon: int, reward: str, rule: StopRule, progress: Wire, has_goal: bool
) -> dict[str, Wire]:
    circuit, body = semantics.circuit, semantics.body
    is_started = circuit.step > 0
    horizon_or_env_done = (circuit.add_input() > 0) | (circuit.step > horizon - 1)
    done = (is_started & (rule.is_triggered | horizon_or_env_done)).running_max()
    was_running = ~done.delay(-math.inf)
    is_final_step = done & was_running
    success = (is_final_step & body.satisfied).running_max()
    satisfaction_step = (was_running & ~body.satisfied).select(circuit.step + 1, 0).running_max()
    # A success without an achieved goal is weighted by the fraction of the horizon played.
    is_achieved = (
        rule.is_triggered
        | body.is_good_prefix
        | (satisfaction_step > 0 if has_goal else circuit.false)
    )
    success_weight = is_achieved.select(1, (circuit.step / horizon).clamp_max(1))
    weighted_success = (is_final_step & body.satisfied).select(success_weight, 0).running_max()

    if reward == "robustness":
        step_reward = body.robustness.clamp_min(-ROBUSTNESS_CLIP).clamp_max(ROBUSTNESS_CLIP)
    else:
        if reward == "sparse":
            episode_return = success.select(1, 0)
        else:
            slope = (SUCCESS_RETURN_AT_HORIZON - SUCCESS_RETURN_AT_START) / horizon
            success_reward = satisfaction_step * slope + SUCCESS_RETURN_AT_START
            if reward == "progress":
                success_reward = success_reward * success_weight
            initial_progress = is_started.select(0, progress).running_max()
            is_success_certain = success | (is_started & body.is_good_prefix)
            episode_return = is_success_certain.select(success_reward, progress - initial_progress)
        step_reward = was_running.select(episode_return - episode_return.delay(0), 0)
    return {
        "satisfied": body.satisfied,
        "robustness": body.robustness,
        "reward": step_reward,
        "done": done,
        "success": success,
        "satisfaction_step": satisfaction_step,
        "weighted_success": weighted_success,
        "horizon_or_env_done": horizon_or_env_done,
        "progress": progress,
    }


def _build_diagnostic_outputs(semantics: Semantics, horizon: int) -> dict[str, list[Wire]]:
    step, verdicts = semantics.circuit.step, semantics.clauses.values()
    formulas = semantics.spec.clause_formulas.values()
    return {
        "violated_at": [
            -verdict.is_satisfiable.select(-math.inf, -step).running_max() for verdict in verdicts
        ],
        "clause_progress": [
            verdict.satisfied.select(1, ProgressBuilder(semantics).build_progress(horizon, formula))
            for verdict, formula in zip(verdicts, formulas, strict=True)
        ],
        "clause_robustness": [verdict.robustness for verdict in verdicts],
    }
