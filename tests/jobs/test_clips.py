"""`blur3d blur` on videos and frames, and `--write-flow`."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from filmed import Scene, psnr

import blur3d
from blur3d.io.images import read_image, write_image
from blur3d.io.labels import read_flow
from blur3d.io.video import probe_video, read_stored, read_video
from blur3d.jobs import manifest
from blur3d.jobs.clips import blur_video, frames, job
from blur3d.restore import plan
from blur3d.shutter import long_exposure
from blur3d.synth.motion import Move

SCENE = Scene(lambda t: (20 + 14 * t, 30))
LOSSLESS = {"codec": "libx264rgb", "layout": "rgb24", "options": {"qp": "0"}}
WAYS = ("--streak", 9), ("--shutter", 0.5)


@pytest.fixture
def sharp():
    """Five frames, which are also in the folder frames/."""
    pictures = SCENE.sharp(range(5))
    for number, picture in enumerate(pictures, start=8):
        write_image(f"frames/f{number}.png", picture)
    return pictures


def pictures(folder):
    return np.stack([frame.shown() for frame in read_stored(probe_video(Path(folder)))])


def flows(folder):
    return np.stack([read_flow(file) for file in sorted(Path(folder).glob("*.flo"))])


def test_one_motion_is_taken_at_each_frames_own_time(lab, sharp):
    stamps = [0, 1, 2, 5, 6]
    video = lab.video("a.mp4", sharp, stamps=stamps, **LOSSLESS)
    report = blur_video(video, "b.mkv", platform="legged", exposure=(0.02, 0.03), write_flow="flow")
    move, camera = Move(**report.facts["move"]), blur3d.Camera(**report.facts["camera"])
    assert 0.02 < move.exposure < 0.03
    motion, size = blur3d.Motion.of("legged"), sharp.shape[1:3]
    for number, (image, flow) in enumerate(
        zip(read_video(Path("b.mkv")), flows("flow"), strict=True)
    ):
        path = motion.path(move, camera, size, stamps[number] / 30).scaled(0)
        noise = motion.noise_of(move, number)
        truth = blur3d.blur(sharp[number] / np.float32(255), None, camera, path, noise=noise)
        assert np.abs(image - 255 * truth).max() < 0.7
        assert flow == pytest.approx(blur3d.Warp(path, camera, size).flow, abs=1e-3)


def test_a_gyro_log_is_read_from_the_first_frames_time(command, sharp):
    """The yaw rate is the time itself, so each frame's flow tells when it was taken."""
    rows = (f"{round(t * 1e9)},0,{t},0,0,0,9.8\n" for t in np.arange(0, 2, 0.005))
    Path("imu.csv").write_text("#timestamp [ns],w_x [rad/s],w_y,w_z,a_x,a_y,a_z\n" + "".join(rows))
    options = "--imu", "imu.csv", "--exposure", 0.02, "--camera", "200,200,80,48", "--fps", 10
    assert (
        command("blur", "frames", "-o", "b.mp4", *options, "--at", 1, "--write-flow", "f")[0] == 0
    )
    across = [read_flow(Path(f"f/f{number}.flo"))[48, 80, 0] for number in range(8, 13)]
    assert across == pytest.approx(-200 * 0.02 * (1 + np.arange(5) / 10), abs=0.02)
    status, errors = command("blur", "frames", "-o", "c.mp4", *options, "--at", 1.8)
    assert (status, "imu.csv" in errors, list(Path().glob("*c.mp4*"))) == (1, True, [])


def test_the_shutter_gives_what_the_library_does_in_any_stretches(command, sharp, monkeypatch):
    monkeypatch.setattr(plan, "STRETCH_EXPOSURES", (2, 2))
    assert command("blur", "frames", "-o", "b", "--shutter", 0.5)[0] == 0
    expected = np.stack([each.image for each in long_exposure(sharp, 0.5)])
    assert np.abs(pictures("b") - expected.astype(int)).max() <= 1
    blur_video("frames", "part", shutter=0.5, frames=slice(2, 4))
    assert np.array_equal(pictures("part"), pictures("b")[2:4])


@pytest.mark.parametrize("way", WAYS)
def test_a_result_keeps_what_its_source_has_but_the_location(lab, command, sharp, way):
    """Stored on its side, with HLG in 10 bits, uneven times and sound."""
    stored = [np.ascontiguousarray(np.rot90(frame, -1)) for frame in sharp]
    coding = {"layout": "yuv420p10le", "color_trc": 18, "color_primaries": 9, "colorspace": 9}
    tags = {"title": "Kick", "location": "+48.8584+002.2945/"}
    more = {"stamps": [0, 3, 6, 10, 13], "tick": Fraction(1, 90), "sound": "aac", "tags": tags}
    video = lab.video("a.mov", stored, turn=(90,), options={"crf": "4"}, **coding, **more)
    assert command("blur", video, "-o", "b.mov", *way, "--write-flow", "flow") == (0, "")
    before, after = probe_video(video), probe_video(Path("b.mov"))
    assert (after.coding, after.display) == (before.coding, before.display)
    assert after.times == pytest.approx(before.times)
    assert b"48.858" not in Path("b.mov").read_bytes()
    with av.open("b.mov") as result:
        assert (len(result.streams.audio), result.metadata["title"]) == (1, "Kick")
    light = [[f.light().mean() for f in read_stored(info)] for info in (before, after)]
    assert light[1] == pytest.approx(light[0], rel=0.02)  # A mean of codes would lose light.
    flow = flows("flow")[1]
    assert flow.shape == (*sharp.shape[1:3], 2)
    if way[0] == "--shutter":
        assert np.median(flow[35:55, 39:59], axis=(0, 1)) == pytest.approx((7, 0), abs=0.5)
    else:
        assert np.median(np.hypot(*flow.T)) == pytest.approx(9, abs=0.5)


def test_values_above_white_leave_no_sharp_trace(lab):
    frame = lab.flat("yuv420p", (60, 128, 128), (64, 96))
    luma = np.frombuffer(frame.planes[0], np.uint8).reshape(64, -1)
    luma[20:40, 40:44] = 254
    blur_video(lab.video("a.mp4", [frame], options={"qp": "0"}), "b.mp4", streak=30, lamps=False)
    blurred = lab.decode(Path("b.mp4"))[0].to_ndarray()[:64].astype(int)
    steps = np.abs(np.diff(blurred[30, 38:46]))
    assert blurred.max() < 236
    assert steps.max() < 15


@pytest.mark.parametrize("siting", ["left", "center", "topleft"])
def test_colours_stay_in_their_place(lab, siting):
    options = {"qp": "0", "chroma_sample_location": siting}
    (frame,) = read_stored(probe_video(lab.video("a.mp4", lab.textured(1), options=options)))
    coding, rgb = frame.info.coding, 0.9 * frame.rgb()
    assert coding.siting == siting
    given, paler = (
        f.to_ndarray()[32:] - 128.0 for f in (frame.planes, coding.replaced(frame.planes, rgb))
    )
    assert np.abs(paler - 0.9 * given).mean() < 0.6  # Half a pixel's shift gives over 1.
    same = coding.replaced(frame.planes, frame.rgb())
    assert np.array_equal(same.to_ndarray(), frame.planes.to_ndarray())


def test_numbered_pictures_are_a_clip_only_when_asked(command, sharp):
    for output, *asked in ["apart"], ["clip", "--clip"]:
        assert command("blur", "frames", "-o", output, "--platform", "car", *asked)[0] == 0
        assert {file.name for file in Path(output).glob("*.png")} == {
            file.name for file in Path("frames").iterdir()
        }
        moves = [record["move"] for record in manifest.read_records(Path(output, manifest.NAME))]
        assert len(moves) == (1 if asked else 5)


def test_grey_frames_stay_grey_and_each_has_its_own_noise():
    for number in range(3):
        write_image(f"grey/{number}.png", np.full((40, 48), 30000, np.uint16))
    for options in {"streak": 3}, {"shutter": 0.5}:
        blur_video("grey", "b", noise=(1e-3, 0), overwrite=True, **options)
        first, second = (read_image(f"b/{number}.png").pixels for number in (0, 1))
        assert (first.shape, first.dtype) == ((40, 48), np.uint16)
        assert abs(np.corrcoef(first.ravel(), second.ravel())[0, 1]) < 0.1


def test_boxes_follow_each_frames_skew():
    picture = np.zeros((96, 160), np.uint8)
    picture[16:28, 70:90] = 255
    for number in range(4):
        write_image(f"box/{number}.png", picture)
    rows = [f"{n},7,70,16,20,12,1,-1,0.25" for n in (4, 2, 3, 1)] + ["1,8,-9,70,20,12,0,-1,1"]
    Path("gt.txt").write_text("\n".join(rows))
    motion = {"turn": 4, "exposure": 0.001, "readout": 0.03, "fps": 5, "lamps": False}
    blur_video("box", "b", boxes="gt.txt", write_boxes="moved.txt", **motion)
    moved, given = (np.loadtxt(name, delimiter=",") for name in ("moved.txt", "gt.txt"))
    assert np.array_equal(np.delete(moved, range(2, 6), 1), np.delete(given, range(2, 6), 1))
    for frame, _, left, top, width, height, *_ in moved[:4]:
        y, x = np.nonzero(read_image(f"b/{frame - 1:.0f}.png").pixels > 187)
        seen = x.min(), y.min(), x.max() + 1, y.max() + 1
        assert (left, top, left + width, top + height) == pytest.approx(seen, abs=1.2)
    assert np.ptp(moved[:4, 2:4], axis=0).max() > 4
    assert moved[4, 4] == pytest.approx(20, abs=0.01)  # It is not cut at the picture's edge.


@pytest.mark.parametrize("output", ["b.mkv", "b.mp4", "b"])
def test_a_killed_run_goes_on_and_replays(command, sharp, monkeypatch, contents, output):
    monkeypatch.setattr(job, "_STRETCH_FRAMES", 2)
    blurred, by_camera = [], frames.by_camera

    def watched(task, name, writer, numbers, threads):
        blurred.append(numbers.start)
        if blurred == [0, 2, 3]:
            raise KeyboardInterrupt
        return by_camera(task, name, writer, numbers, threads)

    monkeypatch.setattr(frames, "by_camera", watched)
    run = "blur", "frames", "-o", f"out/{output}", "--clip", "--platform", "drone", "--workers", 1
    assert (command(*run)[0], Path("out", output).exists()) == (130, False)
    assert command(*run) == command(*run) == (0, "")
    assert blurred == [0, 2, 3, 3]
    made = contents("out")
    assert command(*run, "--write-flow", "flow") == (0, "")
    assert (contents("out"), len(flows("flow"))) == (made, 5)
    assert "other inputs or settings" in command(*run, "--seed", 1)[1]
    record = next(Path("out").rglob(f"[!.]*{manifest.NAME[1:]}"))
    assert command("replay", record, "-o", "again") == (0, "")


def test_a_folder_of_videos_is_mirrored(lab, command):
    Path("videos/deep").mkdir(parents=True)
    lab.video("videos/deep/a.mov", 3), lab.video("videos/b.flv", 4, codec="flv")
    Path("videos/c.mp4").write_bytes(b"damaged")
    status, errors = command("blur", "videos", "-o", "out", "--write-flow", "flow")
    assert (status, errors.count("\n"), "c.mp4" in errors) == (1, 1, True)
    assert [probe_video(Path("out", n)).frame_count for n in ("deep/a.mov", "b.mp4")] == [3, 4]
    assert len(flows("flow/deep/a")) == 3


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("a.mp4 -o a.mp4 --overwrite", "is an input"),
        ("frames -o frames --clip --overwrite", "is an input"),
        ("a.mp4 -o b.mp4 --boxes gt.txt --write-boxes gt.txt --overwrite", "is an input"),
        ("a.mp4 -o b.jpg", "name a video"),
        ("a.mp4 -o b.mp4 --shutter 180", "180° is 0.5"),
        ("a.mp4 -o b.mp4 --shutter 0", "above 0"),
        ("a.mp4 -o b.mp4 --shutter 0.5 --streak 3", "leave --streak out"),
        ("a.mp4 -o b.mp4 --level L1 --depth ground", "describes one exposure"),
        ("a.mp4 -o b.mp4 --frames 9:", "selects none"),
        ("a.mp4 -o b.mp4 --boxes gt.txt", "give both"),
        ("a.mp4 -o b.mp4 --boxes late.txt --write-boxes c.txt", "line 1: frames count from 1 to 3"),
        ("a.mp4 -o b.png --preview", "--frames 0:30"),
        ("in/a.png -o b.png --shutter 0.5", "is one picture"),
        ("in -o b.mp4", "not numbered"),
        ("in -o b --write-flow b", "a folder of its own"),
    ],
)
def test_a_mistake_is_one_line_and_changes_nothing(lab, command, sharp, contents, arguments, cause):
    lab.video("a.mp4", 3)
    Path("gt.txt").write_text("1,1,2,2,5,5\n"), Path("late.txt").write_text("4,1,2,2,5,5\n")
    before = contents(".")
    status, errors = command("blur", *arguments.split())
    assert (status, errors.count("\n"), contents(".")) == (1, 1, before)
    assert cause in errors


def test_images_get_their_flow_too(command):
    """Given back as --flow, it makes nearly the same pictures."""
    run = "blur", "in", "-o", "out", "--turn", 8, "--exposure", 0.01
    assert command(*run) == command(*run, "--write-flow", "flow") == (0, "")
    assert command("blur", "in", "-o", "again", "--flow", "flow") == (0, "")
    for name in "a.png", "deep/ü c.png":
        given, blurred, again = (read_image(f"{f}/{name}").pixels for f in ("in", "out", "again"))
        assert psnr(again, blurred) > psnr(given, blurred) + 10
    assert command("blur", "in/a.png", "-o", "a.png", *run[4:], "--write-flow", "one") == (0, "")
    assert Path("one/a.png.flo").read_bytes() == Path("flow/a.png.flo").read_bytes()
    assert command("replay", "flow", "-o", "replayed") == (0, "")
