"""Crops: the parts of frames around some bodies, ready to be compared with their renders."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import pad

from blur3d.background.pixels import Rgb, downsample, srgb_to_tone, to_tone
from blur3d.deblur.model.body import Body
from blur3d.deblur.model.cameras import CameraBatch
from blur3d.deblur.model.movers import Movers
from blur3d.deblur.model.picture import MOST_TAPS, far_limit
from blur3d.deblur.model.splats import CENTRE
from blur3d.deblur.optimise.context import FitContext, FitState, camera_matrices
from blur3d.deblur.optimise.frames import Rectangle, downsampled_tones, to_srgb8
from blur3d.deblur.rendering.loss import SRGB_LIGHT, Target
from blur3d.deblur.rendering.rasterize import Raster
from blur3d.deblur.viewpoint import Viewpoint

MOST_KEYS = 9
_KEY_ERROR_PX = 0.12
"""By how much a path may depart from the straight lines between its keys."""


@dataclass(frozen=True, eq=False)
class Crop:
    """Lengths are in its own pixels."""

    camera: int
    frame: int
    instant: float
    box: Rectangle
    scale: int
    """How many times smaller than the box its pictures are."""
    target: Target
    crop_from_frame: Float[Tensor, "3 3"]
    readout: Float[Tensor, " 3"] | None
    """As in `CameraBatch`."""
    streak_px: float
    """The length of the faster parts' paths during the exposure."""
    sagitta_px: float
    """How far those paths depart from straight lines."""

    def to(self, device: torch.device) -> "Crop":
        return replace(
            self,
            target=Target(*(part.to(device) for part in self.target)),
            crop_from_frame=self.crop_from_frame.to(device),
            readout=None if self.readout is None else self.readout.to(device),
        )

    def residuals(self, layer: np.ndarray, gain: np.ndarray) -> tuple[Rgb, Rgb, Rgb]:
        """The error in tone of a layer over the plate; its tone; and the plate's light."""
        recorded, behind = self.target.recorded.numpy(), self.target.behind.numpy()
        plate, clear = cv2.LUT(behind, SRGB_LIGHT), cv2.merge([1 - layer[..., 3]] * 3)
        tones = to_tone(cv2.transform(layer, np.eye(3, 4) * gain[:, None]) + clear * plate)
        return tones - srgb_to_tone(cv2.cvtColor(recorded, cv2.COLOR_RGBA2RGB)), tones, plate

    @property
    def weights(self) -> Float[np.ndarray, "height width"]:
        return self.target.recorded.numpy()[..., 3] / np.float32(255)


def tap_count(crops: Sequence[Crop], spacing_px: float) -> int:
    """How many taps these crops need, if they are to be so far apart."""
    return int(np.clip(np.mean([c.streak_px for c in crops]) / spacing_px + 1.5, 2, MOST_TAPS))


def key_count(crops: Sequence[Crop]) -> int:
    """An odd number, so that one lies at mid-exposure."""
    pieces = np.sqrt(np.mean([crop.sagitta_px for crop in crops]) / _KEY_ERROR_PX)
    return int(np.clip(2 * np.ceil(pieces / 2) + 1, 3, MOST_KEYS))


@torch.no_grad()
def sample_points(body: Body, times: Tensor, count: int = 200) -> Float[Tensor, "*batch n 3"]:
    """Where some of a body's splats are."""
    chosen = slice(None, None, len(body.splats) // count + 1)
    poses = body.poses(times)[..., :3, :][..., body.links[chosen, 0], :, :]
    return (poses * pad(body.splats[chosen][CENTRE], (0, 1), value=1)[:, None]).sum(dim=-1)


def cut_crops(
    context: FitContext,
    state: FitState,
    bodies: Sequence[Body],
    frames: Sequence[tuple[int, int]],
    scale: int,
    margin: float = 0.2,
) -> list[Crop]:
    """One for each (camera, frame) that shows a body. `margin` is in the bodies' radii."""
    if not (frames and bodies):
        return []
    movers, cameras = state.movers, [camera for camera, _ in frames]
    instants = torch.tensor([context.stores[c].instants[f] for c, f in frames]).float()
    shutter, middles = movers.blur.shutter.item(), instants - movers.delays[cameras]
    times = middles[:, None] + shutter * movers.exposures[cameras, None] * torch.linspace(
        -0.5, 0.5, 3
    )
    points = torch.cat([sample_points(body, times) for body in bodies], dim=2).numpy()
    radius, crops = max(body.radius for body in bodies), []
    for (camera, frame), swept in zip(frames, points, strict=True):
        view = state.views[camera]
        pixels, depths = view.project(swept)
        pixels = pixels[:, (depths > 0).all(axis=0)]
        if not ((pixels > 0) & (pixels < (view.width, view.height))).all(axis=2).any():
            continue
        streaks = np.linalg.norm(np.diff(pixels, axis=0), axis=-1).sum(axis=0)
        sagittas = np.linalg.norm(np.diff(pixels, 2, axis=0)[0], axis=-1) / 2
        streak, sagitta = np.quantile([streaks, sagittas], 0.85, axis=1)
        readout = np.abs(movers.readouts[camera].numpy()) @ (view.width, view.height)
        room = margin * radius * view.camera.fx / np.median(depths).clip(min=radius)
        box = _box(pixels, room + readout * streak / max(shutter, 0.1) / 2, view, 4 * scale)
        crops.append(_crop(context, state, camera, frame, box, scale, streak, sagitta))
    return crops


def _box(pixels: np.ndarray, room: float, view: Viewpoint, step: int) -> Rectangle:
    size = view.width, view.height
    low = (pixels.min(axis=(0, 1)) - room - step / 2).clip(0, size) // step * step
    high = -(-(pixels.max(axis=(0, 1)) + room + step / 2).clip(0, size) // step) * step
    return Rectangle(*np.r_[low, high - low].astype(int).tolist())


def _crop(
    context: FitContext,
    state: FitState,
    camera: int,
    frame: int,
    box: Rectangle,
    scale: int,
    *lengths_px: float,
) -> Crop:
    store, lens, readouts = (
        context.stores[camera],
        state.views[camera].camera,
        state.movers.readouts,
    )
    weights = downsample(box.of(store.valid, cv2.BORDER_CONSTANT), scale)
    recorded = cv2.cvtColor(to_srgb8(store.picture(frame, box, scale)), cv2.COLOR_RGB2RGBA)
    recorded[..., 3] = weights * (weights > 254)
    behind = downsampled_tones(box.of(state.plates[camera]), scale) * store.light(frame, box, scale)
    far = far_limit(box.of(context.occluders[camera])[scale // 2 :: scale, scale // 2 :: scale])
    target = Target(torch.from_numpy(recorded), torch.from_numpy(to_srgb8(behind)), far)
    matrix = np.diag([1 / scale, 1 / scale, 1]).astype(np.float32)
    matrix[:2, 2] = (0.5 - np.array(box[:2])) / scale - 0.5
    slopes = readouts[camera].numpy()
    row = np.r_[slopes, -slopes @ (lens.cx, lens.cy)] @ np.linalg.inv(matrix)
    readout = torch.from_numpy(row).float() if readouts.any() else None
    streak, sagitta = (length / scale for length in lengths_px)
    place = camera, frame, store.instants[frame], box, scale
    return Crop(*place, target, torch.from_numpy(matrix), readout, streak, sagitta)


def camera_batch(
    crops: Sequence[Crop], movers: Movers, lenses: Tensor, cameras: Tensor
) -> CameraBatch:
    """The crops' own cameras, from the `lenses` and `cameras` of all the training cameras."""
    chosen = torch.tensor([crop.camera for crop in crops], device=lenses.device)
    rows = [crop.readout for crop in crops if crop.readout is not None]
    return CameraBatch(
        torch.stack([crop.crop_from_frame for crop in crops]) @ lenses[chosen],
        cameras[chosen],
        lenses.new_tensor([crop.instant for crop in crops]) - movers.delays[chosen],
        movers.blur.shutter * movers.exposures[chosen],
        torch.stack(rows) if rows else None,
    )


@torch.no_grad()
def render_crops(
    crops: Sequence[Crop], state: FitState, bodies: Sequence[Body], spacing_px: float = 3
) -> Raster:
    batch = camera_batch(crops, state.movers, *camera_matrices(state.views))
    fars = [crop.target.far for crop in crops]
    return batch.render(
        bodies, fars, state.movers.blur, tap_count(crops, spacing_px), key_count(crops)
    )


def coverage(raster: Raster, bodies: Sequence[Body], body: Body) -> list[np.ndarray]:
    """In each view of a raster of `bodies`, the share of each pixel that one of them takes."""
    if len(bodies) == 1:
        return [layer.numpy()[..., 3] for layer in raster.layers]
    own = torch.cat([torch.full((len(each.splats), 1), each is body) for each in bodies])
    return [layer.numpy()[..., 0] for layer in raster.painted(own)]
