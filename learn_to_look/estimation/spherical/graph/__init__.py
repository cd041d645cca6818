"""The one cost: named variables, the factors that tie them together, and the solver."""
