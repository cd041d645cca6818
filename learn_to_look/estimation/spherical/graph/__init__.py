"""The factor graph: its variables, the factors that tie them together, and the solver."""
