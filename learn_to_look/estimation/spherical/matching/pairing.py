"""Linking one picture to one other, with no room around them."""

from __future__ import annotations

import numpy as np

from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.estimation.spherical.matching.prediction import Prediction
from learn_to_look.estimation.spherical.matching.registrar import Registrar
from learn_to_look.estimation.spherical.room.keyframe import Keyframe, Link
from learn_to_look.estimation.spherical.room.map import RoomMap
from learn_to_look.geometry.arrays import Array


def pair(
    keyframe: Keyframe, partner: Keyframe, belief: SphericalBelief, least_sharpness: float
) -> Array | None:
    """Links the keyframe to the partner. Returns R_partner_keyframe, or None if no match holds."""
    room = RoomMap(1)
    at_rest = np.zeros_like(keyframe.trail[-1])
    room.redraw([partner], belief)
    prediction = Prediction(belief, [partner], room.mosaic, keyframe.view, keyframe.trail, at_rest)
    found = Registrar(prediction, least_sharpness, on_trial=False).register()
    if not found.alignments:
        return None
    keyframe.links = [Link(partner, found.links[0].matches)]
    return partner.R_world_camera.T @ found.R_world_camera
