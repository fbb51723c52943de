"""A fitted scene, which can be seen from anywhere at any instant."""

from copy import deepcopy
from dataclasses import astuple, dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
from jaxtyping import Float, UInt8

from blur3d.colour import to_srgb
from blur3d.deblur.capture.rig import listing
from blur3d.deblur.model.detail import Plate, sharpened
from blur3d.deblur.model.picture import Images, compose
from blur3d.deblur.scene import storage
from blur3d.deblur.scene.moving_object import MovingObject
from blur3d.deblur.scene.parts import SceneParts
from blur3d.deblur.viewpoint import Viewpoint
from blur3d.errors import Blur3dError

MAX_RENDER_PIXELS = 40_000_000
_LEVELS = 1 << 14
_SRGB = np.rint(255 * to_srgb(np.linspace(0, 1, _LEVELS))).astype(np.uint8)


class Rendering(NamedTuple):
    colour: UInt8[np.ndarray, "height width 3"]
    depth: Float[np.ndarray, "height width"]
    """z-depth in the capture's units; infinite where a ray meets nothing that is known."""


@dataclass(frozen=True, eq=False)
class Scene(SceneParts):
    """All that it takes and gives is in the capture's frame and units, with time in seconds."""

    @classmethod
    def load(cls, folder: Path | str) -> "Scene":
        return cls.of(storage.load_fit(Path(folder))[0])

    @classmethod
    def of(cls, parts: SceneParts) -> "Scene":
        return cls(**{part.name: getattr(parts, part.name) for part in fields(parts)})

    def save(self, folder: Path | str, *, overwrite: bool = False) -> None:
        """Another scene in `folder` gives way only to `overwrite`."""
        storage.save_new_scene(self, Path(folder), overwrite)

    @property
    def times(self) -> Float[np.ndarray, " frame"]:
        """The middle of each frame's exposure."""
        return self.clock.seconds(range(len(self.frames)))

    @property
    def shutter(self) -> float | None:
        """The exposure as a fraction of the recording's frame interval, if any blur shows it."""
        fraction = self.movers.blur.shutter.item() * self.frames.step
        return fraction if self.movers.bodies and fraction else None

    @property
    def delays(self) -> dict[str, float]:
        """By how many seconds each training camera shows events later than the median one."""
        seconds = (self.movers.delays / self.fps).tolist()
        return dict(zip(self.training_cameras, seconds, strict=True))

    @property
    def length_unit(self) -> str:
        return self.unit or "units"

    @property
    def speed_unit(self) -> str:
        return f"{self.length_unit}/{'s' if self.clock.unit == 'second' else 'frame'}"

    @cached_property
    def objects(self) -> tuple[MovingObject, ...]:
        return tuple(MovingObject(body, self.world, self.clock) for body in self.movers.bodies)

    @cached_property
    def centre(self) -> Float[np.ndarray, " 3"]:
        """Where the cameras' axes meet or, if they do not, a point at the scene's depth."""
        eyes = np.array([view.position for view in self.cameras.values()])
        axes = np.array([view.rotation[:, 2] for view in self.cameras.values()])
        across = np.eye(3) - axes[:, :, None] * axes[:, None]
        ahead = (eyes + axes * self.backdrop.distance * self.world.scale).mean(axis=0)
        pull = (across @ eyes[..., None]).mean(axis=0)[:, 0]
        meeting = np.linalg.solve(across.mean(axis=0) + 1e-3 * np.eye(3), pull + 1e-3 * ahead)
        return meeting if ((meeting - eyes) * axes).sum() > 0 else ahead

    @property
    def up(self) -> Float[np.ndarray, " 3"]:
        """The cameras' own up, levelled by their horizons."""
        rotations = np.array([view.rotation for view in self.cameras.values()])
        rights = rotations[:, :, 0]
        level = rights.T @ rights / len(rights) + 1e-2 * np.eye(3)
        up = -np.linalg.solve(level, rotations[:, :, 1].mean(axis=0) + 1e-6 * rotations[0, :, 1])
        return up / np.linalg.norm(up)

    @property
    def distance(self) -> float:
        """From the usual camera to the centre."""
        gaps = [np.linalg.norm(view.position - self.centre) for view in self.cameras.values()]
        return max(float(np.median(gaps)), self.world.scale)

    def measured_in(self, unit: str, factor: float = 1.0, error: float = 0.0) -> "Scene":
        """The same scene, with each length multiplied by `factor` and said to be in `unit`.

        `error` is the factor's standard error, as a share of it.
        """
        world = replace(
            self.world, origin=factor * self.world.origin, scale=factor * self.world.scale
        )
        stretch = np.ones((4, 4))
        stretch[:3, 3] = factor
        cameras = {
            name: replace(view, world_from_camera=stretch * view.world_from_camera)
            for name, view in self.cameras.items()
        }
        error = float(np.hypot(self.scale_error, error))
        return replace(self, cameras=cameras, world=world, unit=unit, scale_error=error)

    def in_metres(self) -> "Scene":
        """For formats that are always in metres. A scene of no known unit stays as it is."""
        return self.measured_in("m", 0.001) if self.unit == "mm" else self

    def camera(self, name: str) -> Viewpoint:
        if name not in self.cameras:
            raise Blur3dError(
                f"the scene has no camera {name!r}; choose from {listing([*self.cameras])}"
            )
        return self.cameras[name]

    def render(
        self, view: Viewpoint | str, time: float = 0.0, blurred: bool = False, *, near: float = 0.0
    ) -> Rendering:
        """The scene at an instant or, with `blurred`, as a camera would have recorded it then.

        A training camera, at any size, sees what moves over its own plate and in its own colours.
        The static layer of the last view is kept, so further times from it are quick. `near` cuts
        away the static field up to that depth, as when looking into a room through its wall.
        """
        view = self.camera(view) if isinstance(view, str) else view
        if not 0 < view.width * view.height <= MAX_RENDER_PIXELS or view.width < 0:
            raise Blur3dError(
                f"cannot render {view.width}×{view.height}; "
                f"ask for 1 to {MAX_RENDER_PIXELS:,} pixels"
            )
        count = float(self.clock.counts(time)) if len(self.frames) > 1 else 0.0
        if not -0.501 <= count <= len(self.frames) - 0.499:
            first, last = self.times[[0, -1]]
            raise Blur3dError(
                f"the scene has no time {time:g} s; choose from {first:g} to {last:g}"
            )
        inner, static, camera = self._static(view, near)
        count, movers = float(np.clip(count, -0.499, len(self.frames) - 0.501)), self.movers
        if blurred and camera is not None:
            movers = replace(movers, blur=deepcopy(movers.blur))
            movers.blur.shutter.data *= movers.exposures[camera]
        light, disparity = compose(inner, static, movers, count, blurred)
        if camera is not None:
            light *= torch.tensor(self.gains[camera], dtype=torch.float32)
        levels = light.clamp_(0, 1).mul_(_LEVELS - 1).add_(0.5).short().numpy()
        return Rendering(_SRGB.take(levels), (self.world.scale / disparity).numpy())

    def static_depth(self, view: Viewpoint, near: float = 0.0) -> Float[np.ndarray, "height width"]:
        """As `render` gives it, but without what moves."""
        return (self.world.scale / self._static(view, near)[1][1]).numpy()

    @property
    def reddest_depth(self) -> float:
        return 0.35 * self.backdrop.distance * self.world.scale

    def depth_picture(
        self, depth: Float[np.ndarray, "height width"]
    ) -> UInt8[np.ndarray, "height width 3"]:
        """Near is red and far is blue, on one scale for all views of the scene."""
        nearness = self.reddest_depth / depth
        shades = (255 * nearness.clip(0, 1)).astype(np.uint8)
        return cv2.applyColorMap(shades, cv2.COLORMAP_TURBO)[..., ::-1].copy()

    def _static(self, view: Viewpoint, near: float) -> tuple[Viewpoint, Images, int | None]:
        """The view in the normalised world, its background, and the training camera that it is."""
        key = view.camera, view.world_from_camera.tobytes(), view.width, view.height, near
        last = vars(self).get("_last_view")
        if last is None or last[0] != key:
            inner = self.world.normalised(view)
            if own := [name for name in self.plates if _is_resized(self.cameras[name], view)]:
                static = self._plates[own[0]].resized(view.width, view.height)
            else:
                static = self.static_field(inner, near / self.world.scale)
            camera = self.training_cameras.index(own[0]) if own else None
            last = vars(self)["_last_view"] = key, inner, static, camera
        return last[1:]

    def static_field(self, view: Viewpoint, near: float = 0.0) -> Images:
        """The background of a new view, which is given in the normalised world."""
        plates = list(self._plates.values())
        return sharpened(view, self.backdrop.render(view, near), self.backdrop.cell_angle, plates)

    @cached_property
    def _plates(self) -> dict[str, Plate]:
        return {
            name: Plate(
                self.world.normalised(self.cameras[name]),
                self.plates[name],
                self.occluders.get(name, np.zeros((1, 1))),
                gain,
            )
            for name, gain in zip(self.training_cameras, self.gains, strict=True)
            if name in self.plates
        }


def _is_resized(camera: Viewpoint, view: Viewpoint) -> bool:
    return np.array_equal(camera.world_from_camera, view.world_from_camera) and np.allclose(
        astuple(camera.resized(view.width, view.height).camera), astuple(view.camera)
    )
