"""Calibration from several people: in rendered rooms drawn at random, and beside a real man."""

import json
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import tyro
from scipy.spatial.transform import Rotation

from blur3d.deblur.synthetic import Phone, Walker, film_people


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
        walkers.append(walker(random.choice([-3.5, 3.5]) * np.array([1, 1]), (0.6, 0.6)))
    count, in_step = random.integers(3, 5), random.random() < 0.4
    angles = np.radians(random.uniform(60, 110 if count == 3 else 90)) * np.arange(count)
    phones = []
    for name, angle in zip("abcd", angles + random.uniform(0, 2 * np.pi), strict=False):
        eye = *random.uniform(3.7, 4.2) * np.array([np.sin(angle), -np.cos(angle)]), random.uniform(1, 2.2)
        lens = {"zoom": random.uniform(0.65, 0.95), "k1": random.uniform(-0.04, 0.02)}
        target = tuple(random.normal((0, 0, 0.85), 0.1))
        phone = Phone(name, eye, 15, 0, 4, readout_s=0, size=(400, 300), target=target, **lens)
        late = {"start_s": random.uniform(0, 1), "duration_s": random.uniform(3.5, 4.5)}
        phones.append(phone if in_step else replace(phone, **late))
    return walkers, phones
