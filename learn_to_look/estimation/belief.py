"""A belief is a model's posterior, frozen: all that aiming and exploring need to know."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeAlias

from learn_to_look.estimation.planar.belief import PlanarBelief
from learn_to_look.estimation.spherical.belief import SphericalBelief

Belief: TypeAlias = PlanarBelief | SphericalBelief


def belief_from(fields: Mapping[str, Any]) -> Belief:
    """The belief whose `fields()` these are, also after a trip through `np.savez`."""
    kind = PlanarBelief if str(fields["model"]) == PlanarBelief.model else SphericalBelief
    return kind.from_fields(fields)
