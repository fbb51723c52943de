from functools import cache

import cv2
import numpy as np
import pytest

from blur3d.io.video import read_video
from blur3d.restore.synthetic import Swing, to_codes

LOSSLESS = {"codec": "libx264rgb", "layout": "rgb24", "options": {"crf": "0"}}


class Studio:
    """Films the drawn scene at 160×120."""

    scene = Swing(0.5)
    times = tuple(range(3, 11))

    def __init__(self, lab):
        self.lab = lab

    def filmed(self, shutter=0.8, times=times):
        return [_filmed(time, shutter) for time in times]

    def sharp(self, times=times):
        return self.filmed(0, times)

    def handheld(self, times=times):
        """The filmed and the sharp frames of a camera that sways and turns before the scene."""
        return [[_carried(time, shutter) for time in times] for shutter in (0.7, 0)]

    def video(self, name="in.mp4", frames=None, **options):
        return self.lab.video(name, frames or self.filmed(), **(options or LOSSLESS))

    def lossless(self, name, frames=None, **options):
        return self.video(name, frames, **LOSSLESS, **options)

    def gains(self, before, after, truth=None):
        """Of each frame, in dB. Videos are given by their paths."""
        clips = [c if isinstance(c, list) else list(read_video(c)) for c in (before, after)]
        truth = np.array(truth or self.sharp(), float)
        errors = [((np.array(clip) - truth) ** 2).mean(axis=(1, 2, 3)) for clip in clips]
        return 10 * np.log10(errors[0] / errors[1])


@cache
def _filmed(time, shutter):
    return to_codes(Studio.scene.exposed(time, shutter))


@cache
def _carried(time, shutter):
    def seen(instant):
        move = cv2.getRotationMatrix2D((160, 120), 4 * np.sin(instant / 2), 1)
        move[:, 2] += -80 + 9 * (instant - 6.5), -60 + 12 * np.sin(0.7 * instant)
        light = Swing().sharp(instant / 3)[0]
        return cv2.warpAffine(light, move, (160, 120), flags=cv2.INTER_CUBIC)

    instants = np.unique(time + shutter * np.linspace(-0.46, 0.46, 12))
    return to_codes(np.mean([seen(instant) for instant in instants], axis=0))


@pytest.fixture
def studio(lab, monkeypatch):
    monkeypatch.chdir(lab.root)
    return Studio(lab)


@pytest.fixture
def known_shutter(monkeypatch):
    """Spares the search, where a test is about something else."""
    monkeypatch.setattr("blur3d.restore.span.find_shutter", lambda *_: 0.8)
