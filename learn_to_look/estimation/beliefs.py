"""A belief of either model, made again from its fields."""

from collections.abc import Mapping
from typing import Any

from learn_to_look.estimation.model import Belief
from learn_to_look.estimation.planar.belief import PlanarBelief
from learn_to_look.estimation.spherical.belief import SphericalBelief


def belief_from(fields: Mapping[str, Any]) -> Belief:
    """Also after a trip through `np.savez`."""
    kind = PlanarBelief if str(fields["model"]) == PlanarBelief.model else SphericalBelief
    return kind.from_fields(fields)
