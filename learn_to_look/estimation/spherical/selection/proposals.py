"""The table of proposals: what a head may be like, and what may have changed since the last stay.

A row has a name, a sentence for the user and its prior log odds. To add a term of the gears, give
it a block in `Layout`, its line in `Gears`, and a row here.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from learn_to_look.estimation.spherical.belief import SphericalBelief
from learn_to_look.estimation.spherical.graph.prior import BACKLASH_SIGMA_RAD, Prior
from learn_to_look.estimation.spherical.readings import Readings
from learn_to_look.estimation.spherical.selection import starts
from learn_to_look.estimation.spherical.selection.false_links import (
    uncertainty_of_links,
    without_false_links,
)
from learn_to_look.estimation.spherical.selection.fit import Proposal
from learn_to_look.estimation.spherical.selection.mistakes import other_reading
from learn_to_look.estimation.spherical.selection.ring import closed_ring
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.lens import ASPECT, CENTRE, FOCAL, RADIAL, TANGENTIAL, PlumbBob

CHANGE = "change"  # the group of those that report an accident, or a URDF that is wrong
LINKS = "links"  # the group of the one that reports false matches
READING = "reading"  # the group of the URDF's readings
_OFFSET = "offset"  # the group of the lens's possible places

DECENTRING = 0.001  # one sigma of a usual lens's tangential terms
RARE = -10.0  # the log odds of an accident, or of a term that earlier stays did not show
_CURVATURE_SHARE = 0.02  # of the gain: one sigma of an uneven servo's curvature
_STAND_IN_SHARE = 0.02  # of the focal length and of the gains


def table(
    prior: Prior, head: SphericalBelief, joints: Sequence[str], cameras: Sequence[str]
) -> list[Proposal]:
    """Returns all proposals for a stay. `joints` and `cameras` are names for their sentences."""
    rows = [
        *lenses(prior, head, cameras),
        *_gears(prior, head, joints),
        *_offsets(prior, head),
        *_PICTURES,
    ]
    if prior.learned or head.described:  # else nothing is known that could have changed
        rows += _changes(prior, head, joints, cameras)
    if prior.readings and not prior.learned:
        rows += _mistakes(prior.readings)
    return rows


def offset_compensation(head: SphericalBelief) -> list[tuple[slice | Array, Array | float]]:
    """Returns the entries that make up for a missing offset, with the sigmas by which they do."""
    axes = head.layout.axes
    return [
        (head.layout.lenses[:, FOCAL], _STAND_IN_SHARE),
        (axes, _STAND_IN_SHARE * np.abs(head.mean[axes])),
    ]


# fmt: off
def lenses(prior: Prior, head: SphericalBelief, cameras: Sequence[str]) -> Iterator[Proposal]:
    """Yields the proposals about each camera's lens."""
    for index, (camera, lens) in enumerate(zip(cameras, head.layout.lenses, strict=True)):
        yield Proposal(f"oblong pixels {index}", f"the pixels of {camera} are oblong", -8,
                       frees=[(lens[ASPECT, None], 0.2)])
        yield Proposal(f"lens model {index}", f"{camera} has the other kind of lens", -3,
                       start=partial(starts.other_lens, camera=index))
        if prior.states_lens(lens) and not prior.learned:
            yield Proposal(f"stated lens {index}", f"the lens of {camera} is as stated", -3,
                           narrows=[(lens[FOCAL, None], np.array([0.007])),
                                    (lens[CENTRE], 0.005 * head.sizes[index]),
                                    (lens[RADIAL], np.array([0.02, 0.02]))])
        if head.lens_models[index] == PlumbBob.ros_model and head.model != "arm":
            yield Proposal(f"decentred lens {index}", f"the lens of {camera} is decentred", -4,
                           frees=[(lens[TANGENTIAL], DECENTRING)])


def _gears(prior: Prior, head: SphericalBelief, joints: Sequence[str]) -> Iterator[Proposal]:
    """Yields the proposals about the gears. Most are less likely after the first stay."""
    layout = head.layout
    gains = prior.gains(head)
    is_first = not prior.learned
    if is_first:
        yield Proposal("unlike backlashes", "the servos' backlashes differ", -1,
                       frees=[(layout.half_backlash, BACKLASH_SIGMA_RAD / gains)])
    if not head.described:
        yield Proposal("mixed servos", "each servo turns both joints", -6,
                       frees=[(layout.couplings, 1.0)])
    for servo, (joint, gain) in enumerate(zip(joints, gains, strict=True)):
        yield Proposal(f"creep {servo}", f"{joint} loses steps", -4 if is_first else RARE,
                       frees=[(_entry(layout.creep, servo), 0.01)])
        if is_first:
            backlash = _entry(layout.half_backlash, servo)
            yield Proposal(f"wide backlash {servo}", f"{joint} has much backlash", -1,
                           moves=[(backlash, starts.WIDE_BACKLASH_RAD / gain)],
                           frees=[(backlash, BACKLASH_SIGMA_RAD / gain)],
                           start=partial(starts.wide_backlash, servo=servo))
        yield Proposal(f"lean {servo}", f"gravity picks the side of the backlash of {joint}", -6,
                       frees=[(_entry(layout.lean, servo), np.radians(1) / gain)],
                       start=partial(starts.balance, servo=servo))
        if not np.broadcast_to(prior.endless, len(joints))[servo]:  # s^2 would have no bound
            yield Proposal(f"curvature {servo}", f"{joint} turns unevenly",
                           -1.5 if is_first else -6,
                           frees=[(_entry(layout.curvature, servo), _CURVATURE_SHARE * gain)],
                           is_always_so=is_first)


def _offsets(prior: Prior, head: SphericalBelief) -> Iterator[Proposal]:
    """Yields the proposals about the lens's offset from the axes."""
    layout = head.layout
    forward = np.r_[layout.forward_offset]
    is_first = not prior.learned
    compensating = [] if is_first else offset_compensation(head)
    if prior.is_metric:
        yield Proposal("wrong offset", "the lens is not where it was said to be", RARE,
                       frees=[(layout.mount_shifts, 0.05)], group="" if is_first else CHANGE)
    elif head.metric:
        yield Proposal("offset in metres", "the lens is off the axes", 0, is_always_so=True,
                       frees=[(layout.offset, 0.06), (layout.gaps, 0.03), *compensating])
    elif not (prior.learned and prior.learned.mean[layout.offset].any()):
        yield Proposal("lens ahead", "the lens is ahead of the axes", -4 if is_first else RARE,
                       moves=[(forward, starts.AHEAD_M)], frees=compensating,
                       group=_OFFSET, start=starts.with_parallax, is_always_so=is_first)
        yield Proposal("lens off the axes", "the lens is off the axes", 0 if is_first else RARE,
                       moves=[(forward, starts.AHEAD_M / 2)], group=_OFFSET,
                       frees=[(layout.offset, np.array([0.04, 0.04, 0.02])), (layout.gaps, 0.015),
                              *compensating])
        yield Proposal("lens not behind", "the lens is not behind the axes", 0,
                       start=starts.lens_in_front)


_PICTURES = (
    Proposal("false links", "some pictures were matched falsely", 0, group=LINKS,
             start=without_false_links, uncertainty=uncertainty_of_links),
    Proposal("base settled", "the base moved between the first pictures", -4,
             start=starts.base_settled),
    Proposal("ring", "a joint has come full circle", 0,
             start=closed_ring, is_fleeting=True),
    Proposal("restless base", "the base moves between the pictures: keep the robot still", -4,
             start=starts.if_suspect, group=CHANGE, moves_base=True,
             frees_noise=True),  # its turns count as the motors' noise
)


def _changes(
    prior: Prior, head: SphericalBelief, joints: Sequence[str], cameras: Sequence[str]
) -> Iterator[Proposal]:
    """Yields what may have changed since the head was learned, or since its URDF was written."""
    layout = head.layout
    gains = prior.gains(head)
    change = partial(Proposal, log_odds=RARE + prior.suspicion, group=CHANGE)
    endless = np.broadcast_to(prior.endless, len(joints))
    backlash = layout.half_backlash, 2 * BACKLASH_SIGMA_RAD / gains
    if prior.learned:
        yield change("new backlash", "the backlash has changed", frees=[backlash])
    for servo, joint in enumerate(joints):
        if servo != layout.servos[head.motors.carrier]:  # that looks like a turn of the base
            sigma = np.radians(10 if prior.learned else 35) / gains[servo]
            yield change(f"zero {servo}", f"the horn of {joint} has slipped",
                         frees=[(_entry(layout.zero, servo), sigma)])
    for index, (camera, lens) in enumerate(zip(cameras, layout.lenses, strict=True)):
        turn = _entry(layout.mount_turns, index, 3)
        shift = _entry(layout.mount_shifts, index, 3)
        yield change(f"zoom {index}", f"the zoom or the focus of {camera} has changed",
                     frees=[(lens[FOCAL, None], 0.1), (lens[CENTRE], 0.002 * head.sizes[index]),
                            (lens[RADIAL], 0.01)])
        yield change(f"knock {index}", f"{camera} has been knocked",
                     frees=[(turn, np.radians(5)), (shift, 0.002)])
        yield change(f"remount {index}", f"{camera} has been mounted another way",
                     frees=[(turn, np.pi / 2), (shift, 0.02)],
                     start=partial(starts.remounted, camera=index))
    stated_sigmas = np.sqrt(np.diag(prior.stated.covariance))
    yield change("everything", "the head is not the one that was learned", log_odds=1.5 * RARE,
                 frees=[(layout.lens, stated_sigmas[layout.lens]),
                        (layout.axes, np.repeat(gains[list(layout.servos)], 3)), backlash,
                        (layout.order, 2 * stated_sigmas[layout.order]),  # from 0 or 1 to the other
                        (layout.curvature, _CURVATURE_SHARE * gains * ~endless),
                        (_entry(layout.placement, 0, 3), 0.2)],
                 start=starts.if_erratic, frees_noise=True)


def _mistakes(readings: Readings) -> Iterator[Proposal]:
    """Yields a proposal for each reading of the URDF.

    Their log odds come with their starts, since each takes the place of another reading.
    """
    for name in readings:
        yield Proposal(name, readings[name].sentence, 0, group=READING,
                       start=partial(other_reading, name=name))
# fmt: on


def _entry(block: slice, index: int, size: int = 1) -> slice:
    """Returns one servo's or camera's part of a block."""
    return slice(block.start + size * index, block.start + size * (index + 1))
