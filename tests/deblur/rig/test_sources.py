from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from blur3d.deblur.rig import Known
from blur3d.deblur.rig.cameras import LOG_FOCAL, RADIAL
from blur3d.deblur.rig.sources import RigSources
from blur3d.io.video import write_video


@pytest.fixture
def videos(tmp_path):
    for name in "abc":
        write_video(tmp_path / "videos" / f"{name}.mp4", np.zeros((8, 180, 320, 3), np.uint8), 30)
    return tmp_path / "videos"


def focal_priors(folder):
    """The nominal focal length, each camera's prior for it, and whether that is a firm one."""
    sources = RigSources.of(folder, Known())
    prior = replace(sources.bundle(), placed=(0, 1, 2)).unknowns()
    nominal = sources.rig.cameras[0].lens.camera.fx
    return (
        nominal,
        nominal * np.exp(prior.mean[:, LOG_FOCAL]),
        (prior.sigma[:, LOG_FOCAL] < 0.2).tolist(),
    )


def box(name, *parts):
    return (8 + len(content := b"".join(parts))).to_bytes(4) + name + content


@pytest.mark.parametrize(("kind", "value", "mm"), [(1, b"77", 77), (21, b"M", 77), (1, b"x", 0)])
def test_the_lens_in_a_tracks_metadata_is_evidence(videos, kind, value, mm):
    prefix = b"com.apple.quicktime.camera."
    names = (box(b"mdta", prefix + key) for key in (b"lens_model", b"focal_length.35mm_equivalent"))
    keys = box(b"keys", (2).to_bytes(8), *names)
    items = box(b"ilst", box((2).to_bytes(4), box(b"data", kind.to_bytes(4), bytes(4), value)))
    clip = (videos / "b.mp4").read_bytes()
    (videos / "b.mp4").write_bytes(clip + box(b"udta", box(b"trak", box(b"meta", keys, items))))
    nominal, focals, stated = focal_priors(videos)
    assert focals[1] == pytest.approx(mm * 367.2 / 43.27 or nominal, rel=1e-3)
    assert stated == [False, bool(mm), False]


@pytest.mark.parametrize("size", [(320, 180), (180, 320)])
def test_the_lens_in_a_frames_exif_is_evidence(tmp_path, size):
    for name, millimetres in ("a", 0), ("b", 77):
        exif = Image.Exif()
        exif.get_ifd(0x8769)[0xA405] = millimetres  # FocalLengthIn35mmFilm; 0 is unknown.
        (tmp_path / name).mkdir()
        for frame in range(8):
            Image.new("RGB", size).save(tmp_path / name / f"{frame}.jpg", exif=exif)
    nominal, focals, stated = focal_priors(tmp_path)
    assert focals == pytest.approx([nominal, 77 * 367.2 / 43.27], rel=1e-3)
    assert stated == [False, True]


@pytest.mark.parametrize("kind", ["lab", "one for all", "folder"])
def test_given_lenses_are_held(videos, tmp_path, kind):
    folder, known = videos, Known()
    if kind == "lab":
        lens = "size = [640, 360]\nmatrix = [[500, 0, 321.5], [0, 500, 179.5], [0, 0, 1]]\n"
        tables = (f"[{name}]\n{lens}distortions = [-0.1, 0, 0, 0]\n" for name in "abc")
        (folder / "lenses.toml").write_text("".join(tables))
    else:
        (tmp_path / "a.json").write_text('{"fx": 250, "fy": 250, "cx": 160.5, "cy": 89.5}')
        known = Known(intrinsics=tmp_path if kind == "folder" else tmp_path / "a.json")
    sources = RigSources.of(folder, known)
    (streams, _), free = sources.streams(None), sources.bundle().free
    assert (streams[0].lens.camera.fx, streams[0].lens.camera.cx) == (250, 160.5)
    assert free[:, LOG_FOCAL].tolist() == [False, kind == "folder", kind == "folder"]
    assert free[:, RADIAL].any() == (kind != "lab")
