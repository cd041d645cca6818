"""Choosing postures from a belief. `Learner` and the planner node call the same functions."""
