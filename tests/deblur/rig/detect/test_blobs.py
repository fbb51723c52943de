from dataclasses import replace

import numpy as np
import pytest

from blur3d.deblur.capture.clips import VideoClip
from blur3d.deblur.capture.lens import Lens
from blur3d.deblur.rig.detect.detections import Detections
from blur3d.deblur.rig.detect.stream import Stream
from blur3d.deblur.synthetic import PHONES, Throw, film_throws


@pytest.mark.slow
def test_a_codecs_blocks_do_not_break_a_slow_balls_track(tmp_path):
    clock = {"fps": 60, "duration_s": 1.3, "exposure_s": 0.008, "readout_s": 0.008}
    phones = [replace(p, size=(320, 180), start_s=p.start_s / 4, **clock) for p in PHONES]
    film_throws(tmp_path, [Throw()], phones)
    for phone in phones[1:]:
        clip, lens = VideoClip(tmp_path / f"{phone.name}.mp4"), Lens(phone.camera, *phone.size)
        (tracks,) = Detections.of([Stream("", clip, lens, range(78), np.arange(78) / 60)]).tracks
        assert list(map(len, tracks)) == [78]
