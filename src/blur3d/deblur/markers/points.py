"""The points that are measured: those of a user's table, or else each object's own."""

import warnings
from pathlib import Path

import numpy as np

from blur3d.deblur.markers import picking
from blur3d.deblur.markers.camera_video import CameraVideo
from blur3d.deblur.markers.joints import read_joints
from blur3d.deblur.markers.marker import Marker
from blur3d.deblur.scene.scene import Scene
from blur3d.errors import Blur3dError
from blur3d.measure import point_table
from blur3d.measure.keypoints import is_keypoints
from blur3d.measure.point_table import CLICKS, PLACES, numbers_in

_SPREAD = 12


def markers_of(scene: Scene, points: Path | str | None = None) -> list[Marker]:
    """The points of a table or of keypoint files. Else each object's centre, and some that bend.

    A point that cannot be followed is left out with a warning, unless all are.
    """
    if points is not None:
        markers, refusals = read_points(scene, Path(points))
        for refusal in refusals:
            warnings.warn(refusal, stacklevel=2)
        return markers
    markers = [Marker(scene, index) for index in range(len(scene.objects))]
    for index in (index for index, each in enumerate(scene.objects) if each.bends):
        for order, pick in enumerate(picking.spread(scene, index, _SPREAD)):
            markers.append(Marker(scene, index, f"object{index}_{order}", pick.offset))
    return markers


def read_points(scene: Scene, path: Path) -> tuple[list[Marker], list[str]]:
    """The points of a table or of keypoint files that can be followed, and why others cannot."""
    if is_keypoints(path):
        return read_joints(scene, path)
    names: set[str] = set()

    def marker(name: str, cells: dict[str, str]) -> Marker:
        if name in names:
            raise Blur3dError("give each point a name of its own, and one row")
        pick = (_click if cells.get("camera") else _place)(scene, cells)
        names.add(name)
        return Marker(scene, pick.number, name, pick.offset)

    return point_table.read_points(path, (PLACES, CLICKS), marker)


def _place(scene: Scene, cells: dict[str, str]) -> picking.Pick:
    frame, *place = numbers_in(cells, "frame", "x", "y", "z")
    first, last = scene.frames[0], scene.frames[-1]
    if not first <= frame <= last:
        raise Blur3dError(f"the scene has no frame {frame:g}; choose from {first} to {last}")
    if not (pick := picking.at_place(scene, np.array(place), (frame - first) / scene.frames.step)):
        raise Blur3dError(
            f"nothing that moves is near that place in frame {frame:g}; "
            "give it in the frame and units of the capture's poses"
        )
    return pick


def _click(scene: Scene, cells: dict[str, str]) -> picking.Pick:
    """The frame and the pixel are those of the camera's own video."""
    name, (frame, u, v) = cells["camera"], numbers_in(cells, "frame", "u", "v")
    video = CameraVideo(scene, name)
    lens, (first, last) = video.recording.lens, video.recording.numbers[[0, -1]]
    if not first <= frame <= last:
        raise Blur3dError(
            f"frame {frame:g} of {name} was not fitted; choose from {first} to {last}"
        )
    if not (-0.5 <= u <= lens.width and -0.5 <= v <= lens.height):
        raise Blur3dError(f"u and v lie outside {name}'s {lens.width}×{lens.height} pixels")
    pixels = video.fitted(np.array([[u, v]]))
    count = float(video.counts(np.array([frame]), pixels)[0])
    if not (pick := picking.at_pixel(scene, video.view, pixels[0], count)):
        raise Blur3dError(
            f"nothing that moves is at that pixel in frame {frame:g} of {name}; "
            "count frames from 0, and pixels from the top left"
        )
    return pick
