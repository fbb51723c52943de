"""What is followed in one video: the things that are found, or the points that are asked for."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from blur3d.measure.video.blobs import find_blobs
from blur3d.measure.video.clicks import AskedPoint
from blur3d.measure.video.follow import Seed, follow
from blur3d.measure.video.footage import RegisteredVideo
from blur3d.measure.video.path import Sighting
from blur3d.measure.video.things import Thing, find_things

_STARTS = 3
"""A keypoint that is lost starts again from a detection, up to so many times in all."""
_FEWEST_UNSEEN = 3
"""Detections in frames without a sighting. Fewer are not worth another start."""


@dataclass
class Subject:
    name: str
    runs: dict[int, list[Sighting]] = field(default_factory=dict)
    """By the frame that each starts from. Where they overlap, the nearer start's counts."""
    thing: Thing | None = None


def find_subjects(
    footage: RegisteredVideo, points: Sequence[AskedPoint], window_px: float, *, with_ball: bool
) -> list[Subject]:
    """Without points, every small, fast thing. A click on a ball means its centre, not its skin.

    `with_ball`, balls are sought in any case, and the longest seen is among the subjects.
    """
    wanted = not points or with_ball or any(_is_on_a_blob(footage, p, window_px) for p in points)
    things = find_things(footage) if wanted else []
    if not points:
        return _named(things)
    subjects, loose = [], []
    for point in points:
        subjects.append(Subject(point.name))
        if thing := _clicked_thing(footage, point, things, window_px):
            subjects[-1].runs, subjects[-1].thing = {0: thing.sightings}, thing
        else:
            loose.append((point, subjects[-1]))
    for start in range(_STARTS):
        seeds = [(s, seed) for p, s in loose for seed in _seeds(footage, p, s, is_first=not start)]
        found = follow(footage, [seed for _, seed in seeds], window_px) if seeds else []
        for (subject, seed), sightings in zip(seeds, found, strict=True):
            subject.runs[seed.index] = sightings
    balls = [thing for thing in things if thing.is_ball]
    if with_ball and balls and not any(subject.thing in balls for subject in subjects):
        subjects += _named([max(balls, key=lambda ball: len(ball.streaks))])
        while subjects[-1].name in (point.name for point in points):
            subjects[-1].name += "_"
    return subjects


def _named(things: Sequence[Thing]) -> list[Subject]:
    kinds = ["ball" if thing.is_ball else "thing" for thing in things]
    names = [
        kind + f"{kinds[: n + 1].count(kind)}" * (kinds.count(kind) > 1)
        for n, kind in enumerate(kinds)
    ]
    return [Subject(n, {0: thing.sightings}, thing) for n, thing in zip(names, things, strict=True)]


def _clicks(footage: RegisteredVideo, pixels: dict[int, np.ndarray]) -> dict[int, np.ndarray]:
    return {footage.index_of(frame): footage.from_video(pixel) for frame, pixel in pixels.items()}


def _is_on_a_blob(footage: RegisteredVideo, point: AskedPoint, window_px: float) -> bool:
    return any(
        np.linalg.norm(blob.centre - pixel)
        < blob.radius + np.linalg.norm(blob.axis) / 2 + window_px
        for index, pixel in _clicks(footage, point.clicks).items()
        for blob in find_blobs(footage, index)
    )


def _clicked_thing(
    footage: RegisteredVideo, point: AskedPoint, things: Sequence[Thing], window_px: float
) -> Thing | None:
    """The thing under a click, if it is a ball or too small to have points of its own."""
    clicks = _clicks(footage, point.clicks).items()
    under = (t for t in things for index, pixel in clicks if t.covers(index, pixel))
    return next((t for t in under if t.is_ball or t.radius(min(t.streaks)) < window_px), None)


def _seeds(
    footage: RegisteredVideo, point: AskedPoint, subject: Subject, *, is_first: bool
) -> list[Seed]:
    """Where to start, and how far to follow: up to the next click or sighting.

    The clicks start first. Each stretch that is still unseen starts from its best detection.
    """
    hints, starts = _clicks(footage, point.detections), _clicks(footage, point.clicks)
    seen = {each.index for run in subject.runs.values() for each in run} | subject.runs.keys()
    known, seeds = np.array(sorted(seen | starts.keys()), int), []
    if not is_first or not starts:
        unseen = [index for index in hints if index not in seen]
        runs = np.searchsorted(known, unseen) + footage.shots[unseen] * len(footage)
        _, firsts, counts = np.unique(runs, return_index=True, return_counts=True)
        starts = {
            unseen[n]: hints[unseen[n]] for n in firsts[is_first | (counts >= _FEWEST_UNSEEN)]
        }
    for index, pixel in starts.items():
        shot = footage.shot(index)
        first = known[known < index].max(initial=shot[0])
        if len(span := range(first, known[known > index].min(initial=shot[-1]) + 1)) > 1:
            seeds.append(Seed(index, pixel, span, hints))
    return seeds
