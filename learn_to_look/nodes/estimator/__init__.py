"""The estimator node."""

from learn_to_look.nodes.estimator.node import main
from learn_to_look.nodes.estimator.parameters import Parameters

__all__ = ["Parameters", "main"]
