import av
import numpy as np
import pytest

from blur3d.deblur.capture.clips import VideoClip
from blur3d.deblur.rig.detect.sound import loudness_rises, sound_offset


def test_sound_tells_the_offset(tmp_path):
    random = np.random.default_rng(0)
    claps = np.zeros(8 * 16000)
    for start in random.integers(0, 7 * 16000, 6):
        claps[start : start + 400] += random.normal(0, 0.3, 400)
    rises = []
    for name, start in ("a", 0), ("b", 37000):
        with av.open(tmp_path / f"{name}.mp4", "w") as container:
            video, audio = (
                container.add_stream("mpeg4", 30),
                container.add_stream("aac", 16000, layout="mono"),
            )
            container.mux(video.encode(av.VideoFrame(640, 480, "yuv420p")) + video.encode())
            samples = claps[start:][:80000] + random.normal(0, 0.01, 80000)
            frame = av.AudioFrame.from_ndarray(np.float32([samples]), "fltp", "mono")
            frame.sample_rate, frame.pts = 16000, 0
            container.mux(audio.encode(frame) + audio.encode())
        rises.append(loudness_rises(VideoClip(tmp_path / f"{name}.mp4")))
    assert sound_offset(*rises) == pytest.approx(37000 / 16000, abs=0.01)
    assert sound_offset(rises[0], random.normal(size=1000)) is None
