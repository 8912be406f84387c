"""What a learner maximizes, and the criterion by which the best policy is selected."""
