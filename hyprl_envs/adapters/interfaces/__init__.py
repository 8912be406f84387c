"""Adapts each supported env API to that of a PettingZoo parallel env."""
