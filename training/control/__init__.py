"""What all algorithms share: the training loop, schedules, policy selection and stopping."""
