"""From a syntax tree to automata, a circuit, and the kernel that runs it."""

from .jit import jit_compile

__all__ = ["jit_compile"]
