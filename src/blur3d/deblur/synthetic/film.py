"""Filming the stage into a Neural 3D Video folder with its truth."""

import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import Bool, Float

from blur3d.colour import to_srgb
from blur3d.deblur.synthetic.actors import Mover, movers, screen
from blur3d.deblur.synthetic.solids import Solid
from blur3d.deblur.synthetic.stage import Stage, poses, room
from blur3d.deblur.synthetic.trace import RayBundle
from blur3d.io.files import write_bytes, write_text
from blur3d.io.images import write_image
from blur3d.io.outputs import Folder, guard
from blur3d.io.video import Frame, write_video
from blur3d.progress import progress

_SUBPIXELS = np.array([(-1, -3), (3, -1), (1, 3), (-3, 1)]) / 8
_INSTANTS = 24
"""In one exposure. The subpixels take turns at them."""
_FILES = r"cam\d+\.mp4|poses_bounds\.npy|truth/(motion\.csv|shutter\.txt|(sharp|moving)/\d+\.png)"


def make_capture(
    folder: Path, stage: Stage | None = None, *, overwrite: bool = False, show: bool = False
) -> Path:
    """Writes camNN.mp4, poses_bounds.npy and truth/ (of cam00) into `folder`, and returns it."""
    stage = stage or Stage()
    with guard(Folder(Path(folder), _FILES), job=stage, overwrite=overwrite) as writing:
        if not writing.done:
            _film(writing.drafts[0], stage, show)
    return folder


def _film(folder: Path, stage: Stage, show: bool) -> None:
    solids, objects, rig = room(stage), movers(stage), poses(stage)
    frames = range(stage.frames)
    offsets = ((np.arange(_INSTANTS) + 0.5) / _INSTANTS - 0.5) * stage.shutter
    exposures = [_instants(stage, objects, frame, offsets) for frame in frames]
    with progress("Filming", len(rig), show=show) as advance:
        for index, pose in enumerate(rig):
            film = Film.of(stage, pose, solids)
            blurred = (film.expose(instants)[0] for instants in exposures)
            write_video(folder / f"cam{index:02}.mp4", blurred, stage.fps, crf=8, full_chroma=True)
            for frame in frames if index == 0 else ():
                sharp, _ = film.expose(_instants(stage, objects, frame, np.zeros(len(_SUBPIXELS))))
                _, moving = film.expose(exposures[frame])
                write_image(folder / f"truth/sharp/{frame:03}.png", sharp)
                write_image(folder / f"truth/moving/{frame:03}.png", moving * np.uint8(255))
            advance()
    _write_motion(folder / "truth/motion.csv", objects, frames)
    write_text(folder / "truth/shutter.txt", f"{stage.shutter}\n")
    _write_poses(folder / "poses_bounds.npy", stage, rig)


@dataclass(frozen=True)
class Film:
    """One camera, with a ray through every subpixel."""

    shots: list[RayBundle]
    shape: tuple[int, int]

    @classmethod
    def of(cls, stage: Stage, pose: Float[np.ndarray, "4 4"], solids: list[Solid]) -> "Film":
        pixels = np.indices((stage.height, stage.width))[::-1].reshape(2, -1).T
        rays = (stage.camera.rays(pixels + offset) @ pose[:3, :3].T for offset in _SUBPIXELS)
        return cls(
            [RayBundle(pose[:3, 3], ray, solids) for ray in rays], (stage.height, stage.width)
        )

    def expose(self, instants: list[list[Solid]]) -> tuple[Frame, Bool[np.ndarray, "height width"]]:
        """The mean in linear light of the objects' instants, and the pixels that they touch."""
        light = np.mean([shot.background for shot in self.shots], axis=0)
        touched = np.zeros(len(light), bool)
        rays = np.flatnonzero(self._near(instants))
        if len(rays):
            light[rays] = 0
            for index, objects in enumerate(instants):
                sample, on_object = self.shots[index % len(self.shots)].light(rays, objects)
                light[rays] += sample / len(instants)
                touched[rays] |= on_object
        frame = (to_srgb(light.clip(0, 1)) * 255).round().astype(np.uint8)
        return frame.reshape(*self.shape, 3), touched.reshape(self.shape)

    def _near(self, instants: list[list[Solid]]) -> Bool[np.ndarray, " pixels"]:
        near = np.zeros(len(self.shots[0].directions), bool)
        for solid_over_time in zip(*instants, strict=True):
            centres = np.array([solid.centre for solid in solid_over_time])
            sweep = np.linalg.norm(centres - centres.mean(0), axis=1).max()
            radius = float(np.linalg.norm(solid_over_time[0].radii) + sweep)
            for shot in self.shots:
                near |= shot.near(centres.mean(0), radius)
        return near


def _instants(
    stage: Stage, objects: list[Mover], frame: int, offsets: np.ndarray
) -> list[list[Solid]]:
    """What changes, at these offsets from the middle of a frame."""
    panel = screen(stage, frame)
    return [
        [part for mover in objects for part in mover.parts(frame + offset)] + panel
        for offset in offsets
    ]


def _write_motion(path: Path, objects: list[Mover], frames: range) -> None:
    rows = ["object,frame,x,y,z,vx,vy,vz"]
    for index, mover in enumerate(objects):
        for frame in frames:
            numbers = (*mover.position(frame), *mover.velocity(frame))
            rows.append(f"{index},{frame}," + ",".join(f"{number:.5f}" for number in numbers))
    write_text(path, "\n".join(rows) + "\n")


def _write_poses(path: Path, stage: Stage, rig: list[Float[np.ndarray, "4 4"]]) -> None:
    rows = []
    for pose in rig:
        right, down, forward, eye = pose[:3].T
        lens = (stage.height, stage.width, stage.camera.fx)
        rows.append([*np.column_stack([down, right, -forward, eye, lens]).flat, *stage.bounds])
    np.save(content := io.BytesIO(), rows)
    write_bytes(path, content.getbuffer())
