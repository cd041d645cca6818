"""The readings of one URDF, each with the origins that give the model's parameters under it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from learn_to_look.description import HeadDescription
from learn_to_look.description.readings import AS_WRITTEN, DEGREES, Reading, readings_of
from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.estimation.spherical.origins import Origins
from learn_to_look.geometry.arrays import Array

_MANY_TURNS = 20.0  # radians of travel: no head has them, and most have as many degrees


class Readings:
    """The readings of a URDF by name: as it is written, and under each usual mistake."""

    def __init__(self, description: HeadDescription) -> None:
        self._readings = {reading.name: reading for reading in readings_of(description)}
        self._origins: dict[str, Origins] = {}

    def __iter__(self) -> Iterator[str]:
        return iter(self._readings)

    def __getitem__(self, name: str) -> Reading:
        return self._readings[name]

    def first(self, span: Array) -> str:
        """Returns the reading to start with, given the servos' travel. Pictures may overrule it."""
        return DEGREES if span.max() > _MANY_TURNS else AS_WRITTEN

    def origins(self, name: str) -> Origins:
        if name not in self._origins:
            self._origins[name] = Origins(self[name].head)
        return self._origins[name]

    def applied_to(self, belief: SphericalBelief, name: str) -> SphericalBelief:
        """Returns the belief under a reading. Only its fields that are not parameters change.

        A pose cannot express a mirror image, so a mirrored reading keeps the poses as written.
        """
        reading = self[name]
        return replace(
            belief,
            reading=name,
            fits_urdf=reading.can_export,
            servos=reading.head.servos,
            nominal_poses=self.origins(AS_WRITTEN if reading.is_mirrored else name).nominal_poses,
        )
