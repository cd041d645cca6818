"""A belief of any model, made again from its fields."""

from collections.abc import Mapping
from typing import Any

from learn_to_look.estimation.model import Belief
from learn_to_look.estimation.planar.belief import PlanarBelief
from learn_to_look.estimation.spherical.arm.belief import ArmBelief
from learn_to_look.estimation.spherical.belief import SphericalBelief


def belief_from(fields: Mapping[str, Any]) -> Belief:
    """Also after a trip through `np.savez`."""
    if str(fields["model"]) == PlanarBelief.model:
        return PlanarBelief.from_fields(fields)
    kind = ArmBelief if str(fields["model"]) == ArmBelief.model else SphericalBelief
    return kind.from_fields(fields)
