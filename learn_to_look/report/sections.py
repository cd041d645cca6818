"""The parts of the report, in the order in which they are read."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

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


def opening(verdict: Verdict) -> Markup:
    figures = (tag("div", tag("dt", k), tag("dd", v)) for k, v in verdict.figures.items())
    return tag(
        "section",
        tag("h1", verdict.headline),
        tag("dl", *figures, kind="figures"),
        *(tag("p", sentence) for sentence in verdict.advice),
        kind=f"verdict {verdict.tone}",
    )


def check(checks: Sequence[Check]) -> Markup:
    note = (
        f"How far off {len(checks[0].misses_px)} of its moves are predicted from the joints alone."
        " The calibration was fitted anew for each, without the picture that the move ended in."
        " Below, the picture from before one move (cyan) lies over that from after it (red), where"
        " it was predicted to be. Where they agree, all is grey."
    )
    figures = []
    for when, each in zip(("Before", "After")[-len(checks) :], checks, strict=True):
        assert each.overlay is not None
        misses = f"{each.miss_px:.1f} px, or {each.miss_deg:.2f}°"
        caption = tag("figcaption", tag("b", f"{when}: {misses}"), f" by {each.name}")
        figures.append(tag("figure", caption, charts.overlay(each.overlay, f"{when}: one move")))
    return section("The check", note, columns(*figures))


def quantities(run: Run) -> Markup:
    learner = run.learner
    joints = joint_names(run)
    head = learner.description
    own, further = (head.joints, head.cameras[1:]) if head else (("servo 0", "servo 1"), ())
    # A table for each lens, and one for each two joints.
    groups: dict[tuple[int, int], list[tuple[str, ...]]] = {}
    for quantity in learner.summary():
        if _is_held(quantity):
            continue
        row = _row(quantity)
        owner, _, what = quantity.name.rpartition(" ")
        first, _, rest = quantity.name.partition(" ")
        place = 0, 0
        if owner in own:
            row = (f"{joints[own.index(owner)]}: {what}", *row[1:])
            place = (1, own.index(owner) // 2)
        elif first in further:
            row = (f"{first}: {rest}", *row[1:])
            place = (0, 1 + further.index(first))
        elif quantity.name == "carrying servo" and not math.isnan(quantity.value):
            row = "Carrying joint", joints[quantity.value > 0.5], "", ""
        groups.setdefault(place, []).append(row)
    for (is_of_joints, _), rows in groups.items():
        if is_of_joints:
            rows.sort(key=lambda row: joints.index(row[0].rpartition(":")[0]))
    note = "Each with one standard deviation. Terms that the pictures did not ask for are left out."
    tables = (table(groups[place], "quantities") for place in sorted(groups))
    return section("The lens and the joints", note, columns(*tables))


def corrections(learner: Learner) -> Markup:
    note = (
        "How far each origin is from where the URDF has it, with one standard deviation. All but"
        " the gains, for which a URDF has no place, are applied in calibrated.urdf. What is not"
        " listed stays as it was, since no picture or known point speaks against it."
    )
    groups: dict[str, list[tuple[str, ...]]] = {}
    for quantity in learner.origin_corrections():
        if math.isnan(quantity.sigma):
            continue
        groups.setdefault(quantity.name.split()[0], []).append((quantity.name, *_row(quantity)[1:]))
    tables = (table(rows, "quantities") for rows in groups.values())
    return section("Corrections of the URDF", note, columns(*tables))


def mosaic(learner: Learner, panorama: Panorama) -> Markup:
    note = "What the head has seen. A good calibration leaves no steps where the pictures meet."
    if regard := learner.field_of_regard():
        note += (
            " One picture takes in {:.0f}° by {:.0f}°. The field of regard is {:.0f}° by {:.0f}°,"
            " {:.1f} times as large."
        ).format(*regard.view_deg, *regard.regard_deg, regard.ratio)
    return section("The mosaic", note, charts.mosaic(panorama, "The mosaic"))


def maps(run: Run, panorama: Panorama) -> Markup:
    postures, miss_rad = run.learner.miss_map(_MAP_POSTURES)
    floor_deg = np.degrees(run.learner.progress().floor_rad)
    return section(
        "Where to trust it",
        "The expected miss is that of one move to each posture; the palest cells are at the noise"
        " floor. Places that keep changing count for less when a picture is placed.",
        charts.miss_map(postures, np.degrees(miss_rad), floor_deg, joint_names(run)),
        charts.motion_map(panorama),
    )


def pursuit(times_s: Array, target_deg: Array, gaze_deg: Array, miss_deg: Array) -> Markup:
    """The bearings are azimuths, and all of it is a simulator's truth."""
    bearings = {"target": target_deg, "gaze": gaze_deg}
    return section(
        "Following a target",
        "A detector told the head where in each frame a moving target was. The miss is the angle"
        " between the target and the middle of the picture.",
        columns(
            charts.time_course("Azimuth", "degrees", times_s, bearings),
            charts.time_course("Miss", "degrees", times_s, {"miss": miss_deg}),
        ),
    )


def learning(run: Run) -> Markup:
    return section(
        "How it learned",
        "The paper's figure 5. When all goes well the parameters of motion α settle, moves land"
        " nearer to where they were meant to, and g of the intended τ rises to that of τ*.",
        columns(*learning_charts(run)),
    )


def learning_charts(run: Run) -> list[Markup]:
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
        rows = [tuple(n for n in names if n.startswith(f"axis{i}_")) for i in range(len(joints))]
    drawn = [
        charts.curves(title, unit, {name: alpha[name] for name in row})
        for title, row in zip(titles, rows, strict=True)
    ]
    # Of a frame that was not placed by its content there is no τ*, nor of the first.
    fixations = [step.fixation for step in steps]
    gap = np.array([0.0 if i and f.gaze.registered else np.nan for i, f in enumerate(fixations)])
    apart = [apart_px(fixation, run.learner) for fixation in fixations]
    g = {
        "inferred τ*": gap + [f.inferred.g for f in fixations],
        "intended τ": gap + [f.intended.g for f in fixations],
    }
    distance = {"distance": gap + np.maximum(apart, 0.01)}
    return [
        *drawn,
        charts.curves("From the intended τ to the inferred τ*", "pixels", distance, "log"),
        charts.curves("g(τ)", "log likelihood", g),
    ]


def growth(run: Run, panorama: Panorama) -> Markup:
    return section("How the mosaic grew", "The paper's figure 6.", growth_pictures(run, panorama))


def growth_pictures(run: Run, panorama: Panorama) -> Markup:
    figures = []
    for count, stage in {**run.history.mosaics, len(run.history.steps): panorama}.items():
        caption = f"After {count} fixation{'s' if count > 1 else ''}"
        picture = charts.mosaic(stage, caption, frame=panorama)
        figures.append(tag("figure", picture, tag("figcaption", caption)))
    return tag("div", *figures, kind="gallery")


def notes(sentences: Iterable[str]) -> Markup:
    return tag("section", tag("h2", "What was read"), tag("ul", *(tag("li", s) for s in sentences)))


def unused(pictures: Iterable[tuple[str, str]]) -> Markup:
    rows = list(pictures)
    note = "Nothing was learned from these."
    if len(rows) > _MOST_LISTED:
        note += f" Here are the first {_MOST_LISTED} of {len(rows)}."
    return section("Pictures not used", note, table(rows[:_MOST_LISTED], "names"))


def apart_px(fixation: Fixation, learner: Learner) -> float:
    """From the intended τ to the inferred one, in pixels of the frame."""
    intended = fixation.intended
    inferred = fixation.inferred
    if learner.model == "planar":
        return float(np.linalg.norm(intended.shift_px - inferred.shift_px))
    # After a long move the old middle is far outside the picture, where shifts have no scale.
    gazes = exp(np.array([intended.rotation, inferred.rotation]))[..., 2]
    return float(np.linalg.norm(gazes[0] - gazes[1]) * learner.belief.focal_px)


def _is_held(quantity: Quantity) -> bool:
    """A term may be held at zero and still be in doubt. A misfit is measured, with no sigma."""
    has_no_sigma = math.isnan(quantity.sigma) and not math.isnan(quantity.value)
    return (has_no_sigma or quantity.value == 0) and not quantity.name.endswith("misfit")


def _row(quantity: Quantity) -> tuple[str, ...]:
    """The value is given to the first digit of its uncertainty."""
    name = quantity.name if "_" in quantity.name else quantity.name.capitalize()
    if math.isnan(quantity.value):
        return name, "unknown", "", ""
    if not 0 < quantity.sigma < math.inf:
        return name, _minus(f"{quantity.value:.2g}"), "", quantity.unit
    decimals = min(max(-math.floor(math.log10(quantity.sigma)), 0), 6)
    value = round(quantity.value, decimals) + 0.0  # no negative zero
    return name, _minus(f"{value:.{decimals}f}"), f"± {quantity.sigma:.{decimals}f}", quantity.unit


def _minus(number: str) -> str:
    return number.replace("-", "\N{MINUS SIGN}")
