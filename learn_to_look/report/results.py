"""Writes a run's files."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np

from learn_to_look.description.flange import is_bare_flange
from learn_to_look.description.head import MOST_CAMERAS
from learn_to_look.estimation.results import Panorama
from learn_to_look.learner import Learner
from learn_to_look.offline.history import Run
from learn_to_look.report import sections, spatial
from learn_to_look.report.markup import Markup, columns, document, section, table, tag
from learn_to_look.report.verdict import judge
from learn_to_look.storage import files, hand_eye
from learn_to_look.storage.camera_info import numbered, retire_camera_info, write_camera_infos
from learn_to_look.storage.urdf import retire_urdf, write_urdf

_FAILED = "failed.html"


def write_results(
    folder: Path | str,
    run: Run,
    source: str,
    misses_deg: Sequence[float] = (),
    more: Sequence[Markup] = (),
) -> Path:
    """Writes calibration.npz, camera_info.yaml, mosaic.png and report.html, and returns the last.

    With a URDF, there is calibrated.urdf too. An arm has hand_eye.yaml in place of the mosaic.
    `source` says where the pictures came from, and `misses_deg` are looks measured against a
    simulator's truth. `more` sections follow the verdict. A run that learned nothing leaves an
    earlier result whole, and then calls its report failed.html.
    """
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    parts = [sections.opening(judge(run, misses_deg)), *more]
    name = "report.html"
    if run.has_result or run.learner.mistake:
        checks = run.learner.cross_check()
        if checks:
            parts.append(sections.check(checks))
    if run.has_result and run.learner.is_arm:
        parts += _arm_sections(run)
        _write_files(folder, run, None)
    elif run.has_result:
        panorama = run.learner.panorama()
        parts += _head_sections(run, panorama)
        _write_files(folder, run, panorama)
    elif (folder / "calibration.npz").exists() or (folder / hand_eye.YAML).exists():
        name = _FAILED
    if run.notes:
        parts.append(sections.notes(run.notes))
    if run.unused:
        parts.append(sections.unused(run.unused))
    return _write_report(folder / name, source, parts)


def _head_sections(run: Run, panorama: Panorama) -> list[Markup]:
    parts = [sections.quantities(run)]
    if run.learner.origin_corrections():
        parts.append(sections.corrections(run.learner))
    parts += [sections.mosaic(run.learner, panorama), sections.maps(run, panorama)]
    if panorama.scene and len(panorama.scene.landmarks):
        parts.append(spatial.room(panorama.scene))
    if run.history.steps:  # a saved calibration has none
        parts += [sections.learning(run), sections.growth(run, panorama)]
    return parts


def _arm_sections(run: Run) -> list[Markup]:
    learner = run.learner
    scene = learner.panorama().scene
    parts = [spatial.mount(learner.hand_eye()), sections.quantities(run)]
    if _has_urdf(learner):
        parts.append(sections.corrections(learner))
    if scene and len(scene.landmarks):
        parts.append(spatial.landmarks(scene))
    return parts


def _has_urdf(learner: Learner) -> bool:
    """Returns whether there is a robot's URDF to correct, and a calibration to do it with."""
    head = learner.description
    return bool(head and learner.calibrated and not is_bare_flange(head))


def _urdf_of(learner: Learner, joints: Sequence[str]) -> str:
    """Returns the corrected URDF, or one written from the calibration alone, or ""."""
    if _has_urdf(learner):
        return learner.calibrated_urdf()
    with suppress(ValueError):  # most heads without a URDF have no metres to write one with
        return learner.own_urdf(joints)
    return ""


def _write_files(folder: Path, run: Run, panorama: Panorama | None) -> None:
    """Writes the result's files, and leaves nothing of an earlier result beside them.

    An arm has no `panorama`. Whatever can fail comes before the lens is written.
    """
    learner = run.learner
    urdf = _urdf_of(learner, run.joints or ("pan", "tilt"))
    caveat = learner.caveat
    if not _holds(folder / "calibration.npz", learner):
        learner.save(folder / "calibration.npz")  # first, as it refuses to replace another camera's
    if urdf:
        write_urdf(folder / "calibrated.urdf", urdf, caveat)
    else:
        retire_urdf(folder / "calibrated.urdf")
    if panorama:
        files.write(folder / "mosaic.png", cv2.imencode(".png", panorama.colour)[1].tobytes())
        hand_eye.retire_hand_eye(folder)
    else:
        hand_eye.write_hand_eye(folder, learner.hand_eye())
        (folder / "mosaic.png").unlink(missing_ok=True)
    written = write_camera_infos(folder / "camera_info.yaml", learner.cameras, caveat=caveat)
    for camera in range(len(written), MOST_CAMERAS):
        retire_camera_info(numbered(folder / "camera_info.yaml", camera))
    (folder / _FAILED).unlink(missing_ok=True)


def _holds(path: Path, learner: Learner) -> bool:
    """Returns whether the file already holds this calibration.

    Saving a calibration over itself would push the one before it out of `.previous`.
    """
    return path.exists() and np.array_equal(Learner.load(path).belief.mean, learner.belief.mean)


def write_paper_results(folder: Path | str, runs: Mapping[str, Run]) -> Path:
    """Writes a report.html with the paper's figures 5 and 6 for each robot, and returns it."""
    robots = {name: sections.learning_charts(run) for name, run in runs.items()}
    parts = [
        tag("section", tag("h1", "Two robots learn to look"), *_outcome(runs)),
        section(
            "Figure 5: the trajectories of learning",
            "The parameters of motion α, the distance from the intended τ to the inferred τ*,"
            " and the likelihood g of both.",
            columns(*(tag("div", tag("h3", name), *drawn) for name, drawn in robots.items())),
        ),
    ]
    for name, run in runs.items():
        pictures = sections.growth_pictures(run, run.learner.panorama())
        parts.append(section(f"Figure 6: {name.lower()}", "The mosaic as it grows.", pictures))
    Path(folder).mkdir(parents=True, exist_ok=True)
    subject = "Butko and Movellan, “Learning to Look” (ICDL 2010), section IV, in simulation"
    return _write_report(Path(folder, "report.html"), subject, parts)


def _outcome(runs: Mapping[str, Run]) -> list[Markup]:
    """Returns a note on the experiment, and a table of how far moves missed, early and late."""
    rows = [("Median distance from the intended τ to τ*", "first 5 moves", "last quarter")]
    for name, run in runs.items():
        apart = [sections.apart_px(step.fixation, run.learner) for step in run.history.steps[1:]]
        early = np.median(apart[:5])
        late = np.median(apart[-len(apart) // 4 :])
        rows.append((name, f"{early:.1f} px", f"{late:.1f} px"))
    moves = len(next(iter(runs.values())).history.steps)
    note = (
        f"Both start from Table I and make the same {moves} Brownian moves. They differ"
        " in lens, in travel, in which servo does what and in which way it turns."
    )
    return [tag("p", note), table(rows)]


def _write_report(path: Path, subject: str, parts: Sequence[str]) -> Path:
    # A file's name need not be valid text.
    files.write(path, document(subject, *parts).encode(errors="replace"))
    return path
