"""A calibration's check on its own keyframes: each is predicted by a fit that leaves it out."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from learn_to_look.description.readings import AS_WRITTEN
from learn_to_look.estimation.results import Check
from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.estimation.spherical.checking.predicting import Move
from learn_to_look.estimation.spherical.room.keyframe import Keyframe, Link
from learn_to_look.estimation.spherical.stay import Stay
from learn_to_look.geometry.arrays import unit
from learn_to_look.geometry.lens import CENTRE, RADIAL, Lens

_MOVES = 6  # that are left out in turn
_LEAST_KEYFRAMES = 5  # with one left out, fewer fit nothing
_LEAST_MATCHES = 40  # of a link whose pictures share enough to be worth a look
_NOMINAL_GAINS = 0.5, 2.0  # radians for each unit, of set-points that are meant as radians


def left_out(stay: Stay, stated: Mapping[int, Lens]) -> list[Check]:
    """Returns the checks of the head as it was stated, if enough was, and of the calibration."""
    room = stay.belief
    links = [(holder, _longest(holder)) for holder in stay.room.keyframes if holder.links]
    if len(links) < _LEAST_KEYFRAMES:
        return []
    links.sort(key=lambda pair: -_worth(*pair))
    moves = []
    refitted = []
    for holder, link in links[:_MOVES]:
        if head := stay.without(holder):
            moves.append(Move(holder, link, room))
            refitted.append(head)
    if not moves:
        return []
    claims = {}
    if as_stated := _as_stated(stay, stated):
        stated_name, stated_head = as_stated
        claims[stated_name] = [stated_head] * len(moves)
    claims["this calibration"] = refitted
    misses_px = {
        name: np.array([move.miss_px(head) for move, head in zip(moves, heads, strict=True)])
        for name, heads in claims.items()
    }
    shown = int(np.argmax([move.patches for move in moves]))
    return [
        Check(name, misses_px[name], room.focal_px, overlay=moves[shown].overlay(heads[shown]))
        for name, heads in claims.items()
    ]


def _longest(holder: Keyframe) -> Link:
    return max(holder.links, key=lambda link: _worth(holder, link))


def _worth(holder: Keyframe, link: Link) -> float:
    """Returns how good a test a link is: it grows with the turn, and falls if matches are few."""
    turn = np.linalg.norm(holder.R_world_camera - link.partner.R_world_camera)
    return float(turn * min(len(link.matches) / _LEAST_MATCHES, 1) ** 2)


def _as_stated(stay: Stay, stated: Mapping[int, Lens]) -> tuple[str, SphericalBelief] | None:
    """Returns a name for the head as it was stated, and that head, or None if too little was.

    A camera with no stated lens is given an ideal one of the learned focal length.
    """
    learned = stay.belief
    layout = learned.layout
    readings = stay.prior.readings
    if readings:
        name = "the URDF"
        mean = stay.prior.read_as(AS_WRITTEN).stated.mean
        head = replace(readings.applied_to(learned, AS_WRITTEN), mean=mean)
        head = head.with_values(layout.lens, learned.mean[layout.lens])
    elif np.array_equal(learned.motors.gains.clip(*_NOMINAL_GAINS), learned.motors.gains):
        name = "the angles as they are given"
        head = learned.with_values(layout.gears, 0)
        head = head.with_values(layout.axes, unit(learned.motors.chain.axes).ravel())
    else:
        return None
    models = list(head.lens_models)
    for camera, entries in enumerate(layout.lenses):
        if lens := stated.get(camera):
            head = head.with_values(entries, lens.parameters)
            models[camera] = lens.ros_model
        else:
            head = head.with_values(entries[CENTRE], head.of(camera).middle)
            head = head.with_values(entries[RADIAL], 0)
    name += " and the CameraInfo" if stated else " and an ideal lens"
    return name, replace(head, lens_models=tuple(models))
