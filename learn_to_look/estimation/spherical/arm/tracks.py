"""Joining the matches of pairs into tracks: one landmark each, seen in many keyframes."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

from learn_to_look.estimation.spherical.arm.pairs import ArmKeyframe, Pair
from learn_to_look.estimation.spherical.graph.factors.tracks import Tracks
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.lens import Lens

FITTED_SHARE = 0.003  # of the width: how near a match lies once both its keyframes are fitted

_UNFITTED_SHARE = 0.04  # where only the motors place one, or a fit has gone astray
_MOST_TRACKS = 1200  # the longest; more would add time, and hardly any accuracy


def tracks_of(keyframes: Sequence[ArmKeyframe], pairs: Sequence[Pair], lens: Lens) -> Tracks:
    """Returns the tracks that agree with the keyframes' present poses."""
    counts = [len(each.features) for each in keyframes]
    firsts = dict(zip(keyframes, np.cumsum([0, *counts]), strict=False))
    edges = [np.add(_matches(pair, lens), (firsts[pair.a], firsts[pair.b])) for pair in pairs]
    ends = np.concatenate([np.zeros((0, 2), int), *edges]).T
    graph = coo_matrix((np.ones(ends.shape[1]), tuple(ends)), (sum(counts),) * 2)
    track = connected_components(graph, directed=False)[1]
    keyframe = np.repeat(np.arange(len(keyframes)), counts)

    # A track that is in one keyframe twice has joined two landmarks.
    lengths = np.bincount(track)
    distinct = np.bincount(np.unique(track * len(keyframes) + keyframe) // len(keyframes))
    lengths[distinct < lengths] = 0
    longest = np.argsort(-lengths, kind="stable")[:_MOST_TRACKS]
    chosen = np.flatnonzero(np.isin(track, longest[lengths[longest] > 1]))
    chosen = chosen[np.argsort(track[chosen], kind="stable")]
    return Tracks(
        landmark=np.unique(track[chosen], return_inverse=True)[1],
        keyframe=keyframe[chosen],
        feature=np.concatenate([np.arange(count) for count in counts])[chosen],
        pixels=np.concatenate([each.features.pixels for each in keyframes])[chosen],
        blurs=np.concatenate([each.features.blurs for each in keyframes])[chosen],
    )


def _matches(pair: Pair, lens: Lens) -> Array:
    """The witnesses that are near their place, and look-alikes of which just one is right on it."""
    rows = pair.rows[pair.is_free]
    is_clear = pair.is_clear[pair.is_free]
    poses = np.array([pair.a.T_world_camera, pair.b.T_world_camera])
    misses = pair.misses_px(rows, lens, poses) / max(lens.size)
    is_on = misses < FITTED_SHARE
    if not (pair.holds and pair.a.is_fitted and pair.b.is_fitted):
        return np.asarray(rows[is_clear & (misses < _UNFITTED_SHARE)])
    if is_on[is_clear].mean() < 1 / 2:
        return np.asarray(rows[is_clear & (misses < _UNFITTED_SHARE)])
    rows = rows[is_on]
    is_clear = is_clear[is_on]
    in_a, in_b = (np.bincount(features)[features] for features in rows.T)
    return np.asarray(rows[is_clear | ((in_a == 1) & (in_b == 1))])
