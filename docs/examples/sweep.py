"""A sweep over rewards and seeds, in which ASHA stops the trials that fall behind."""

from pathlib import Path

from ray import tune
from ray.tune.schedulers import ASHAScheduler

import hyprl_training

config = hyprl_training.make_config(
    "wildfire",
    env_options={"size": tune.grid_search([4])},
    reward=tune.grid_search(["progress", "robustness"]),
    seed=tune.grid_search([0, 1]),
)

hyprl_training.start_ray()  # or start_ray(address=...)
results = tune.Tuner(
    config.algo_class,
    param_space=config,
    tune_config=tune.TuneConfig(
        metric="satisfaction", mode="max", scheduler=ASHAScheduler(max_t=8, grace_period=4)
    ),
    run_config=tune.RunConfig(storage_path=str(Path("runs").resolve()), name="sweep", verbose=0),
).fit()

best = results.get_best_result()
print(f"{best.config['env_config']['reward']}: satisfaction {best.metrics['satisfaction']}")
print(f"a team of {', '.join(hyprl_training.load_team(best).agents)}")
