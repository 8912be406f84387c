"""The paper's comparisons: their design, their trials, and their tables and figures."""
