"""The saccade_planner node."""

from learn_to_look.nodes.saccade_planner.node import main
from learn_to_look.nodes.saccade_planner.parameters import Parameters

__all__ = ["Parameters", "main"]
