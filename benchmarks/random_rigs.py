"""Whether calibrated speeds lie within their errors, on rendered rigs that are drawn at random."""

import json
import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import tyro

from blur3d.deblur.capture import load_capture
from blur3d.deblur.rig import Known, Undetermined, calibrate, find_flights, small_paths
from blur3d.deblur.synthetic import Phone, Throw, film_throws
from blur3d.io.files import write_text
from blur3d.text.columns import aligned

HEADER = "rigs", "drawn", "accepted", "in metres", "speeds", "median miss %", "median stated %"
HEADER += ("within 2σ %", "sure and wrong")
SIZE = 320, 180
FLIGHT_S = 0.7
"""Of footage for each flight."""
BALLS = (0.067, 0.02), (0.097, 0.01), (0.12, 0.015), (0.15, 0.02), (0.19, 0.02), (0.22, 0.022)
LIGHT_BALLS = (0.1, 0.12), (0.25, 0.2)
"""Metres across, and drag."""
COLOURS = Throw().colours, ((0.03, 0.03, 0.2),) * 2, ((0.9, 0.1, 0.05), (0.1, 0.02, 0.02))


@dataclass(frozen=True)
class Case:
    """Even seeds keep to docs/filming.md, and odd ones need not."""

    seed: int
    throw: Throw
    phones: list[Phone]
    crf: int
    plain: bool
    measured: bool
    """Whether the distance between the first two cameras is given."""

    @classmethod
    def drawn(cls, seed: int) -> "Case":
        random, wild = np.random.default_rng(seed), bool(seed % 2)
        flights = random.integers(1, 6) if wild else 4
        slowed = 2 if wild and flights < 4 and random.random() < 0.35 else 1
        throw = _throw(random, wild, flights * FLIGHT_S)
        while not (wild or _as_advised(throw)):
            throw = _throw(random, wild, flights * FLIGHT_S)
        count = random.choice([2, 3, 4], p=(0.5, 0.4, 0.1))
        widest = min(120, 150 / (count - 1))
        apart = np.radians(np.exp(random.uniform(*np.log([3 if wild else 30, widest]))))
        angles = apart * (np.arange(count) - (count - 1) / 2) + random.uniform(-0.2, 0.2)
        distance = 2.8 * np.exp(random.uniform(0, 1.4))
        phones = [
            _phone(random, name, angle, distance, min(apart, 0.5), throw, slowed)
            for name, angle in zip("abcd", angles, strict=False)
        ]
        crf = int(random.integers(18, 31 if wild else 24))
        return cls(seed, throw, phones, crf, *(wild & (random.random(2) < (0.2, 0.4))).tolist())

    @property
    def baseline(self) -> float:
        return float(np.linalg.norm(np.subtract(self.phones[0].eye, self.phones[1].eye)))

    @property
    def known(self) -> Known:
        """What its user gives: a distance that is taped to 0.5%, or nothing."""
        taped = self.baseline * np.random.default_rng([self.seed, 1]).normal(1, 0.005)
        return Known(distance=("a", "b", taped)) if self.measured else Known()

    def true_speeds(self, seconds: np.ndarray, metres: bool = True) -> np.ndarray:
        """At these times of the first clip. Without `metres`, in baselines a second of playing."""
        first = self.phones[0]
        velocities = self.throw.velocities(first.start_s + seconds / first.slowed)
        return np.linalg.norm(velocities, axis=1) / (1 if metres else self.baseline * first.slowed)

    def film(self, folder: Path) -> Path:
        if not (folder / f"{self.phones[-1].name}.mp4").exists():
            folder.mkdir(parents=True, exist_ok=True)
            options = {"plain": self.plain, "seed": self.seed, "crf": self.crf}
            film_throws(folder, [self.throw], self.phones, **options)
        return folder


def _throw(random: np.random.Generator, wild: bool, seconds: float) -> Throw:
    balls = LIGHT_BALLS if wild and random.random() < 0.25 else BALLS
    across, drag = balls[random.integers(len(balls))]
    heading, speed = random.uniform(0, 2 * np.pi), random.uniform(1.5, 6 if wild else 3.5)
    way = np.array([np.cos(heading), np.sin(heading)])
    drag_coefficient = random.uniform(0.4, 0.6)
    return Throw(
        (*(-way * (1.2, 0.8) + random.uniform(-0.15, 0.15, 2)), random.uniform(0.7, 1.1)),
        (*(speed * way), random.uniform(2.2, 3.6)),
        across / 2,
        drag,
        tuple(random.normal(0, 0.08 if wild and random.random() < 0.4 else 0.01, 3)),
        COLOURS[random.integers(len(COLOURS))],
        9.81 * (1 - 2 * drag * across / drag_coefficient),
        duration_s=seconds + 0.4,
    )


def _as_advised(throw: Throw) -> bool:
    """Whether it makes four flights of half a second, which do not lie in one plane."""
    ends = np.r_[0.2, throw.bounces_s, throw.duration_s].clip(0.2, throw.duration_s - 0.2)
    places = throw.positions(np.linspace(ends[0], ends[-1], 50))
    return np.sum(np.diff(ends) >= 0.5) >= 4 and np.linalg.eigvalsh(np.cov(places.T))[0] > 0.25**2


def _phone(
    random: np.random.Generator,
    name: str,
    angle: float,
    distance: float,
    rise: float,
    throw: Throw,
    slowed: int,
) -> Phone:
    """Inside the room's side walls, with a lens that holds the ball's whole way."""
    distance = min(distance * np.exp(rise * random.uniform(-0.3, 0.3)), 4.2 / abs(np.sin(angle)))
    eye = (
        distance * np.sin(angle),
        -distance * np.cos(angle),
        1.4 + rise * random.uniform(-1.2, 1.2),
    )
    fps = float(random.choice([48, 50, 60] if slowed > 1 else [24, 25, 30]))
    phone = Phone(
        name,
        eye,
        fps,
        random.uniform(0.03, 0.03 + 0.1 * throw.duration_s),
        throw.duration_s - 0.4,
        random.uniform(0.1, 0.7) / fps,
        random.uniform(0, 0.8) / fps,
        SIZE,
        target=tuple(random.normal((0, 0, 0.85), 0.08)),
        slowed=slowed,
    )
    way = throw.positions(np.linspace(0, throw.duration_s, 200)) - eye
    local = way @ phone.world_from_camera[:3, :3]
    reach = (np.abs(local[:, :2]) + throw.radius) / local[:, 2:] * 2 * SIZE[0] / SIZE
    zoom = random.uniform(0.8, 1) / reach.max()
    return replace(phone, zoom=zoom, k1=random.uniform(-0.12, 0.04) * zoom**2)


def measure(case: Case, folder: Path) -> dict:
    """Each speed's miss and stated error, as shares. Without metres, in the rig's own units."""
    began = time.process_time()
    try:
        rig = calibrate(folder, folder / "rig.toml", case.known, overwrite=True)
    except Undetermined as error:
        return {"seed": case.seed, "refused": str(error), "speeds": []}
    capture, speeds = load_capture(folder), []
    for path in small_paths(capture):
        times = path.instants / capture.fps
        track = times, path.positions, path.covariances
        if found := find_flights(*track, up=capture.up, scale_error=capture.scale_error):
            state = found.at(times)
            got = np.linalg.norm(state.velocities, axis=1)
            played = capture.frame_numbers[0] / capture.fps + times
            true = case.true_speeds(played, metres=bool(capture.unit))
            rows = np.c_[got / true - 1, state.speed_errors / got]
            speeds += rows[np.isfinite(got)].tolist()
    result = {"unit": capture.unit, "notes": rig.notes, "cpu_s": time.process_time() - began}
    return {"seed": case.seed, **result, "speeds": speeds}


def summary(title: str, results: list[dict]) -> tuple[str, ...]:
    """A speed is sure and wrong if it is over 10% off and claims under 3%."""
    accepted = [result for result in results if "refused" not in result]
    misses, stated = np.reshape([row for own in accepted for row in own["speeds"]], (-1, 2)).T
    within = np.abs(misses) < 2 * stated * (1 + misses)
    counts = len(results), len(accepted), sum(bool(own["unit"]) for own in accepted), len(misses)
    medians = (f"{100 * np.median(np.abs(values)):.2f}" for values in (misses, stated))
    wrong = np.sum((np.abs(misses) > 0.1) & (stated < 0.03))
    return title, *map(str, counts), *medians, f"{100 * within.mean():.1f}", str(wrong)


def main(folder: Path, /, first: int = 2300, count: int = 150) -> None:
    """Prints a row for the rigs that keep to docs/filming.md, for the others, and for all.

    Args:
        folder: For the videos and each rig's result. A second run goes on where the first stopped.
        first: The first seed. Those under 2300 are for development.
        count: Of rigs.
    """
    results = []
    for seed in range(first, first + count):
        if not (file := folder / f"{seed}.json").exists():
            case = Case.drawn(seed)
            write_text(file, json.dumps(measure(case, case.film(folder / str(seed)))))
        results.append(json.loads(file.read_text()))
    guided, wild = ([own for own in results if own["seed"] % 2 == odd] for odd in (0, 1))
    rows = summary("as advised", guided), summary("any", wild), summary("all", results)
    print(*aligned([HEADER, *rows]), sep="\n")


if __name__ == "__main__":
    tyro.cli(main)
