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
    clock = {"fps": 60, "duration_s": 1.3, "start_s": 0.14, "exposure_s": 0.008}
    phone = replace(PHONES[2], size=(320, 180), **clock)
    clip = VideoClip(film_throws(tmp_path, [Throw()], [phone]) / "c.mp4")
    stream = Stream("c", clip, Lens(phone.camera, *phone.size), range(78), np.arange(78) / 60)
    ((track,),) = Detections.of([stream]).tracks
    assert len(track) == 78
