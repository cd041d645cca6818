"""A camera on an arm: the same belief, solver and choice, with features in place of patches."""
