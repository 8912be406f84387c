"""Experience as typed arrays, episode statistics and random streams."""
