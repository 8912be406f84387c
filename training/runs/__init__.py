"""Run directories: their format, the training session that fills them, and their reports."""
