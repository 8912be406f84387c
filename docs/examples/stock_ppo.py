"""RLlib's own PPO on a hyprl env, through `tune.run`: slower, and nothing of our trainer."""

from pathlib import Path

from ray import tune
from ray.rllib.algorithms.ppo import PPOConfig

import hyprl_training

config = (
    PPOConfig()
    .environment(hyprl_training.RLlibEnv, env_config={"world": "wildfire", "size": 3})
    .env_runners(num_env_runners=0, num_envs_per_env_runner=16)
    .multi_agent(policies=["ff", "med"], policy_mapping_fn=lambda agent, *_, **__: agent)
    .training(lr=3e-3, train_batch_size_per_learner=1024, minibatch_size=256, num_epochs=4)
    .rl_module(model_config={"fcnet_hiddens": [64, 64]})
)

hyprl_training.start_ray()
analysis = tune.run(
    config.algo_class,
    config=config,
    stop={"training_iteration": 3},
    storage_path=str(Path("runs").resolve()),
    verbose=0,
)
# RLlib adds up the agents' returns, and both are paid the team's.
print(f"team return {analysis.trials[0].last_result['env_runners']['episode_return_mean'] / 2:.2f}")
