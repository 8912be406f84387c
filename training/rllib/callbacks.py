"""RLlib's callbacks. Episode callbacks need objects that array rollouts otherwise do not create."""

from typing import Any, NamedTuple

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.callbacks.utils import make_callback
from ray.rllib.env.multi_agent_episode import MultiAgentEpisode
from ray.rllib.utils import force_list

from hyprl_envs import Array, Observation, TimeStep

from ..collection.loop import RolloutHook, RolloutLoop
from ..data.rollout import RolloutBatch, Transition
from ..policies.distributions import get_first_action

EPISODE_EVENTS = {
    "on_episode_created",
    "on_episode_start",
    "on_episode_step",
    "on_episode_end",
    "on_sample_end",
}
ALGORITHM_EVENTS = {
    "on_algorithm_init",
    "on_train_result",
    "on_evaluate_start",
    "on_evaluate_end",
    "on_checkpoint_loaded",
    "on_env_runners_recreated",
}


def find_handled_events(config: AlgorithmConfig) -> set[str]:
    """Return the events that the config has a callback method or function for."""
    events = [name for name in vars(RLlibCallback) if name.startswith("on_")]
    classes = [
        factory if isinstance(factory, type) else type(factory())
        for factory in force_list(config.callbacks_class)
    ]
    return {
        event
        for event in events
        if getattr(config, f"callbacks_{event}", None)
        or any(getattr(cls, event) is not getattr(RLlibCallback, event) for cls in classes)
    }


class CallbackDispatcher:
    def __init__(
        self, config: AlgorithmConfig, callbacks: list[RLlibCallback] | None = None
    ) -> None:
        self._config = config
        self._callbacks = callbacks or [factory() for factory in force_list(config.callbacks_class)]

    def __call__(self, event: str, **arguments: Any) -> None:
        functions = getattr(self._config, f"callbacks_{event}")
        make_callback(event, self._callbacks, functions, kwargs=arguments)


class EpisodeEvents:
    """Sends one runner's episode events."""

    def __init__(self, runner: Any) -> None:
        self.runner, self._dispatch = runner, CallbackDispatcher(runner.config)
        self._sampled_episodes: dict[str, MultiAgentEpisode] = {}  # by id

    def send_episode_event(
        self, event: str, episode: MultiAgentEpisode, env_index: int, **arguments: Any
    ) -> None:
        self._sampled_episodes[episode.id_] = episode
        self._dispatch(
            event,
            episode=episode,
            env_runner=self.runner,
            metrics_logger=self.runner.metrics,
            env=None,
            env_index=env_index,
            rl_module=self.runner.module,
            **arguments,
        )

    def send_sample_end(self) -> None:
        samples, self._sampled_episodes = list(self._sampled_episodes.values()), {}
        self._dispatch(
            "on_sample_end",
            env_runner=self.runner,
            metrics_logger=self.runner.metrics,
            samples=samples,
        )


class _RecordedStep(NamedTuple):
    transition: Transition
    observation: Observation  # after the step, and before any reset
    time_step: TimeStep
    is_truncated: Array


class EpisodeCallbackHook(RolloutHook):
    """Records a rollout, and then replays it to `EpisodeEvents` as `MultiAgentEpisode`s."""

    def __init__(self, loop: RolloutLoop) -> None:
        super().__init__(loop)
        self._episodes: dict[int, MultiAgentEpisode] = {}  # by sub-env
        # By sub-env, the clause verdicts at the first skipped violation.
        self._violation_verdicts: dict[int, list[bool]] = {}

    def start_rollout(self, options: EpisodeEvents) -> None:
        self._events = options
        self._steps: list[_RecordedStep] = []

    def record_step(self, transition: Transition) -> Transition:
        envs = self.loop.envs
        is_truncated = transition.done & (envs.status.step >= self.loop.task.horizon)
        self._steps.append(_RecordedStep(transition, envs.observation, envs.snapshot, is_truncated))
        return transition

    def finish_rollout(self, rollout: RolloutBatch) -> None:
        for step_index, step in enumerate(self._steps):
            observation = {
                name: values[step_index] for name, values in rollout.observations.items()
            }
            for env_index, is_start in enumerate(step.transition.is_episode_start.tolist()):
                if is_start:
                    self._start_episode(env_index, observation)
                self._add_step(env_index, step)

    def _start_episode(self, env_index: int, observation: Observation) -> None:
        mapping_function = self._events.runner.config.policy_mapping_fn
        episode = MultiAgentEpisode(agent_to_module_mapping_fn=mapping_function)
        self._episodes[env_index] = episode
        self._violation_verdicts.pop(env_index, None)
        self._events.send_episode_event("on_episode_created", episode, env_index)
        episode.add_env_reset(observations=self._split_observation(observation, env_index))
        self._events.send_episode_event("on_episode_start", episode, env_index)

    def _add_step(self, env_index: int, step: _RecordedStep) -> None:
        agents = self.loop.task.agents
        episode = self._episodes[env_index]
        transition = step.transition
        is_done, is_truncated = bool(transition.done[env_index]), bool(step.is_truncated[env_index])
        rewards = transition.reward[env_index].tolist()
        actions = self.loop.runner.unflatten_actions(transition.executed_action[env_index, None])
        episode.add_env_step(
            observations=self._split_observation(step.observation, env_index),
            actions={agent: get_first_action(action) for agent, action in actions.items()},
            rewards=dict(zip(agents, rewards * (len(agents) // len(rewards)), strict=True)),
            infos=self._create_infos(env_index, step),
            terminateds=dict.fromkeys([*agents, "__all__"], is_done and not is_truncated),
            truncateds=dict.fromkeys([*agents, "__all__"], is_truncated),
        )
        self._events.send_episode_event("on_episode_step", episode, env_index)
        if is_done:
            self._events.send_episode_event(
                "on_episode_end", episode, env_index, prev_episode_chunks=[]
            )

    def _split_observation(self, joint_observation: Observation, env_index: int) -> dict[Any, Any]:
        task = self.loop.task
        observation = {name: values[env_index, None] for name, values in joint_observation.items()}
        return {
            agent: task.layout.views[agent].select_unbatched(observation) for agent in task.agents
        }

    def _create_infos(self, env_index: int, step: _RecordedStep) -> dict[Any, Any]:
        task, transition = self.loop.task, step.transition
        verdicts = transition.clause_satisfied[env_index].tolist()
        if transition.is_violation_skipped[env_index]:
            self._violation_verdicts.setdefault(env_index, verdicts)
        is_violated = env_index in self._violation_verdicts
        verdicts = self._violation_verdicts.get(env_index, verdicts)
        return {
            agent: {
                "satisfied": bool(transition.weighted_success[env_index]) and not is_violated,
                "clauses": dict(zip(task.spec.clauses, verdicts, strict=True)),
                "signals": {
                    name: values[env_index].copy()
                    for name, values in step.time_step.signals[agent].items()
                },
            }
            for agent in task.agents
        }
