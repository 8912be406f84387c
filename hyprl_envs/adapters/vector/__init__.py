"""Vectorizes an env that holds one episode, in this process and in worker processes."""
