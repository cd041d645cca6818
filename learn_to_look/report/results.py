"""Writes a run's files."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np

from learn_to_look.offline.history import Run
from learn_to_look.report import sections
from learn_to_look.report.markup import Markup, columns, document, section, table, tag
from learn_to_look.report.verdict import judge
from learn_to_look.storage.camera_info import write_camera_info


def write_results(
    folder: Path | str, run: Run, source: str, misses_deg: Sequence[float] = ()
) -> Path:
    """Write calibration.npz, camera_info.yaml, mosaic.png and report.html, and name the last.

    `source` says where the pictures came from, and `misses_deg` are looks measured against a
    simulator's truth. The planar model has no lens, so it leaves no camera_info.yaml. A run that
    learned nothing leaves the report alone, and replaces no earlier calibration.
    """
    folder, learner = Path(folder), run.learner
    folder.mkdir(parents=True, exist_ok=True)
    parts = [sections.opening(judge(run, misses_deg))]
    if run.fruitful:
        learner.save(folder / "calibration.npz")  # first, as it refuses to replace another camera's
        if learner.camera is not None:
            write_camera_info(folder / "camera_info.yaml", learner.camera)
        panorama = learner.panorama()
        (folder / "mosaic.png").write_bytes(cv2.imencode(".png", panorama.colour)[1].tobytes())
        parts += [
            sections.quantities(learner),
            sections.mosaic(learner, panorama),
            sections.maps(learner, panorama),
            sections.learning(run),
            sections.growth(run, panorama),
        ]
    if run.unused:
        parts.append(sections.unused(run.unused))
    return _write_report(folder, source, parts)


def write_paper_results(folder: Path | str, runs: Mapping[str, Run]) -> Path:
    """Write a report.html with the paper's figures 5 and 6 for each robot, and name it."""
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
    return _write_report(Path(folder), subject, parts)


def _outcome(runs: Mapping[str, Run]) -> list[Markup]:
    rows = [("Median distance from the intended τ to τ*", "first 5 moves", "last quarter")]
    for name, run in runs.items():
        apart = [sections.apart_px(step.fixation, run.learner) for step in run.history.steps[1:]]
        early, late = np.median(apart[:5]), np.median(apart[-len(apart) // 4 :])
        rows.append((name, f"{early:.1f} px", f"{late:.1f} px"))
    note = (
        f"Both start from Table I and make the same {len(apart) + 1} Brownian moves. They differ"
        " in lens, in travel, in which servo does what and in which way it turns."
    )
    return [tag("p", note), table(rows)]


def _write_report(folder: Path, subject: str, parts: Sequence[str]) -> Path:
    path = folder / "report.html"
    # A file's name need not be valid text.
    path.write_text(document(subject, *parts), encoding="utf-8", errors="replace")
    return path
