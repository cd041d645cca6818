"""Saving a learner to its calibration file, and loading it again."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, TypeVar

import numpy as np

from learn_to_look.description import HeadDescription
from learn_to_look.estimation.model import prefixed, section
from learn_to_look.estimation.planar.belief import Features
from learn_to_look.estimation.results import Gaze
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.cameras import Camera
from learn_to_look.learner.core import Core
from learn_to_look.settings import Settings, TableOne
from learn_to_look.storage import calibration

_URDF_FIELDS = ("text", "cameras", "joints", "base_link")  # what a description is made from

L = TypeVar("L", bound="Storing")


class Storing(Core):
    """The part of a `Learner` that saves and loads."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the learner to one file, atomically, and keeps the old one as `<name>.previous`.

        Raises OSError if it cannot write, and `CalibrationError` (a ValueError) rather than replace
        a file that is damaged, from a newer release, or for another frame size.
        """
        calibration.write(path, self.snapshot(), by_user=True)

    def snapshot(self) -> dict[str, Any]:
        """Returns the named values that `save` writes. Later learning does not change them."""
        stated_lenses = {index: camera.fields() for index, camera in self.assumed.items()}
        stored: dict[str, Any] = {
            "model": self.model,
            "size": self.size or (0, 0),
            "limits": self._limits,
            "first_limits": self._first_limits,
            "settings": json.dumps(asdict(self.settings)),
            "random_state": json.dumps(self._rng.bit_generator.state),
            "fixations": self.fixations,
            "stated_lenses": json.dumps(stated_lenses),
            "joint_sags": np.reshape(self._sags, (-1, self._servos)),
            "own_features": self._features is not None,
        }
        if self._mask is not None:
            stored["mask"] = self._mask
        if self.gaze:
            stored.update(prefixed("gaze", vars(self.gaze)))
        if self.description:
            urdf = {name: getattr(self.description, name) for name in _URDF_FIELDS}
            stored.update(prefixed("urdf", urdf))
        stored.update(self._model.state())
        return stored

    @classmethod
    def load(
        cls: type[L],
        path: str | os.PathLike[str],
        features: Features | None = None,
        settings: Settings | None = None,
    ) -> L:
        """Returns the learner that `save` wrote to a file.

        One that was made with `features` needs them again. `settings` replace the saved ones.
        Raises OSError if the file cannot be read, and `CalibrationError` (a ValueError) if it is
        damaged, from a newer release, or `features` is missing or unexpected.
        """
        stored = calibration.read(path)
        if stored.get("own_features", False) != (features is not None):
            raise calibration.CalibrationError(f"{path} was learned with other features")
        try:
            saved = json.loads(str(stored["settings"]))
            if settings is None:
                saved["table_one"] = TableOne(**saved["table_one"])
                settings = Settings(**saved)
            urdf = {name: value.tolist() for name, value in section("urdf", stored).items()}
            head = HeadDescription.from_urdf(**urdf, limits=stored["limits"]) if urdf else None
            learner = cls(
                model=str(stored["model"]),
                limits=stored["limits"],
                settings=settings,
                mask=stored.get("mask"),
                features=features,
                description=head,
            )
            learner._restore(stored)
        except (KeyError, IndexError, TypeError, ValueError) as error:
            raise calibration.CalibrationError(f"{path} is damaged: {error!r}") from error
        return learner

    def _restore(self, stored: Mapping[str, Array]) -> None:
        self._learns_as_arm = "is_arm" in stored
        self._rng.bit_generator.state = json.loads(str(stored["random_state"]))
        stated = json.loads(str(stored.get("stated_lenses", "{}")))
        self.assumed = {int(index): Camera.from_fields(lens) for index, lens in stated.items()}
        self._sags.extend(stored.get("joint_sags", ()))
        width, height = stored["size"].tolist()
        if width:
            self.size = (width, height)
            self.fixations = int(stored["fixations"])
            sizes = np.reshape(stored.get("frame_sizes", self.size), (-1, 2)).tolist()
            self._create_model(sizes, stored["first_limits"])
            self._model.restore(stored)
        gaze = section("gaze", stored)
        if gaze:
            gaze["registered"] = bool(gaze["registered"])
            self._model.gazes[0] = Gaze(**gaze)
