"""A detector's boxes, the search for a target that is lost, and the find action."""

from dataclasses import replace

import numpy as np
import pytest

from learn_to_look.control.detections import Box, Wanted
from learn_to_look.control.requests import Status
from learn_to_look.planning.pursuit.association import Association, Seen
from learn_to_look.testing.bench import DIRECTION, PIXEL
from learn_to_look.testing.people import Person, SimulatedDetector, crossing

pytestmark = pytest.mark.slow


def standing(azimuth_rad, **more):
    return Person(np.zeros(1), np.array([azimuth_rad]), **more)


def vanishing(bench, to_rad):
    """Walks to the left for two seconds, vanishes, and stands elsewhere."""
    times_s = bench.now_s + np.array([0, 2, 2.1])
    return Person(times_s, np.array([-0.4, 0, to_rad]), hidden_s=(times_s[1], times_s[2] + 0.1))


def follow(bench, *people, class_id="person"):
    bench.arbiter.choose(Wanted(class_id))
    return SimulatedDetector(bench, list(people))


def finish(detector, request, timeout_s=30):
    for _ in range(30 * timeout_s):
        detector.tick()
        if request.status:
            return request
    raise TimeoutError


def test_nothing_is_followed_until_a_class_or_an_id_is_chosen_and_the_choice_can_change(bench):
    cup, ann = standing(-0.25, class_id="cup"), standing(0.1, track_id="1")
    bob = standing(0.35, track_id="2")
    detector = follow(bench, cup, ann, bob, class_id="")
    detector.run(1)
    assert bench.sent == []
    for wanted, person in (Wanted("cup"), cup), (Wanted("", "1"), ann), (Wanted("", "2"), bob):
        bench.arbiter.choose(wanted)
        detector.run(1.5)
        assert bench.miss_deg(person.at(0)) < 1


def test_of_several_it_takes_the_one_nearest_to_its_gaze(bench):
    near = bench.point_at((200, 120))
    bench.arbiter.choose(Wanted("person"))
    boxes = [Box((40.0, 120.0), 50.0, "person"), Box((200.0, 120.0), 50.0, "person", "", 0.5)]
    bench.detect(boxes, bench.exposures[-1].exposed_s)
    bench.run(1.0)
    assert bench.miss_deg(near) < 1


def test_it_stays_with_its_own_when_two_cross():
    kept = 0
    for seed in range(40):
        rng, association = np.random.default_rng(seed), Association()
        own, other, span_s = crossing(rng, 0.0)
        for time_s in np.arange(0, span_s, 1 / 15):
            people = sorted((own, other) if time_s > 1 else (own,), key=lambda p: p.distance_m)
            rays = [each.at(time_s) / each.distance_m for each in people]
            shown = 1 if np.linalg.norm(rays[0] - rays[-1]) < 0.1 else 2
            boxes = [
                Seen(ray + rng.normal(0, 0.005, 3), 0.9 / each.distance_m * rng.lognormal(0, 0.05))
                for ray, each in list(zip(rays, people, strict=True))[:shown]
                if rng.random() > 0.2
            ]
            if (direction := association.choose(time_s, boxes, own.at(0))) is not None:
                last = direction
        kept += last @ own.at(span_s) / own.distance_m > last @ other.at(span_s) / other.distance_m
    assert kept >= 36


def test_boxes_that_overhang_or_are_no_numbers_do_no_harm(bench):
    bench.arbiter.choose(Wanted("person"))
    boxes = [Box((np.nan, 5.0), 50.0, "person"), Box((330.0, 120.0), 0.0, "person")]
    bench.detect(boxes, bench.exposures[-1].exposed_s)
    bench.run(1.5)
    assert np.degrees(bench.head.servos.angles[0]) == pytest.approx(-31, abs=2)


def test_by_default_a_lost_target_is_not_searched_for(bench):
    follow(bench, vanishing(bench, 1.2)).run(5)
    assert bench.arbiter.activity == "idle" and abs(bench.head.servos.angles[0]) < 0.2


@pytest.mark.parametrize(("to_rad", "within_s"), [(1.15, 3), (-1.15, 7)], ids=["on", "back"])
def test_a_lost_target_is_found_and_followed_again(bench, to_rad, within_s):
    bench.state.search_s, person = 10.0, vanishing(bench, to_rad)
    follow(bench, person).run(2 + within_s)
    assert bench.arbiter.activity == "following" and bench.miss_deg(person.at(bench.now_s)) < 1


def test_a_search_keeps_to_the_limits_the_cap_and_its_time(make_bench):
    bench = make_bench(speeds=1.0)
    bench.state.search_s = 4.0
    detector = follow(bench, vanishing(bench, 3.0))
    detector.run(6)
    assert bench.arbiter.activity == "searching"
    detector.run(1.2)
    assert bench.arbiter.activity == "idle" and not bench.timed.moving(bench.now_s)
    assert "not found within 4 s" in bench.complaints[-1].message
    low, high = np.transpose(bench.head.limits)
    for path in bench.sent:
        assert ((low <= path.postures) & (path.postures <= high)).all()
        assert np.abs(np.diff(path.postures, axis=0).T / np.diff(path.times_s)).max() < 1.001


def test_stop_ends_a_search_and_one_message_begins_none(bench):
    bench.state.search_s = 10.0
    bench.stream(PIXEL, (200, 120))
    bench.run(1.5)
    assert bench.arbiter.activity == "idle"
    detector = follow(bench, vanishing(bench, 3.0))
    detector.run(3)
    bench.arbiter.stop(bench.now_s)
    sent = len(bench.sent)
    detector.run(1.5)
    assert len(bench.sent) == sent and not bench.timed.moving(bench.now_s)


def test_a_search_backs_away_from_an_obstacle(make_bench):
    bench = make_bench(bracket=((-0.3, 0.3), (-1, 1)))
    request = finish(SimulatedDetector(bench, []), bench.start_finding(class_id="cup"))
    assert request.status is Status.FAULT and "pan is at" in request.message


def test_find_centres_its_class_and_looks_first_where_it_was_before(bench):
    cup = standing(-1.1, elevation_rad=-0.4, class_id="cup", track_id="7")
    detector = SimulatedDetector(bench, [standing(0.1), cup])
    request = finish(detector, bench.start_finding(class_id="cup"))
    assert (request.status, request.track_id) == (Status.REACHED, "7")
    detector.run(1.2)
    assert bench.miss_deg(cup.at(0)) < 1.5
    bench.look(DIRECTION, (1, 0, 0))
    bench.sent.clear()
    assert finish(detector, bench.start_finding(class_id="cup")).status is Status.REACHED
    assert (bench.sent[0].postures[-1] * (-1, 1) > (0.5, 0.05)).all()


def test_find_is_not_misled_by_late_frames_from_before_the_head_turned_away(bench):
    cup = standing(0.0, class_id="cup")
    detector = SimulatedDetector(bench, [cup])
    detector.frames_late = 30
    detector.run(1.5)
    finish(detector, bench.start_look(DIRECTION, (1, 0.6, 0)))
    request = finish(detector, bench.start_finding(class_id="cup"))
    assert request.status is Status.REACHED and bench.miss_deg(cup.at(0)) < 1.5


@pytest.mark.parametrize("frames_apart", [20, 30])
def test_find_waits_for_a_slow_detector(bench, frames_apart):
    cup = standing(0.1, class_id="cup")
    detector = SimulatedDetector(bench, [cup])
    detector.frames_apart = frames_apart
    detector.run(2.1)
    request = finish(detector, bench.start_finding(class_id="cup"))
    assert request.status is Status.REACHED and bench.miss_deg(cup.at(0)) < 1.5


def test_finds_timeout_holds_while_it_centres(bench):
    detector = SimulatedDetector(bench, [standing(0.3, class_id="cup")])
    slow = bench.start_finding(class_id="cup", timeout_s=1.0, max_speed_rad_s=0.05)
    assert finish(detector, slow, timeout_s=2).status is Status.UNVERIFIED


def test_a_search_keeps_the_cap_of_the_last_target(bench):
    bench.state.search_s = 3.0
    for cap_rad_s in [0.0] + [0.2] * 9:
        bench.tick()
        bench.stream(PIXEL, (165, 120), max_speed_rad_s=cap_rad_s)
    bench.run(0.6)
    bench.sent.clear()
    bench.run(1.5)
    assert bench.arbiter.activity == "searching"
    for path in bench.sent:
        assert np.abs(np.diff(path.postures, axis=0).T / np.diff(path.times_s)).max() < 0.201


def test_boxes_of_a_larger_picture_are_refused(bench):
    bench.arbiter.choose(Wanted("person"))
    for _ in range(5):
        bench.tick()
        bench.detect([Box((1500.0, 120.0), 50.0, "person")], bench.exposures[-1].exposed_s)
    assert bench.sent == [] and "320" in bench.complaints[-1].message


def test_the_wanted_class_is_found_in_a_crowd_whatever_its_height(bench):
    bench.arbiter.choose(Wanted("cup"))
    boxes = [Box((20.0, 20.0), 30.0, "chair")] * 40 + [Box((250.0, 120.0), 1e200, "cup", "", 0.5)]
    for _ in range(3):
        bench.tick()
        bench.detect(boxes, bench.exposures[-1].exposed_s)
    assert bench.sent


def test_a_box_is_refused_while_the_calibration_is_for_another_head(bench):
    bench.state.knowledge = replace(bench.state.knowledge, obstacle="the joints differ")
    bench.arbiter.choose(Wanted("cup"))
    bench.detect([Box((250.0, 120.0), 30.0, "cup")], bench.exposures[-1].exposed_s)
    assert bench.sent == [] and "the joints differ" in bench.complaints[-1].message


def test_find_says_how_much_it_has_seen(bench):
    detector = SimulatedDetector(bench, [standing(0.1)])
    request = finish(detector, bench.start_finding(class_id="cup"))
    assert request.status is Status.MISSED and request.seen_share > 0.93
    assert f"no 'cup' was seen, in {request.seen_share:.0%} of" in request.message
    hasty = bench.finish(bench.start_finding(class_id="cup", timeout_s=1.0))
    assert 0.1 < hasty.seen_share < 0.5 and "has published nothing" in hasty.message


def test_detections_that_come_late_show_as_falling_behind(bench):
    for frames_late in [1] * 40 + [4] * 40:
        bench.tick()
        bench.stream(PIXEL, (160, 120), stamp_s=bench.exposures[-1 - frames_late].exposed_s)
        if frames_late == 1:
            assert bench.state.pace.behind_s(bench.now_s) < 0.005
    assert bench.state.pace.behind_s(bench.now_s) == pytest.approx(0.1, abs=0.01)
    bench.run(1.2)
    assert bench.state.pace.behind_s(bench.now_s) == 0
