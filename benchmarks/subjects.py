"""Whether subjects come out whole and apart: a man on one foot, and two figures who pass."""

from pathlib import Path
from typing import Literal

import numpy as np
import tyro
from scipy.spatial.transform import Rotation

from blur3d import deblur
from blur3d.deblur.markers.points import read_points
from blur3d.deblur.synthetic import Stage, make_capture, paint
from blur3d.deblur.synthetic.film import Film
from blur3d.deblur.synthetic.solids import Solid
from blur3d.deblur.synthetic.stage import poses, room
from blur3d.io.video import write_video

STANDING = {"cam01": ((104, 279), (113, 251)), "cam03": ((136, 299), (125, 255))}
"""The left ankle and knee in frame 10 of balance, model-labelled. That foot lands in frame 0, and
stands until frame 14. A frame of balance is the mean of five of lab, at a quarter of the size."""
STAGE = Stage(cameras=4, frames=12, width=200, height=150, objects=0, ring=True, shutter=0.5)


def standing(scene: deblur.Scene, work: Path, size: int = 1, rate: int = 1) -> None:
    """The scene has so many times balance's width and frame rate."""
    frame, stands = 10 * rate + rate // 2, np.s_[rate : 15 * rate]
    for camera, pixels in STANDING.items():
        places = size * (np.array(pixels) + 0.5) - 0.5
        rows = [
            f"{name},{frame},{camera},{u},{v}"
            for name, (u, v) in zip(("ankle", "knee"), places, strict=True)
        ]
        (table := work / "points.csv").write_text("\n".join(["point,frame,camera,u,v", *rows]))
        markers, refusals = read_points(scene.in_metres(), table)
        if refusals:
            print(camera, *refusals)
            continue
        ankle, knee = (marker.readings for marker in markers)
        speeds, shank = (
            ankle.speeds[stands],
            np.linalg.norm(knee.positions - ankle.positions, axis=1),
        )
        print(
            f"{camera}: the standing ankle moves at {np.median(speeds):.3f} m/s (median), "
            f"{speeds.max():.3f} at most; the shank is {shank.mean():.3f} m long, and its standard "
            f"deviation is {shank[stands].std() / shank.mean():.1%} while it stands, "
            f"{shank.std() / shank.mean():.1%} in all"
        )


def hips(who: int, frame: float) -> np.ndarray:
    """They walk in opposite directions, and their arms brush."""
    return np.array([0.09 * (frame - 5.5), 0.29, 0]) * (-1) ** who + (0, 0, 0.9)


def figure(who: int, frame: float) -> list[Solid]:
    random, middle = np.random.default_rng(who), hips(who, frame)
    dark, light = [((0.5, 0, 0), (1, 0.5, 0.2)), ((0, 0.05, 0.4), (0.2, 0.7, 0.9))][who]
    cloth = paint.mottled(dark, light, (2, 4), random)
    parts = [
        Solid("post", (0.12, 0.18, 0.3), np.add(middle, (0, 0, 0.27)), cloth),
        Solid("ball", (0.11, 0.11, 0.13), np.add(middle, (0, 0, 0.68)), cloth),
    ]
    swing = 0.45 * np.sin(0.35 * frame + 1.5)
    for side in -1, 1:
        for out, top, half, radius, sign in (0.1, 0, 0.45, 0.075, 1), (0.23, 0.55, 0.32, 0.055, -1):
            turn = Rotation.from_rotvec([0, sign * side * swing, 0]).as_matrix()
            centre = np.add(middle, (0, side * out, top)) - half * turn[:, 2]
            parts.append(Solid("post", (radius, radius, half), centre, cloth, turn))
    return parts


def passing(work: Path, effort: float) -> None:
    """The detector takes such figures for no people, so each is clicked."""
    if not (folder := work / "passing-capture").exists():
        make_capture(folder, STAGE)
        offsets = STAGE.shutter * np.linspace(-0.44, 0.44, 8)
        for number, pose in enumerate(poses(STAGE)):
            film = Film.of(STAGE, pose, room(STAGE))
            times = (frame + offsets for frame in range(STAGE.frames))
            frames = (film.expose([figure(0, t) + figure(1, t) for t in own])[0] for own in times)
            write_video(folder / f"cam{number:02}.mp4", frames, STAGE.fps, crf=8, full_chroma=True)
    view = deblur.Viewpoint(STAGE.camera, poses(STAGE)[0], STAGE.width, STAGE.height)
    chests = (view.project(np.add(hips(who, 2), (0, 0, 0.25)))[0] for who in (0, 1))
    clicks = tuple(f"cam00:2:{u:.0f},{v:.0f}" for u, v in chests)
    scene = deblur.fit(folder, work / "passing", deblur.FitOptions(effort=effort, subjects=clicks))
    for number, each in enumerate(scene.objects):
        paths = [[hips(who, frame) for frame in each.frames] for who in (0, 1)]
        gaps = np.linalg.norm((each.position(each.times) - paths)[..., :2], axis=2).max(axis=1)
        print(
            f"object {number}, in {len(each.frames)} of {STAGE.frames} frames, stays within "
            f"{gaps.min():.3f} m of figure {gaps.argmin()}'s axis"
        )


def main(
    work: tyro.conf.Positional[Path],
    data: Path = Path("../shared/data"),
    parts: tuple[Literal["standing", "lab", "passing"], ...] = ("standing", "passing"),
    effort: float = 1.0,
) -> None:
    work.mkdir(parents=True, exist_ok=True)
    options = deblur.FitOptions(effort=effort)
    if "lab" in parts:
        standing(deblur.fit(data / "footage/lab", work / "lab", options), work, 4, 5)
    if "standing" in parts:
        standing(deblur.fit(data / "footage/balance", work / "balance", options), work)
    if "passing" in parts:
        passing(work, effort)


if __name__ == "__main__":
    tyro.cli(main)
