"""Go-Explore, self-imitation and the league of past opponents."""
