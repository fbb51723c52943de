"""Several people for calibration.py: rooms drawn at random, and company for a real man."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import av
import numpy as np

from blur3d.deblur.rig.detect.silhouettes import find_silhouettes
from blur3d.deblur.rig.detect.stream import Stream
from blur3d.deblur.synthetic import Phone, Walker, film_people
from blur3d.deblur.synthetic.people import Projection, draw_people
from blur3d.io.video import write_video

CIRCLING = Walker((-0.9, 0), (0.8, 0.8), (1.5, 1.5), (0, np.pi / 2), 1.65)
"""Around the man of balance."""
BYSTANDER = Walker((-3.2, 0.3), (0.3, 0.7), (1, 1.4), clothes=((40, 160, 60), (200, 200, 60)))
"""Behind him for two cameras, and out of the others' sight."""
RATE = 16_000


def drawn(seed: int) -> tuple[list[Walker], list[Phone]]:
    """One to three people cross before three or four cameras. In half, a bystander walks too."""
    random = np.random.default_rng(seed)

    def walker(centre: Sequence[float], reach: Sequence[float]) -> Walker:
        rate, phase = random.uniform(0.7, 1.4, 2), random.uniform(0, 2 * np.pi, 2)
        clothes = random.integers(0, (256, 120, 256), (2, 3)).tolist()
        return Walker(*map(tuple, (centre, reach, rate, phase)), random.uniform(1.55, 1.9), clothes)

    people = (2, 3, 2, 1)[seed % 4]
    walkers = [walker(random.normal(0, 0.3, 2), random.uniform(0.5, 1.2, 2)) for _ in range(people)]
    if random.random() < 0.5:
        walkers.append(walker([random.choice([-3.5, 3.5])] * 2, (0.6, 0.6)))
    count, in_step = random.integers(3, 5), random.random() < 0.4
    angles = np.radians(random.uniform(60, 110 if count == 3 else 90)) * np.arange(count)
    phones = []
    for name, angle in zip("abcd", angles + random.uniform(0, 2 * np.pi), strict=False):
        away = random.uniform(3.7, 4.2)
        eye = away * np.sin(angle), -away * np.cos(angle), random.uniform(1, 2.2)
        lens = {"zoom": random.uniform(0.65, 0.95), "k1": random.uniform(-0.04, 0.02)}
        target = tuple(random.normal((0, 0, 0.85), 0.1))
        phone = Phone(name, eye, 15, 0, 4, readout_s=0, size=(400, 300), target=target, **lens)
        late = {"start_s": random.uniform(0, 1), "duration_s": random.uniform(3.5, 4.5)}
        phones.append(phone if in_step else replace(phone, **late))
    return walkers, phones


def film_drawn(folder: Path, seed: int) -> tuple[list[Walker], list[Phone]]:
    """A clap is heard up to 0.08 s off the picture. Every fifth room has no straight lines."""
    (walkers, phones), random = drawn(seed), np.random.default_rng([seed, 1])
    (mute := folder / "mute").mkdir(parents=True)
    film_people(mute, walkers, phones, seed, marked=seed % 5 < 4)
    for phone in phones:
        sound = random.normal(0, 0.003, round(RATE * phone.duration_s))
        sound[round(RATE * (2 - phone.start_s + random.uniform(-0.08, 0.08))) :][:400] *= 100
        _dub(mute / f"{phone.name}.mp4", sound, folder / f"{phone.name}.mp4")
    return walkers, phones


def accompany(
    stream: Stream,
    output: Path,
    company: Sequence[Walker | None],
    eye: np.ndarray,
    project: Projection,
    head: Callable[[np.ndarray], np.ndarray],
) -> None:
    """Adds walkers to the man's clip, or for None himself backwards. The nearer hides the other."""
    view, frames = find_silhouettes(0, stream), list(stream.frames())
    away = np.linalg.norm((head(stream.times) - eye)[:, :2], axis=1)
    men = [(away[i], view.mask(i) > 0, frame) for i, frame in enumerate(frames)]

    def layer(who: Walker | None, index: int) -> tuple[float, np.ndarray, np.ndarray]:
        if who is None:
            return men[-1 - index]
        times = stream.times[index] + stream.interval * np.linspace(-0.4, 0.4, 5)
        picture = draw_people(frames[index], [who], times, eye, project)
        distance = np.linalg.norm((who.place(times[2]) - eye)[:2])
        return distance, (picture != frames[index]).any(2), picture

    pictures = np.array(frames)
    for index, picture in enumerate(pictures):
        layers = [men[index], *(layer(who, index) for who in company)]
        for _, mask, own in sorted(layers, key=lambda layer: -layer[0]):
            picture[mask] = own[mask]
    write_video(output, pictures, 1 / stream.interval, crf=12)


def _dub(video: Path, sound: np.ndarray, output: Path) -> None:
    with av.open(video) as source, av.open(output, "w") as target:
        pictures = target.add_stream_from_template(source.streams.video[0])
        audio = target.add_stream("aac", RATE, layout="mono")
        for packet in source.demux():
            if packet.size:
                packet.stream = pictures
                target.mux(packet)
        frame = av.AudioFrame.from_ndarray(np.float32([sound]), "fltp", "mono")
        frame.sample_rate, frame.pts = RATE, 0
        target.mux(audio.encode(frame) + audio.encode())
