"""A learner to and from its calibration file."""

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

_URDF = ("text", "cameras", "joints", "base_link")  # what a description is made from

L = TypeVar("L", bound="Storing")


class Storing(Core):
    """The part of a `Learner` that saves and loads."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes one file, atomically, and keeps the one before it as `<name>.previous`."""
        calibration.write(path, self.snapshot(), by_user=True)

    def snapshot(self) -> dict[str, Any]:
        """What `save` writes. Later learning does not change it."""
        head = self.description
        return {
            "model": self.model,
            "size": self.size or (0, 0),
            "limits": self._limits,
            "first_limits": self._first_limits,
            "settings": json.dumps(asdict(self.settings)),
            "random_state": json.dumps(self._rng.bit_generator.state),
            "fixations": self.fixations,
            "stated_lenses": json.dumps({k: each.fields() for k, each in self.assumed.items()}),
            "joint_sags": np.reshape(self._sags, (-1, self._servos)),
            "own_features": self._features is not None,
            **({} if self._mask is None else {"mask": self._mask}),
            **prefixed("gaze", vars(self.gaze) if self.gaze else {}),
            **prefixed("urdf", {name: getattr(head, name) for name in _URDF} if head else {}),
            **self._model.state(),
        }

    @classmethod
    def load(
        cls: type[L],
        path: str | os.PathLike[str],
        features: Features | None = None,
        settings: Settings | None = None,
    ) -> L:
        """Opens a saved learner. It needs its own `features` again; `settings` replace its own."""
        stored = calibration.read(path)
        if stored.get("own_features", False) != (features is not None):
            raise calibration.CalibrationError(f"{path} was learned with other features")
        try:
            own = json.loads(str(stored["settings"]))
            settings = settings or Settings(**{**own, "table_one": TableOne(**own["table_one"])})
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
        self.assumed = {int(index): Camera.from_fields(each) for index, each in stated.items()}
        self._sags.extend(stored.get("joint_sags", ()))
        width, height = stored["size"].tolist()
        if width:
            self.size = (width, height)
            self.fixations = int(stored["fixations"])
            self._begin(
                np.reshape(stored.get("frame_sizes", self.size), (-1, 2)).tolist(),
                stored["first_limits"],
            )
            self._model.restore(stored)
        if gaze := section("gaze", stored):
            self._model.gazes[0] = Gaze(**{**gaze, "registered": bool(gaze["registered"])})
