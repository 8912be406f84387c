"""The rollout loop, and its uses: training rollouts, evaluation and input calibration."""
