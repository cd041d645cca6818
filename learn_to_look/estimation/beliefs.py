"""Rebuilding a belief of any model from its fields."""

from collections.abc import Mapping
from typing import Any

from learn_to_look.estimation.model import Belief
from learn_to_look.estimation.planar.belief import PlanarBelief
from learn_to_look.estimation.spherical.arm.belief import ArmBelief
from learn_to_look.estimation.spherical.belief import SphericalBelief


def belief_from(fields: Mapping[str, Any]) -> Belief:
    """Returns the belief whose `fields()` these are. They may have been through `np.savez`."""
    model = str(fields["model"])
    if model == PlanarBelief.model:
        return PlanarBelief.from_fields(fields)
    if model == ArmBelief.model:
        return ArmBelief.from_fields(fields)
    return SphericalBelief.from_fields(fields)
