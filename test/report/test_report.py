"""The command, and the files that it leaves."""

import base64
import re
import shutil
from dataclasses import replace
from html.parser import HTMLParser

import cv2
import numpy as np
import pytest
import yaml

from learn_to_look import Learner
from learn_to_look.cli import main
from learn_to_look.offline.history import History, Run
from learn_to_look.offline.simulation import explore, paper_experiment
from learn_to_look.report import write_results
from learn_to_look.report.verdict import judge
from learn_to_look.simulator import HEADS, Head

pytestmark = pytest.mark.slow


class Page(HTMLParser):
    """A report as a browser would take it apart."""

    def __init__(self, folder, name="report.html"):
        super().__init__()
        self.tags, self.sources, self.texts = set(), [], []
        self.feed((folder / name).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)


def run(*arguments):
    return main([str(argument) for argument in arguments])


def write_table(folder, pictures):
    """`pictures` maps names to a pan angle and a frame."""
    folder.mkdir()
    for name, (_, frame) in pictures.items():
        cv2.imwrite(str(folder / name), frame)
    rows = "".join(f"{name},{pan},0\n" for name, (pan, _) in pictures.items())
    (folder / "table.csv").write_text(f"file,pan_deg,tilt_deg\n{rows}")


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("simulated") / "new" / "out"
    assert run("simulate", "--out", folder, "--head", "small", "--fixations", 16) == 0
    return folder


def test_simulate_leaves_a_calibration_its_lens_and_a_mosaic(simulated):
    names = {"calibration.npz", "camera_info.yaml", "mosaic.png", "report.html"}
    assert {path.name for path in simulated.iterdir()} == names
    learner = Learner.load(simulated / "calibration.npz")
    info = yaml.safe_load((simulated / "camera_info.yaml").read_text())
    assert learner.calibrated
    assert (info["image_width"], info["image_height"]) == (320, 240)
    assert info["camera_matrix"]["data"] == learner.camera.matrix.ravel().tolist()
    true_focal_px = Head(HEADS["small"]).lens.focal_px
    assert info["projection_matrix"]["data"][5] == pytest.approx(true_focal_px, rel=0.01)
    assert info["distortion_coefficients"]["data"][0] == pytest.approx(-0.08, abs=0.02)
    assert cv2.imread(str(simulated / "mosaic.png")).shape[1] > 2 * 320


def test_the_report_opens_with_the_verdict_and_needs_no_other_file(simulated):
    page = Page(simulated)
    headings = [
        "A look lands about 0.",
        "The check",
        "The lens",
        "The mosaic",
        "Where to",
        "How it",
        "How the",
    ]
    places = [[text.startswith(h) for text in page.texts].index(True) for h in headings]
    assert places == sorted(places)
    assert len(page.sources) == 15
    for source in page.sources:
        kind, data = source.split(";base64,")
        assert kind.startswith("data:image/")
        assert cv2.imdecode(np.frombuffer(base64.b64decode(data), np.uint8), 0).std() > 3


def test_a_saved_calibration_is_reported_by_its_joints_names(simulated, tmp_path):
    run = Run(Learner.load(simulated / "calibration.npz"), History(0), joints=("$yaw^$", "nod"))
    write_results(tmp_path, replace(run, notes=("read from <a file>",)), "a file")
    texts = Page(tmp_path).texts
    assert {"nod: backlash", "read from <a file>"} <= set(texts)
    assert texts[texts.index("Joint that carries the other") + 1] == "$yaw^$"
    assert not [text for text in texts if re.search(r"ervo \d|How it learned", text)]


def test_no_earlier_result_stays_beside_a_new_one(simulated, tmp_path):
    folder = shutil.copytree(simulated, tmp_path / "out")
    (folder / "failed.html").touch()
    assert run("simulate", "--out", folder, "--head", "small", "--model", "planar") == 0
    assert not {"camera_info.yaml", "failed.html"} & {path.name for path in folder.iterdir()}


def test_a_full_disk_is_named(simulated, tmp_path):
    (tmp_path / "mosaic.png").symlink_to("/dev/full")
    with pytest.raises(OSError, match=r"No space.*mosaic\.png"):
        write_results(tmp_path, Run(Learner.load(simulated / "calibration.npz"), History(0)), "")


def test_names_stay_text_and_an_axis_that_never_moved_stays_unknown(tmp_path, capsys):
    head, name = Head(HEADS["small"]), "<script>alert(1)&amp;$x^$.png"
    pictures = {f"{pan}.png": (pan, head.look(np.radians((pan, 0)))) for pan in (0, 20, 40)}
    write_table(tmp_path / "<marquee>", {**pictures, name: (60, np.zeros((240, 320), np.uint8))})
    assert run("replay", tmp_path / "<marquee>", "--out", tmp_path / "out") == 0
    page = Page(tmp_path / "out")
    assert not page.tags & {"script", "marquee"}
    assert name in page.texts and f"a replay of {tmp_path}/<marquee>" in "".join(page.texts)
    assert page.texts[page.texts.index("tilt: gain") + 1] == "unknown"
    printed = capsys.readouterr()
    assert "the other axis never moved" in printed.out
    assert f"{name} was not used" in printed.err


def test_a_replay_that_learns_nothing_fails_and_replaces_no_calibration(tmp_path, capsys):
    wall = np.full((240, 320), 128, np.uint8)
    write_table(tmp_path / "wall", {"a.png": (0, wall), "b.png": (10, wall)})
    (tmp_path / "calibration.npz").write_text("precious")
    assert run("replay", tmp_path / "wall", "--out", tmp_path) == 1
    assert "there is no result" in capsys.readouterr().err
    assert "This head cannot aim yet." in Page(tmp_path, "failed.html").texts
    assert not (tmp_path / "report.html").exists()
    assert (tmp_path / "calibration.npz").read_text() == "precious"


def test_the_verdict_follows_the_misses():
    head = Head(HEADS["small"])
    explored = explore(Learner(limits=head.limits), head, 14)
    assert [judge(explored, [miss]).tone for miss in (0.06, 1.0, 5.0)] == ["good", "fair", "poor"]
    assert "worse than the head expects" in str(judge(explored, [5.0]))
    assert "should land" in judge(explored).headline

    blank = Head(replace(HEADS["small"], contrast=0.0))
    verdict = judge(explore(Learner(limits=blank.limits), blank, 3))
    assert verdict.tone == "poor" and "too little texture" in str(verdict)


def test_a_gaze_that_drifts_is_named_and_not_called_noise():
    """It wanders to and fro, since a steady drift is learned as the gears' creep."""
    head = Head(HEADS["small"])
    learner = Learner(limits=head.limits)
    for count in range(40):
        posture = learner.next_posture()
        learner.observe(head.look(posture + np.radians([0.3 * np.sin(count / 4), 0])), posture)
    verdict = str(judge(Run(learner, History(0))))
    assert "drifts" in verdict and "near the noise floor" not in verdict


def test_a_linkage_that_the_model_lacks_is_named_and_not_called_noise():
    head = Head(HEADS["small"])
    learner = Learner(limits=head.limits)
    for _ in range(40):
        posture = learner.next_posture()
        learner.observe(head.look(posture + 0.008 * np.sin(5 * posture[::-1])), posture)
    verdict = str(judge(Run(learner, History(0))))
    assert "depends on the posture" in verdict and "near the noise floor" not in verdict


def test_the_papers_robots_make_the_same_moves_and_learn_different_motors():
    first, second = paper_experiment(40).values()
    moves = [[s.fixation.gaze.posture for s in each.history.steps] for each in (first, second)]
    np.testing.assert_array_equal(*moves)
    # The first robot pans with servo 0, the second with servo 1 reversed.
    across = [each.learner.belief.mean[:2] for each in (first, second)]
    assert [np.abs(row).argmax() for row in across] == [0, 1]
    assert across[0][0] > 0 > across[1][1]


def test_the_paper_command_draws_both_figures_for_both_robots(tmp_path):
    assert run("paper", "--out", tmp_path, "--fixations", 16) == 0
    assert len(Page(tmp_path).sources) == 2 * (4 + 6)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("replay {0}/nowhere --out {0}/out", "nowhere does not exist"),
        ("replay {0} --out {0}/out", "holds neither a recording nor a table"),
        ("replay {0}/file --out {0}/out", "no line names the columns"),
        ("simulate --out {0}/file/out", "cannot write to"),
        ("simulate --scene {0}/file --out {0}/out", "is not a picture"),
        ("scan --port {0}/nowhere", "nowhere"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(tmp_path, capsys, arguments, cause):
    (tmp_path / "file").write_text("words")
    assert run(*(word.format(tmp_path) for word in arguments.split())) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("count", ["1", "10001", "2.5", "many"])
def test_a_count_out_of_range_is_refused(tmp_path, capsys, count):
    with pytest.raises(SystemExit, match="2"):
        run("simulate", "--out", tmp_path, "--fixations", count)
    assert "from 2 to 10000" in capsys.readouterr().err
