"""The part of a frame around some bodies, ready to be compared with them."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import pad

from blur3d.background.pixels import downsample
from blur3d.deblur.model.body import Body
from blur3d.deblur.model.filming import Takes
from blur3d.deblur.model.movers import Movers
from blur3d.deblur.model.picture import SLACK
from blur3d.deblur.model.splats import CENTRE
from blur3d.deblur.optimise.cameras import matrices
from blur3d.deblur.optimise.context import FitContext, FitState
from blur3d.deblur.optimise.footage import Box, Footage, shrunk_tones, to_codes
from blur3d.deblur.render.raster import MOST_TAPS, TILE
from blur3d.deblur.render.splatting import Drawing, Target
from blur3d.deblur.viewpoint import Viewpoint

_PROBES = 200
_KEY_ERROR_PX = 0.12
"""By how much a path may depart from the straight lines between its keys."""


@dataclass(frozen=True, eq=False)
class Shot:
    camera: int
    frame: int
    instant: float
    box: Box
    scale: int
    """How many times smaller than the box its pictures are."""
    target: Target
    streak_px: float
    """Of the faster parts, in the shot's own pixels."""
    bow_px: float
    """How far their paths depart from straight lines."""

    @property
    def crop(self) -> Float[np.ndarray, "3 3"]:
        """From the frame's pixels to the shot's."""
        crop = np.diag([1 / self.scale, 1 / self.scale, 1])
        crop[:2, 2] = (0.5 - np.array(self.box[:2])) / self.scale - 0.5
        return crop


def sampling(shots: Sequence[Shot], spacing_px: float) -> tuple[int, int]:
    """How many taps and keys these shots need."""
    taps = np.mean([shot.streak_px for shot in shots]) / spacing_px + 1.5
    pieces = np.sqrt(np.mean([shot.bow_px for shot in shots]) / _KEY_ERROR_PX)
    return int(np.clip(taps, 2, MOST_TAPS - 1)), 2 * int(np.clip(np.ceil(pieces / 2), 1, 4)) + 1


@torch.no_grad()
def probes(body: Body, times: Tensor) -> Float[Tensor, "*batch n 3"]:
    """Where some of a body's splats are."""
    chosen = slice(None, None, len(body.splats) // _PROBES + 1)
    poses = body.poses(times)[..., :3, :][..., body.links[chosen, 0], :, :]
    return (poses * pad(body.splats[chosen][CENTRE], (0, 1), value=1)[:, None]).sum(dim=-1)


def shots_at(
    context: FitContext,
    estimate: FitState,
    bodies: Sequence[Body],
    frames: Sequence[tuple[int, int]],
    scale: int,
    margin: float = 0.1,
) -> list[Shot]:
    """Of these (camera, frame), but for those that show no body. `margin` is in bodies' reaches."""
    if not frames:
        return []
    movers, cameras = estimate.movers, [camera for camera, _ in frames]
    instants = torch.tensor([context.footages[c].instants[f] for c, f in frames]).to(movers.delays)
    spans = (movers.blur.shutter * movers.exposures[cameras])[:, None].detach()
    middles, places = instants - movers.delays[cameras], spans.new_tensor([-0.5, 0, 0.5])
    times = middles[:, None] + spans * places
    points = torch.cat([probes(body, times) for body in bodies], dim=2).cpu().numpy()
    reach, shots = max(body.reach for body in bodies), []
    for (camera, frame), swept in zip(frames, points, strict=True):
        view, footage = estimate.views[camera], context.footages[camera]
        pixels, depths = view.project(swept)
        pixels = pixels[:, (depths > 0).all(axis=0)]
        if not pixels.size:
            continue
        streak = np.quantile(np.linalg.norm(np.diff(pixels, axis=0), axis=-1).sum(axis=0), 0.85)
        bow = np.quantile(np.linalg.norm(np.diff(pixels, 2, axis=0), axis=-1), 0.85) / 2
        rolling = float(movers.readouts[camera].abs() @ spans.new_tensor([view.width, view.height]))
        speed = streak / max(float(movers.blur.shutter.detach()), 0.1)
        room = (margin + 0.1) * reach * view.camera.fx / np.median(depths).clip(min=reach)
        if box := _box(pixels.reshape(-1, 2), room + rolling * speed / 2, view, TILE * scale):
            target, instant = _target(footage, frame, box, scale), footage.instants[frame]
            shots.append(
                Shot(camera, frame, instant, box, scale, target, streak / scale, bow / scale)
            )
    return shots


def _box(pixels: np.ndarray, room: float, view: Viewpoint, step: int) -> Box | None:
    size = view.width, view.height
    if not ((pixels > 0) & (pixels < size)).all(axis=1).any():
        return None
    low = (pixels.min(axis=0) - room - step / 2).clip(0, size) // step * step
    high = -(-(pixels.max(axis=0) + room + step / 2).clip(0, size) // step) * step
    return Box(*np.r_[low, high - low].astype(int).tolist())


def _target(footage: Footage, frame: int, box: Box, scale: int) -> Target:
    weights = downsample(box.of(footage.valid, cv2.BORDER_CONSTANT), scale)
    recorded = np.dstack([to_codes(footage.picture(frame, box, scale)), weights * (weights > 254)])
    behind = shrunk_tones(box.of(footage.plate), scale) * footage.light(frame, box, scale)
    disparity = box.of(footage.disparity)[scale // 2 :: scale, scale // 2 :: scale]
    return Target(recorded, to_codes(behind), SLACK / np.maximum(disparity, np.float32(1e-6)))


def takes(shots: Sequence[Shot], movers: Movers, lenses: Tensor, cameras: Tensor) -> Takes:
    """`lenses` and `cameras` are those of all the training cameras."""
    chosen, new = [shot.camera for shot in shots], movers.delays.new_tensor
    crops, readouts = new(np.array([shot.crop for shot in shots])), None
    if movers.readouts.any():
        slopes = movers.readouts[chosen]
        readouts = torch.cat(
            [slopes, -(slopes * lenses[chosen, :2, 2]).sum(1, keepdim=True)], dim=1
        )
        readouts = (readouts[:, None] @ crops.inverse())[:, 0]
    times = new([shot.instant for shot in shots]) - movers.delays[chosen]
    shutters = movers.blur.shutter * movers.exposures[chosen]
    return Takes(crops @ lenses[chosen], cameras[chosen], times, shutters, readouts)


def drawings(
    shots: Sequence[Shot], estimate: FitState, bodies: Sequence[Body], spacing_px: float = 2
) -> tuple[Takes, list[Drawing]]:
    seen = takes(shots, estimate.movers, *matrices(estimate.views))
    fars = [shot.target.far for shot in shots]
    return seen, seen.draw(bodies, estimate.movers.blur, fars, *sampling(shots, spacing_px))
