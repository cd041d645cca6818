"""The matches of a keyframe's links, as the landmarks' factor takes them.

A depth camera's reading of a landmark is one more match: its disparity in a stereo pair.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from learn_to_look.estimation.patches import Matches
from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.estimation.spherical.graph.factors.depths import Structure
from learn_to_look.estimation.spherical.room.keyframe import MOST_LINKS, Keyframe
from learn_to_look.estimation.view import View
from learn_to_look.geometry.arrays import Array, transposed
from learn_to_look.geometry.lens import BY_SOURCE, CENTRE

DISPARITY_PX_M = 20.0  # for an inverse depth of 1: a usual depth camera's, in the picture
_NOISE_SHARE = 0.6  # of a patch's variance: the rest is how its two pictures differ in other ways


@dataclass(frozen=True, eq=False)
class Sightings:
    """The keyframe is picture b, and its partners are a. The noise is in pixels of the picture."""

    pixels_a: Array
    pixels_b: Array
    axes: Array  # (n, 2, 2): from a miss in a, to those along which the `variances` are
    variances: Array
    rows: Array  # (n, 2): in a and in b, from -1/2 at the top to 1/2
    cameras: Array  # (n, 2): of a and of b
    link: Array
    landmark: Array
    disparities: Array  # 0 but for the readings, whose `axes` are 0
    places: Array  # (landmarks, 2): across and down b's view, in radians

    @classmethod
    def of(cls, keyframe: Keyframe, head: SphericalBelief, R_a_b: Array) -> tuple[Sightings, Array]:
        """With a first guess at each landmark's d. The lens and the turns may be rough."""
        links = keyframe.links
        view = keyframe.view
        lens = keyframe.lens(head)
        matches = Matches.joined([each.matches for each in links])
        link = np.repeat(np.arange(len(links)), [len(each.matches) for each in links])
        _, first, landmark = np.unique(
            matches.pixels_b @ (1, 1e5), return_index=True, return_inverse=True
        )
        partners = np.array([each.partner.view.camera for each in links])[link]
        axes = np.zeros_like(matches.axes)
        for camera in np.unique(partners).tolist():
            its = partners == camera
            lenses = (head.of(camera).lens, lens)
            turns = transposed(R_a_b)[link[its]]
            no_parallax = np.zeros((its.sum(), 3))
            jacobian = matches[its].linearise(lenses, turns, no_parallax)[1]
            axes[its] = -view.scale * jacobian[..., BY_SOURCE][..., CENTRE]
        cameras = np.c_[partners, np.full(len(link), view.camera)]
        sightings = cls(
            matches.pixels_a,
            matches.pixels_b,
            axes,
            _NOISE_SHARE * matches.variances * view.scale**2,
            np.c_[matches.pixels_a[:, 1], matches.pixels_b[:, 1]] / head.sizes[cameras, 1] - 0.5,
            cameras,
            link,
            landmark,
            np.zeros(len(link)),
            lens.rays(matches.pixels_b[first])[:, :2],
        )
        if view.depth_m is not None and not head.is_depth_misaligned:
            sightings = sightings._with_readings(first, view)
        guesses = [np.broadcast_to(each.inverse_depths, len(each.matches)) for each in links]
        return sightings, np.concatenate(guesses)[first] - 1

    def _with_readings(self, first: Array, view: View) -> Sightings:
        """`first` has a match of each landmark."""
        readings, variances = view.patch_inverse_depths(self.pixels_b[first])
        is_read = readings > 0
        count = len(self.link)
        rows = np.r_[:count, first[is_read]]
        longer = {name: values[rows] for name, values in vars(self).items() if name != "places"}
        longer["axes"][count:] = 0
        longer["variances"][count:] = DISPARITY_PX_M**2 * variances[is_read, None]
        longer["disparities"][count:] = DISPARITY_PX_M * readings[is_read]
        return replace(self, **longer)

    @classmethod
    def joined(cls, parts: Sequence[Sightings]) -> tuple[Sightings, Structure]:
        """Those of several keyframes, and which is whose."""
        seen = cls(*map(np.concatenate, zip(*(vars(each).values() for each in parts), strict=True)))
        matches, landmarks = np.transpose([(len(each.link), len(each.places)) for each in parts])
        holders = np.arange(len(parts))
        first_landmarks = landmarks.cumsum() - landmarks
        return seen, Structure(
            MOST_LINKS * holders.repeat(matches) + seen.link,
            seen.disparities == 0,
            first_landmarks.repeat(matches) + seen.landmark,
            holders.repeat(landmarks),
            seen.places,
            matches.cumsum() - matches,
            first_landmarks,
        )
