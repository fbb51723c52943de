"""One motion at several exposures, or one exposure at several turn rates."""

from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from blur3d.errors import Blur3dError
from blur3d.robustness.tolerance.settings import Question
from blur3d.synth.motion import Motion, Move
from blur3d.synth.noise import Noise
from blur3d.synth.ranges import Range, ends

Swept = Literal["exposure", "turn"]
Cause = Literal["unsteadiness", "skew", "noise", "blur"]

MAX_STEPS = 64

_SHUTTER_SPEEDS = (*(1000 * 2**n for n in range(6, -1, -1)), 500, 250, 120, 60, 30, 15, 8, 4, 2, 1)
_STOPS = {
    "exposure": tuple(1 / speed for speed in _SHUTTER_SPEEDS),
    "turn": (0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0),
}
_LONGEST_SHARE, _LONGEST_PX = 0.08, 24
"""The sweep ends near the longer of these streaks; the first is of the picture's longer side."""
_SHORTEST_PX, _FEWEST_STEPS = 0.5, 6
_STEPS_INTO_NOISE = 2


class Condition(NamedTuple):
    """A picture at one step, with the causes of loss up to this one. Before blur, it is a control.

    The first is the sharp picture once more, on which only an unsteady model changes its mind.
    """

    cause: Cause
    step: float


@dataclass(frozen=True)
class Sweep:
    motion: Motion
    swept: Swept
    steps: tuple[float, ...] = ()
    """Rising. Empty until the images have told how long a streak is."""
    also: float | None = None
    """A step that the user named."""
    assumed_view: float | None = None
    """Degrees, where nothing states an image's lens."""

    @classmethod
    def of(cls, question: Question) -> "Sweep":
        motion = _motion(question)
        one = {name: _one(getattr(question, name), name) for name in _STOPS}
        turning = one["exposure"] and one["turn"] is None and not (motion.log or question.speed)
        swept: Swept = "turn" if turning else "exposure"
        steps = [_required(step, "each of --steps") for step in question.steps]
        if not steps and getattr(question, swept) is not None and one[swept] is None:
            low, high = ends(getattr(question, swept), swept)
            inner = [
                stop for stop in _STOPS[swept] if max(1.2 * low, high / 64) < stop < high / 1.2
            ]
            steps = [low, *inner, high]
        if len(steps) > MAX_STEPS:
            raise Blur3dError(f"a sweep has at most {MAX_STEPS} steps, not {len(steps)}")
        for step in steps:  # Refuses what no camera does.
            Motion.of(motion, **{swept: step})
        return cls(motion, swept, tuple(sorted(set(steps))), one[swept])

    @property
    def noisy(self) -> bool:
        """Whether the shorter exposures pay for their sharpness."""
        return self.swept == "exposure" and bool(self.motion.noise and self.motion.noise_at)

    @property
    def probe(self) -> float:
        """A step at which to measure how fast the streak grows."""
        return 1 / 250 if self.swept == "exposure" else 1.0

    def spanning(self, streak_at_probe: float, longer_side: float) -> "Sweep":
        """With steps, if it has none."""
        if self.steps:
            return self
        stops = np.array(_STOPS[self.swept])
        streaks = stops * streak_at_probe / self.probe
        last = np.searchsorted(streaks, max(_LONGEST_SHARE * longer_side, _LONGEST_PX), "right")
        first = min(np.searchsorted(streaks, _SHORTEST_PX), last - _FEWEST_STEPS)
        chosen = stops[max(first - _STEPS_INTO_NOISE * self.noisy, 0) : max(last, _FEWEST_STEPS)]
        named = {self.also} if self.also else set()
        return replace(self, steps=tuple(sorted({*chosen.tolist(), *named})))

    def move(self, drawn: Move, step: float) -> Move:
        """The same direction and noise at every step, so that the steps differ in nothing else."""
        return (
            replace(drawn, exposure=step) if self.swept == "exposure" else replace(drawn, turn=step)
        )

    def stages(self, step: float) -> list[Condition]:
        """From the sharp picture to the blurred one. Steps share the controls that are the same."""
        first, skewed = self.steps[0], bool(self.motion.readout)
        own_skew = skewed and self.swept == "turn"
        stages = {
            Condition("unsteadiness", first): True,
            Condition("skew", step if own_skew else first): skewed,
            Condition("noise", step if own_skew or self.noisy else first): self.motion.noise,
            Condition("blur", step): True,
        }
        return [stage for stage, present in stages.items() if present]

    @property
    def pictures(self) -> list[Condition]:
        """All that is tried after the sharp image: the steps, then their controls."""
        controls = (stage for step in self.steps for stage in self.stages(step)[:-1])
        return [*(Condition("blur", step) for step in self.steps), *dict.fromkeys(controls)]

    @property
    def noun(self) -> str:
        return "exposure" if self.swept == "exposure" else "turn rate"

    def words(self, step: float) -> str:
        return seconds(step) if self.swept == "exposure" else f"{step:.3g} rad/s"

    @property
    def given(self) -> str:
        """What is not swept, in words."""
        motion = self.motion
        parts = {
            "the log's motion": motion.log,
            f"{_span(motion.turn)} rad/s": self.swept == "exposure" and motion.turn,
            seconds(ends(motion.exposure, "exposure")[0]): self.swept == "turn",
            f"{_span(motion.speed)} m/s": motion.speed,
        }
        given = " and ".join(words for words, holds in parts.items() if holds) or "rest"
        return f"{given}, if the view is {self.assumed_view:g}°" if self.assumed_view else given


def seconds(time: float) -> str:
    """As a camera shows it.

    >>> seconds(1 / 120), seconds(0.003), seconds(2)
    ('1/120 s', '3 ms', '2 s')
    """
    if time < 1 and abs(1 / time - round(1 / time)) < 1e-3 / time**0.5:
        return f"1/{round(1 / time)} s"
    return f"{1000 * time:.3g} ms" if time < 1 else f"{time:.3g} s"


def _motion(question: Question) -> Motion:
    names = "exposure", "turn", "speed", "readout", "fov", "noise_at"
    changes: dict[str, Any] = {n: v for n in names if (v := getattr(question, n)) is not None}
    if question.noise:
        changes = {"noise": Noise(*question.noise), "noise_at": 1 / 60} | changes
    source = question.platform or question.motion
    if not source and not changes.keys() & {"turn", "speed"}:
        changes["turn"] = 1.0
    motion = Motion.of(source or {}, **changes)
    if motion.streak is not None:
        raise Blur3dError(f"{source} fixes the streak, whatever the exposure; give --turn")
    if motion.noise_at and not motion.noise:
        raise Blur3dError("--noise-at is the exposure at which a noise holds; give --noise")
    if question.depth:
        return motion
    if motion.needs_depth:
        raise Blur3dError("travel blurs by distance; give --depth with a folder of maps, or ground")
    return replace(motion, speed=0.0)


def _one(given: Any, option: str) -> float | None:
    if given is None:
        return None
    low, high = ends(given, option)
    return low if low == high else None


def _required(given: Any, option: str) -> float:
    if (number := _one(given, option)) is None:
        raise Blur3dError(f"{option} is one number, not {given}")
    return number


def _span(values: Range) -> str:
    return " to ".join(f"{value:.3g}" for value in np.atleast_1d(values))
