from hyprl_training import make_config


def create_small_config(world="wildfire", algo="ppo", **options):
    """Return a config whose iterations take a few hundredths of a second."""
    config = make_config(world, algo, options)
    config.env_runners(num_envs_per_env_runner=8)
    return config.training(train_batch_size_per_learner=128, rounds_per_iteration=1)
