"""Following clicked points both ways through the blur.

Each step fits a sharp sprite to the clicked frame and the last two, and then finds the pose at
which its smear explains the next frame. The clicked frame always takes part, against drift. A match
counts if its own pixels lead back to the point in the frame before.

Lengths are in cells, which are the sprite's pixels, or in windows, which are the patch's radius.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np

from blur3d.measure.video.flow import Flow
from blur3d.measure.video.footage import RegisteredVideo
from blur3d.measure.video.match import PoseFit, best_apart, fit_pose, rivalry, search, strains
from blur3d.measure.video.path import Sighting, Vector
from blur3d.measure.video.smear import BEND, GAIN, POSE_SIZE, POSITION, SPIN, SWEEP, WARP
from blur3d.measure.video.sprite import first_sprite, fit_sprite, relief_of
from blur3d.measure.video.view import FrameLayers, Pose, Sprite, SpriteView
from blur3d.progress import progress

_WINDOW_CELLS = 8
"""About so many of the sprite's cells make the window's radius."""
_RECENT, _CLICKED_SHARE = 2, 2
"""The sprite is fitted to so many recent frames, and the clicked one weighs so many of those."""
_CHANGES = np.array([0.15, 0.25, 0.04, 0.05, 0.05, 1.0, 1.0])
"""The spreads of a frame's changes to the gain, turn, scale, shears and slip."""
_SOLID = 0.1
"""With a smaller share of foreground around a click, its sprite is opaque all over: the plate
holds the point itself, and so tells nothing of its outline."""
_FIRST_REACH = 7
"""In windows, how far a point may move in the frames beside its click."""
_SWERVE, _SWERVE_SHARE = 0.6, 0.25
"""The spread of a place about its forecast: in windows, and as a share of the step."""
_SURPRISE, _RUNNER_UP = 0.2, 0.15
"""In logarithms of the misfit: the price of a place off the forecast, and how much worse than the
best a place may be and yet be fitted."""
_MOST_MISFIT, _AFTER_A_GAP = 2.3, 0.36
"""Past this the point is not there. A search after a gap finds more that looks alike, so the limit
shrinks by a factor."""
_LEAST_RIVALRY, _MOST_RIVALRY = -0.2, 0.25
"""Between these, the misfit is scaled by exp(2·rivalry), so a match that leads back to the point
may fit worse. Above them it is another limb."""
_HINT_REACH = 2.5
"""In windows. A point that is further from where a detector saw it has gone astray."""
_LONGEST_GAP = 8


@dataclass
class Seed:
    """A click, in the footage's own indices and pixels, and the frames to follow it through."""

    index: int
    pixel: Vector
    span: range
    hints: dict[int, Vector] = field(default_factory=dict)
    """Where a detector saw it."""


def follow(
    footage: RegisteredVideo, seeds: Sequence[Seed], window_px: float
) -> list[list[Sighting]]:
    """For each seed, the frames in which it was found. All share two passes through the video."""
    cell = max(round(window_px / _WINDOW_CELLS), 1)
    layers = lru_cache(4)(lambda index: FrameLayers.of(footage.frame(index), cell))
    shutter, total = _Shutter(), sum(len(seed.span) + 1 for seed in seeds)
    followers = [
        _Follower(footage, layers, shutter, seed, cell, window_px / cell) for seed in seeds
    ]
    with progress("Following points", total, show=footage.show) as advance:
        for way in 1, -1:
            for index in range(len(footage))[::way]:
                for follower in (each for each in followers if each.seed.index == index):
                    follower.start(way)
                if active := [each for each in followers if each.way == way]:
                    flow = Flow.around(footage, index, np.array([f.place for f in active]), cell)
                    for follower in active:
                        follower.step(index, flow)
                    advance(len(active))
    return [follower.sightings() for follower in followers]


@dataclass
class _Shutter:
    """The share of a frame that is exposed, as all points' streaks have shown it so far."""

    share: float = 0.6
    precision: float = 0.3**-2

    def learn(self, velocity: Vector, match: PoseFit, spread: float) -> None:
        """A Newton step on the likelihood of a sweep whose prior was share·velocity ± spread."""
        told = np.eye(2) - match.covariance[SWEEP, SWEEP] / spread**2
        self.precision += max(velocity @ told @ velocity, 0) / spread**2
        slope = velocity @ (match.view.pose[SWEEP] - self.share * velocity) / spread**2
        self.share = float(np.clip(self.share + slope / self.precision, 0.05, 1))


class _Follower:
    """Places are in cells. `way` is 1 while it goes forwards, −1 backwards, and else 0."""

    sprite: Sprite

    def __init__(
        self,
        footage: RegisteredVideo,
        layers: Callable[[int], FrameLayers],
        shutter: _Shutter,
        seed: Seed,
        cell: int,
        window: float,
    ) -> None:
        self.footage, self.layers, self.seed, self.cell = footage, layers, seed, cell
        self.shutter = shutter
        self.window, self.way, self.is_solid, self.first_velocity = window, 0, False, np.zeros(2)
        self.found: dict[int, tuple[Pose, np.ndarray]] = {}
        self.views: dict[int, SpriteView] = {}
        """Of the clicked frame and the last few, in the order in which they were reached."""
        self.opening: dict[int, SpriteView] = {}
        """The first views of the forward pass, from which the backward pass starts."""

    @property
    def place(self) -> Vector:
        return self.views[self._last].pose[POSITION] if self.views else self._cells(self.seed.pixel)

    def start(self, way: int) -> None:
        self.way, self.views = way, dict(reversed(self.opening.items()))

    def step(self, index: int, flow: Flow) -> None:
        """From the frame `index`, whose flow this is, to the next."""
        target = index + self.way
        if not self.views:
            self._click(flow)
        if target not in self.seed.span or abs(target - self._last) > _LONGEST_GAP:
            self.way, self.views = 0, {}
            return
        guesses = [self._cells(self.seed.hints[target])] if target in self.seed.hints else []
        if index == self._last:
            self._learn([*self.views], afresh=index == self.seed.index)
            guesses.append(self.place + flow.at(self.place)[(self.way + 1) // 2])
        if (match := self._seek(target, guesses)) and self._is_there(target, match):
            self._accept(target, match)

    def sightings(self) -> list[Sighting]:
        """The clicked frame gets the nearest frame's covariance. Bends count as not measured."""
        found, clicked, sightings = self.found, self.seed.index, []
        if found:
            nearest = min(found, key=lambda index: abs(index - clicked))
            found[clicked] = self.opening[clicked].pose, found[nearest][1]
        for index, (pose, covariance) in sorted(found.items()):
            whole, sweep = np.diag(np.full(6, 1e8)), pose[SWEEP] * self.cell
            whole[:4, :4] = covariance * self.cell**2
            sightings.append(Sighting(index, self._pixels(pose[POSITION]), sweep, 0 * sweep, whole))
        return sightings

    @property
    def _last(self) -> int:
        return next(reversed(self.views))

    def _cells(self, pixel: Vector) -> Vector:
        return (pixel + 0.5) / self.cell - 0.5

    def _pixels(self, place: Vector) -> Vector:
        return (place + 0.5) * self.cell - 0.5

    def _between(self, first: int, second: int) -> float:
        return self.footage.times[second] - self.footage.times[first]

    def _learn(self, indices: list[int], afresh: bool) -> None:
        views = [self.views[index] for index in indices]
        shares = [_CLICKED_SHARE if index == self.seed.index else 1 for index in indices]
        if afresh:
            self.sprite = first_sprite(views, self.window, self.is_solid)
        for _ in range(1 + afresh):
            self.sprite = fit_sprite(self.sprite, views, shares, self.window, self.is_solid)

    def _click(self, flow: Flow) -> None:
        """Makes the clicked frame's view, with the sweep of the best steady move through it.

        The frames beside it are blurred much as it is, so its blurred look is sought in them.
        """
        index, place, window, pose = self.seed.index, self.place, self.window, np.zeros(POSE_SIZE)
        pose[POSITION], pose[GAIN], pose[WARP] = place, 1, (1, 0, 0, 1)
        self.views[index] = view = SpriteView.of(self.layers(index), pose, window)
        self.is_solid = np.average(view.mask, weights=view.areas * view.fading**2) < _SOLID
        self._learn([index], afresh=True)
        sides, reach = [], _FIRST_REACH * window
        for other in (n for n in (index - 1, index + 1) if n in self.footage.shot(index)):
            places, costs = search(
                self.sprite, self.layers(other), pose, window, reach, self.is_solid
            )
            best = best_apart(places, costs, window / 2, 8)
            sides.append(((places[best] - place) / self._between(index, other), costs[best]))
        (into, first), (out, second), (back, on) = sides[0], sides[-1], flow.at(place)
        means = (into[:, None] + out) / 2
        gaps = np.linalg.norm([into[:, None] - out, means - (on - back) / 2], axis=-1)
        kicks, doubts = (gaps / (window + np.linalg.norm(means, axis=-1) / 2)) ** 2
        costs = first[:, None] + second + _SURPRISE * (2 * kicks + np.log1p(doubts))
        self.first_velocity = means.reshape(-1, 2)[costs.argmin()]
        pose[SWEEP] = self.shutter.share * self.first_velocity
        self.views[index] = self.opening[index] = SpriteView.of(self.layers(index), pose, window)

    def _seek(self, target: int, guesses: list[Vector]) -> PoseFit | None:
        """The best of a few places, from searches around the forecast and around other guesses."""
        layers, window, wait = self.layers(target), self.window, self._between(self._last, target)
        forecast = self.place + (step := self._rates()[0] * wait)
        spread = (_SWERVE * window + _SWERVE_SHARE * np.linalg.norm(step)) * np.sqrt(abs(wait))
        others = [(guess, window) for guess in guesses if np.linalg.norm(guess - forecast) > window]
        found = [
            search(self.sprite, layers, self._guess(target, start)[0], window, reach, self.is_solid)
            for start, reach in [(forecast, 3 * spread), *others]
        ]

        def surprise(places: np.ndarray) -> np.ndarray:
            return _SURPRISE * np.log1p(np.sum((places - forecast) ** 2, axis=-1) / spread**2)

        def cost(match: PoseFit) -> float:
            return np.log(match.misfit) + surprise(match.view.pose[POSITION])

        places, costs = (np.concatenate(each) for each in zip(*found, strict=True))
        best = best_apart(places, costs := costs + surprise(places), 0.6 * window, 3)
        matches = [
            self._fit(target, places[n]) for n in best if costs[n] < costs.min() + _RUNNER_UP
        ]
        return min(filter(None, matches), key=cost, default=None)

    def _fit(self, target: int, place: Vector) -> PoseFit | None:
        """Fits the pose from a place, and once more with fresh pixels if it moves far."""
        match, relief = None, relief_of(self.sprite)
        for _ in range(2):
            guess, spread = self._guess(target, place)
            view = SpriteView.of(
                self.layers(target), match.view.pose if match else guess, self.window, relief
            )
            match = fit_pose(self.sprite, view, guess, spread)
            if not match or np.abs(match.view.pose[POSITION] - place).max() < 1.5:
                break
            place = match.view.pose[POSITION]
        return match

    def _rates(self) -> tuple[Vector, float]:
        """The velocity and the rate of turning between the last two frames."""
        if len(self.views) == 1:
            return self.first_velocity, 0.0
        (before, first), (last, second) = [*self.views.items()][-2:]
        wait, step = self._between(before, last), (second.pose - first.pose)[POSITION]
        return step / wait, strains(first.pose, second.pose)[0] / wait

    def _guess(self, target: int, place: Vector) -> tuple[Pose, np.ndarray]:
        """The pose that goes with a place, and its spread. Turning and speeding up decay."""
        pose, wait = self.views[self._last].pose.copy(), self._between(self._last, target)
        velocity, (before, turn) = (place - self.place) / wait, self._rates()
        shutter = self.shutter.share
        kick, rotation = velocity - before, np.exp(0.7j * turn * wait)
        matrix = [[rotation.real, -rotation.imag], [rotation.imag, rotation.real]]
        pose[WARP] = (matrix @ pose[WARP].reshape(2, 2)).ravel()
        pose[POSITION], pose[SWEEP] = place, shutter * (velocity + 0.4 * kick)
        pose[BEND], pose[SPIN] = shutter**2 / 4 * kick / wait, 0.7 * shutter * turn
        doubt = 0.6 + 0.6 * shutter * np.linalg.norm(kick) + 0.2 * np.linalg.norm(velocity)
        spreads = np.repeat([self.window / 2, doubt], 2), shutter * _CHANGES[1] / 2
        return pose, np.r_[*spreads, np.sqrt(abs(wait)) * _CHANGES]

    def _is_there(self, target: int, match: PoseFit) -> bool:
        place = match.view.pose[POSITION]
        leeway = 1 if abs(target - self._last) == 1 else _AFTER_A_GAP
        hint = self._cells(self.seed.hints[target]) if target in self.seed.hints else place
        rival = rivalry(self.sprite, match.view, self.layers(self._last), self.place, self.window)
        return bool(
            rival < _MOST_RIVALRY
            and match.misfit * np.exp(2 * max(rival, _LEAST_RIVALRY)) < leeway * _MOST_MISFIT
            and np.linalg.norm(place - hint) < _HINT_REACH * self.window
            and self.footage.holds(self._pixels(place))
        )

    def _accept(self, target: int, match: PoseFit) -> None:
        """Keeps a match. The frame before now has two neighbours, which refine its sweep."""
        guess, spread = self._guess(target, match.view.pose[POSITION])
        self.shutter.learn(guess[SWEEP] / self.shutter.share, match, spread[SWEEP][0])
        self.found[target], self.views[target] = (match.view.pose, match.covariance), match.view
        middle, before = target - self.way, target - 2 * self.way
        if middle in self.views and before in self.views:
            pose = self.views[middle].pose.copy()
            waits = np.diff(self.footage.times[[before, middle, target]])
            places = [self.views[index].pose[POSITION] for index in (before, middle, target)]
            into, out = np.diff(places, axis=0) / waits[:, None]
            pose[SWEEP] = (pose[SWEEP] + self.shutter.share * (into + out) / 2) / 2
            pose[BEND] = self.shutter.share**2 * (out - into) / waits.sum()
            self.views[middle] = replace(self.views[middle], pose=pose)
        if self.way > 0 and len(self.opening) <= _RECENT:
            self.opening = dict(self.views)
        for index in [index for index in self.views if index != self.seed.index][:-_RECENT]:
            del self.views[index]
