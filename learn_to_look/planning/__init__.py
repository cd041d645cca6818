"""Choosing postures from a belief. `Learner` and the planner node use the same `Planner`."""

from typing import Any

from numpy.typing import ArrayLike

from learn_to_look.estimation.model import Belief
from learn_to_look.planning.arm.planner import ArmPlanner
from learn_to_look.planning.clearance import Clearance
from learn_to_look.planning.planar import PlanarPlanner
from learn_to_look.planning.planner import Planner
from learn_to_look.planning.spherical.planner import SphericalPlanner

_PLANNERS: dict[str, type[Planner[Any]]] = {
    "planar": PlanarPlanner,
    "spherical": SphericalPlanner,
    "arm": ArmPlanner,
}


def planner_for(
    belief: Belief, limits: ArrayLike, clearance: Clearance | None = None
) -> Planner[Belief]:
    """Returns the planner for the belief's kind of model."""
    return _PLANNERS[belief.model](belief, limits, clearance)
