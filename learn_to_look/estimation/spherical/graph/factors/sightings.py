"""The matches of a keyframe's links, as the landmarks' factor takes them.

A depth camera's reading of a landmark is one more match: its disparity in a stereo pair.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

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
    """The n matches of one keyframe's l landmarks.

    The keyframe is picture b, and its partners are a. The noise is in pixels of the picture.
    """

    pixels_a: Array  # (n, 2)
    pixels_b: Array  # (n, 2)
    axes: Array  # (n, 2, 2): from a residual in a, to the axes along which the `variances` are
    variances: Array  # (n, 2)
    rows: Array  # (n, 2): in a and in b, from -1/2 at the top to 1/2
    cameras: Array  # (n, 2): of a and of b
    link: Array  # (n,)
    landmark: Array  # (n,)
    disparities: Array  # (n,): 0 but for a depth camera's readings, whose `axes` are 0
    places: Array  # (l, 2): across and down b's view, in radians

    @classmethod
    def of(cls, keyframe: Keyframe, head: SphericalBelief, R_a_b: Array) -> tuple[Sightings, Array]:
        """Returns a keyframe's sightings, and a first guess (l,) at each landmark's d.

        The lens and the links' rotations R_a_b (links, 3, 3) may be rough.
        """
        links = keyframe.links
        view = keyframe.view
        lens = keyframe.lens(head)
        matches = Matches.joined([link.matches for link in links])
        link_of = np.repeat(np.arange(len(links)), [len(link.matches) for link in links])
        # Matches at the same pixel of b are of the same landmark.
        pixel_keys = matches.pixels_b @ (1, 1e5)
        _, first, landmark = np.unique(pixel_keys, return_index=True, return_inverse=True)
        partners = np.array([link.partner.view.camera for link in links])[link_of]
        axes = np.zeros_like(matches.axes)
        for camera in np.unique(partners).tolist():
            chosen = partners == camera
            lenses = (head.of(camera).lens, lens)
            R_b_a = transposed(R_a_b)[link_of[chosen]]
            no_parallax = np.zeros((chosen.sum(), 3))
            _, jacobian = matches[chosen].linearise(lenses, R_b_a, no_parallax)
            # Moving a's principal point is the opposite of moving a pixel of a.
            axes[chosen] = -view.scale * jacobian[..., BY_SOURCE][..., CENTRE]
        cameras = np.c_[partners, np.full(len(link_of), view.camera)]
        rows_px = np.c_[matches.pixels_a[:, 1], matches.pixels_b[:, 1]]
        sightings = cls(
            pixels_a=matches.pixels_a,
            pixels_b=matches.pixels_b,
            axes=axes,
            variances=_NOISE_SHARE * matches.variances * view.scale**2,
            rows=rows_px / head.sizes[cameras, 1] - 0.5,
            cameras=cameras,
            link=link_of,
            landmark=landmark,
            disparities=np.zeros(len(link_of)),
            places=lens.rays(matches.pixels_b[first])[:, :2],
        )
        if view.depth_m is not None and not head.is_depth_misaligned:
            sightings = sightings._with_readings(first, view)
        guesses = [np.broadcast_to(link.inverse_depths, len(link.matches)) for link in links]
        return sightings, np.concatenate(guesses)[first] - 1

    def _with_readings(self, first: Array, view: View) -> Sightings:
        """Returns them with one more row for each landmark that the depth camera has read.

        `first` (l,) holds the index of a match of each landmark.
        """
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
        """Returns the sightings of several keyframes as one, and which rows belong together."""
        columns = {
            field.name: np.concatenate([getattr(part, field.name) for part in parts])
            for field in fields(cls)
        }
        joined = cls(**columns)
        match_counts = np.array([len(part.link) for part in parts])
        landmark_counts = np.array([len(part.places) for part in parts])
        holders = np.arange(len(parts))
        first_landmarks = landmark_counts.cumsum() - landmark_counts
        return joined, Structure(
            link=MOST_LINKS * holders.repeat(match_counts) + joined.link,
            is_patch=joined.disparities == 0,
            landmark=first_landmarks.repeat(match_counts) + joined.landmark,
            holder=holders.repeat(landmark_counts),
            places=joined.places,
            first_matches=match_counts.cumsum() - match_counts,
            first_landmarks=first_landmarks,
        )
