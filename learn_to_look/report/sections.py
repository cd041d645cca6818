"""The parts of the report, in the order in which they are read."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from learn_to_look.estimation.results import Check, Fixation, Panorama, Quantity
from learn_to_look.geometry.arrays import Array
from learn_to_look.geometry.rotations import exp
from learn_to_look.learner import Learner
from learn_to_look.offline.history import Run
from learn_to_look.report import charts
from learn_to_look.report.markup import Markup, columns, section, table, tag
from learn_to_look.report.verdict import Verdict, joint_names

_MOST_LISTED = 200  # pictures that were not used: a few screens
_MAP_POSTURES = 7  # each way: few enough to print each miss
_LEAST_DISTANCE_PX = 0.01  # on a logarithmic axis, which cannot show 0
_MOST_DECIMALS = 6

_Row = tuple[str, str, str, str]  # label, value, sigma and unit


def opening(verdict: Verdict) -> Markup:
    """Returns the section that states the verdict."""
    figures = (
        tag("div", tag("dt", label), tag("dd", value)) for label, value in verdict.figures.items()
    )
    return tag(
        "section",
        tag("h1", verdict.headline),
        tag("dl", *figures, kind="figures"),
        *(tag("p", sentence) for sentence in verdict.advice),
        kind=f"verdict {verdict.tone}",
    )


def check(checks: Sequence[Check]) -> Markup:
    """Returns the section on the cross-check: of the calibration, and before it of any URDF."""
    note = (
        f"How far off {len(checks[0].misses_px)} of its moves are predicted from the joints alone."
        " The calibration was fitted anew for each, without the picture that the move ended in."
        " Below, the picture from before one move (cyan) lies over that from after it (red), where"
        " it was predicted to be. Where they agree, all is grey."
    )
    figures = []
    labels = ["After"] if len(checks) == 1 else ["Before", "After"]
    for when, result in zip(labels, checks, strict=True):
        assert result.overlay is not None
        misses = f"{result.miss_px:.1f} px, or {result.miss_deg:.2f}°"
        caption = tag("figcaption", tag("b", f"{when}: {misses}"), f" by {result.name}")
        figures.append(tag("figure", caption, charts.overlay(result.overlay, f"{when}: one move")))
    return section("The check", note, columns(*figures))


def quantities(run: Run) -> Markup:
    """Returns the section with a table for each lens, and one for each two joints."""
    labels = joint_names(run)
    head = run.learner.description
    joints = head.joints if head else ("servo 0", "servo 1")  # as the summary names them
    other_cameras = head.cameras[1:] if head else ()
    lens_tables: defaultdict[int, list[_Row]] = defaultdict(list)
    joint_tables: defaultdict[int, list[_Row]] = defaultdict(list)
    for quantity in run.learner.summary():
        if _is_held(quantity):
            continue
        joint, _, joint_term = quantity.name.rpartition(" ")
        camera, _, lens_term = quantity.name.partition(" ")
        if joint in joints:
            index = joints.index(joint)
            joint_tables[index // 2].append(_row(f"{labels[index]}: {joint_term}", quantity))
        elif camera in other_cameras:
            index = 1 + other_cameras.index(camera)
            lens_tables[index].append(_row(f"{camera}: {lens_term}", quantity))
        elif quantity.name == "carrying servo" and not math.isnan(quantity.value):
            carrier = labels[1] if quantity.value > 0.5 else labels[0]
            lens_tables[0].append(("Joint that carries the other", carrier, "", ""))
        else:
            label = quantity.name if "_" in quantity.name else quantity.name.capitalize()
            lens_tables[0].append(_row(label, quantity))
    for rows in joint_tables.values():
        rows.sort(key=lambda row: labels.index(row[0].rpartition(":")[0]))

    groups = [lens_tables[index] for index in sorted(lens_tables)]
    groups += [joint_tables[index] for index in sorted(joint_tables)]
    note = "Each with one standard deviation. Terms that the pictures did not ask for are left out."
    tables = (table(rows, "quantities") for rows in groups)
    return section("The lens and the joints", note, columns(*tables))


def corrections(learner: Learner) -> Markup:
    """Returns the section on how far the URDF's origins were corrected."""
    note = (
        "How far each origin is from where the URDF has it, with one standard deviation. All but"
        " the gains, for which a URDF has no place, are applied in calibrated.urdf. What is not"
        " listed stays as it was, since no picture or known point speaks against it."
    )
    groups: defaultdict[str, list[_Row]] = defaultdict(list)
    for quantity in learner.origin_corrections():
        if not math.isnan(quantity.sigma):
            owner = quantity.name.split()[0]
            groups[owner].append(_row(quantity.name, quantity))
    tables = (table(rows, "quantities") for rows in groups.values())
    return section("Corrections of the URDF", note, columns(*tables))


def mosaic(learner: Learner, panorama: Panorama) -> Markup:
    note = "What the head has seen. A good calibration leaves no steps where the pictures meet."
    if regard := learner.field_of_regard():
        view_width, view_height = regard.view_deg
        width, height = regard.regard_deg
        note += (
            f" One picture takes in {view_width:.0f}° by {view_height:.0f}°. The field of regard is"
            f" {width:.0f}° by {height:.0f}°, {regard.ratio:.1f} times as large."
        )
    return section("The mosaic", note, charts.mosaic(panorama, "The mosaic"))


def maps(run: Run, panorama: Panorama) -> Markup:
    """Returns the section with the maps of the expected miss and of the world's motion."""
    postures, miss_rad = run.learner.miss_map(_MAP_POSTURES)
    floor_deg = np.degrees(run.learner.progress().floor_rad)
    return section(
        "Where to trust it",
        "The expected miss is that of one move to each posture; the palest cells are at the noise"
        " floor. Places that keep changing count for less when a picture is placed. Outlines of"
        " near things seem to change too, if the lens is off the axes.",
        charts.miss_map(postures, np.degrees(miss_rad), floor_deg, joint_names(run)),
        charts.motion_map(panorama),
    )


def pursuit(times_s: Array, target_deg: Array, gaze_deg: Array, miss_deg: Array) -> Markup:
    """Returns the section on following a target, from azimuths that are a simulator's truth."""
    bearings = {"target": target_deg, "gaze": gaze_deg}
    return section(
        "Following a target",
        "A detector gave the head a moving target in each frame. The miss is the angle"
        " between the target and the middle of the picture.",
        columns(
            charts.time_course("Azimuth", "degrees", times_s, bearings),
            charts.time_course("Miss", "degrees", times_s, {"miss": miss_deg}),
        ),
    )


def learning(run: Run) -> Markup:
    return section(
        "How it learned",
        "As in figure 5 of Butko and Movellan's “Learning to Look”. α says how the motors turn the"
        " camera. τ is the turn that a move should make, and τ* the one that its picture shows. g"
        " is how well a turn fits that picture. When all goes well α settles, and τ comes to be"
        " near τ* and to fit as well.",
        columns(*learning_charts(run)),
    )


def learning_charts(run: Run) -> list[Markup]:
    """Returns the charts of the paper's figure 5."""
    return [*_alpha_charts(run), *_tau_charts(run)]


def _alpha_charts(run: Run) -> list[Markup]:
    """Plots the parameters of motion, with a chart for each direction or joint."""
    steps = run.history.steps
    names = run.learner.belief.names
    alpha = dict(zip(names, np.transpose([step.alpha for step in steps]), strict=True))
    if run.learner.model == "planar":
        titles: Sequence[str] = ("α, horizontal", "α, vertical")
        unit = "pixels per unit of set-point"
        rows = [names[: len(names) // 2], names[len(names) // 2 :]]
    else:
        head = run.learner.description
        unit = "radians per unit"
        joints = head.turning if head else joint_names(run)
        titles = [f"α, the axis of {joint}" for joint in joints]
        rows = [
            tuple(name for name in names if name.startswith(f"axis{index}_"))
            for index in range(len(joints))
        ]
    return [
        charts.curves(title, unit, {name: alpha[name] for name in row})
        for title, row in zip(titles, rows, strict=True)
    ]


def _tau_charts(run: Run) -> list[Markup]:
    """Plots the distance from the intended τ to the inferred τ*, and the likelihood of both."""
    fixations = [step.fixation for step in run.history.steps]
    # There is no τ* of the first frame, nor of one that was not placed by its content.
    has_tau = np.array([fixation.gaze.registered for fixation in fixations])
    has_tau[0] = False

    def with_gaps(values: ArrayLike) -> Array:
        return np.where(has_tau, values, np.nan)

    apart = [apart_px(fixation, run.learner) for fixation in fixations]
    distance = {"distance": with_gaps(np.maximum(apart, _LEAST_DISTANCE_PX))}
    g = {
        "inferred τ*": with_gaps([fixation.inferred.g for fixation in fixations]),
        "intended τ": with_gaps([fixation.intended.g for fixation in fixations]),
    }
    return [
        charts.curves("From the intended τ to the inferred τ*", "pixels", distance, "log"),
        charts.curves("g(τ)", "log likelihood", g),
    ]


def growth(run: Run, panorama: Panorama) -> Markup:
    return section(
        "How the mosaic grew", "As in that paper's figure 6.", growth_pictures(run, panorama)
    )


def growth_pictures(run: Run, panorama: Panorama) -> Markup:
    """Returns a gallery of the mosaic at the history's milestones and at the end."""
    figures = []
    stages = {**run.history.mosaics, len(run.history.steps): panorama}
    for count, stage in stages.items():
        noun = "fixations" if count > 1 else "fixation"
        caption = f"After {count} {noun}"
        picture = charts.mosaic(stage, caption, frame=panorama)
        figures.append(tag("figure", picture, tag("figcaption", caption)))
    return tag("div", *figures, kind="gallery")


def notes(sentences: Iterable[str]) -> Markup:
    items = (tag("li", sentence) for sentence in sentences)
    return tag("section", tag("h2", "What was read"), tag("ul", *items))


def unused(pictures: Iterable[tuple[str, str]]) -> Markup:
    """Returns the section that lists pictures by name, each with the reason it was not used."""
    rows = list(pictures)
    note = "Nothing was learned from these."
    if len(rows) > _MOST_LISTED:
        note += f" Here are the first {_MOST_LISTED} of {len(rows)}."
    return section("Pictures not used", note, table(rows[:_MOST_LISTED], "names"))


def apart_px(fixation: Fixation, learner: Learner) -> float:
    """Returns the distance from the intended τ to the inferred one, in pixels of the frame."""
    intended = fixation.intended
    inferred = fixation.inferred
    if learner.model == "planar":
        return float(np.linalg.norm(intended.shift_px - inferred.shift_px))
    # After a long move the old middle is far outside the picture, where shifts have no scale.
    gazes = exp(np.array([intended.rotation, inferred.rotation]))[..., 2]
    return float(np.linalg.norm(gazes[0] - gazes[1]) * learner.belief.focal_px)


def _is_held(quantity: Quantity) -> bool:
    """Returns whether a term was held fixed, so that the tables leave it out.

    A term that is held at zero may still have an uncertainty. A misfit has no sigma, but is
    measured.
    """
    has_no_sigma = math.isnan(quantity.sigma) and not math.isnan(quantity.value)
    return (has_no_sigma or quantity.value == 0) and not quantity.name.endswith("misfit")


def _row(label: str, quantity: Quantity) -> _Row:
    """Returns a table's row, with the value rounded to the first digit of its uncertainty."""
    if math.isnan(quantity.value):
        return label, "unknown", "", ""
    if not 0 < quantity.sigma < math.inf:
        return label, _minus(f"{quantity.value:.2g}"), "", quantity.unit
    decimals = min(max(-math.floor(math.log10(quantity.sigma)), 0), _MOST_DECIMALS)
    value = round(quantity.value, decimals) + 0.0  # no negative zero
    return label, _minus(f"{value:.{decimals}f}"), f"± {quantity.sigma:.{decimals}f}", quantity.unit


def _minus(number: str) -> str:
    return number.replace("-", "\N{MINUS SIGN}")
