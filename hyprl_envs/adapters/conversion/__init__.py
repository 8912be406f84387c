"""Converts an env's raw observations and signals to arrays."""
