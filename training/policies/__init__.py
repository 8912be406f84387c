"""Policies, their networks and action distributions, their storage, and the controller."""
