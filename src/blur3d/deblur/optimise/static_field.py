"""Fitting the static field to the plates: splats that start on stereo's surfaces."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from jaxtyping import Bool, Float

from blur3d.background.pixels import Mask, to_tone
from blur3d.deblur.initialise import stereo, trust
from blur3d.deblur.initialise.stereo import StereoMap, enlarge, resize, shrunk
from blur3d.deblur.model.backdrop import Backdrop, still_raster
from blur3d.deblur.model.splats import AXES, CENTRE, OPACITY, TONES, Splats, round_splats
from blur3d.deblur.optimise.frames import Image, to_srgb8
from blur3d.deblur.optimise.training.adam import Adam
from blur3d.deblur.rendering.loss import SRGB_LIGHT, Target, photometric_loss
from blur3d.deblur.viewpoint import Viewpoint
from blur3d.threads import spread


@dataclass(frozen=True)
class StaticConfig:
    density: float = 0.6
    """Splats for each pixel of all that the cameras see."""
    most_splats: int = 200_000
    """It bounds the time of a view. Larger plates are shrunk, and lend their detail later."""
    epochs: int = 20
    """Over the plates, for 8 to 24 cameras. Fewer get as many steps as 8, and more as 24."""
    rates: tuple[float, float, float, float] = 0.06, 0.2, 0.02, 0.04
    """Of axes and centres in pixels, of tones, and of opacity. They decay to a tenth."""


_CONFIG = StaticConfig()


@dataclass(frozen=True, eq=False)
class Background:
    backdrop: Backdrop
    gains: Float[np.ndarray, "camera 3"]
    """Each camera's brightness in linear light. The median is 1, and so is what is not known."""
    occluders: list[Float[np.ndarray, "height width"]]
    """Each camera's static disparity where it may hide a moving thing, and 0 elsewhere."""


@dataclass(frozen=True, eq=False)
class _Source:
    """A plate, and the part of it that belongs in the field."""

    view: Viewpoint
    picture: Image
    gain: Float[np.ndarray, " 3"]
    usable: Mask
    depth: StereoMap

    def scaled(self, factor: float) -> "_Source":
        view = self.view.scaled(factor)
        picture = to_srgb8(to_tone(resize(cv2.LUT(self.picture, SRGB_LIGHT), view)))
        usable = resize(self.usable * np.uint8(255), view) == 255
        return _Source(view, picture, self.gain, usable, self.depth)


def fit_background(
    views: Sequence[Viewpoint],
    plates: Sequence[Image],
    valid: Sequence[Bool[np.ndarray, "height width"] | None],
    effort: float,
    seed: int,
    device: torch.device,
    advance: Callable[[float], None],
) -> Background:
    """The field holds only what cameras share. Elsewhere it shows the plates' mean colour."""
    maps = stereo.depth_maps(views, plates, seed, lambda: advance(0.3 / stereo.steps(len(plates))))
    gains = stereo.brightness(maps).astype(np.float32)
    void = torch.tensor(
        np.mean([SRGB_LIGHT[p[::4, ::4]].mean(axis=(0, 1)) for p in plates], axis=0)
    )

    def source(index: int) -> _Source:
        shared = trust.supported(maps[index]) & ~trust.outvoted(maps, index, gains)
        usable = enlarge(shared, views[index]) & (True if valid[index] is None else valid[index])
        return _Source(views[index], plates[index], gains[index], usable, maps[index])

    sources = [each for each in spread(source, range(len(views))) if each.usable.any()]
    backdrop = Backdrop(torch.zeros(0, 4, 4), void, distance=2)
    if any(each.depth.sure.any() for each in sources):
        rng = np.random.default_rng([seed, 1])
        sources, splats, pixels = _initial(sources, rng)
        splats = _trained(splats.to(device), pixels, sources, effort, rng, advance).cpu()
        disparity = np.median(np.concatenate([each.depth.disparity.ravel() for each in sources]))
        angle = 1 / np.median([each.view.camera.fx for each in sources])
        backdrop = Backdrop(splats, void, float(1 / max(disparity, 1e-3)), float(angle))
    occluders = spread(lambda pair: trust.occluder(backdrop, *pair), zip(views, maps, strict=True))
    return Background(backdrop, gains, occluders)


def _initial(
    sources: list[_Source], rng: np.random.Generator
) -> tuple[list[_Source], Splats, Float[torch.Tensor, " splat"]]:
    """The plates at the size that is fitted; the first splats; and a pixel's length at each."""
    wanted = spread(lambda each: _CONFIG.density * _shares(each, sources), sources)
    factor = min(_CONFIG.most_splats / max(sum(each.sum() for each in wanted), 1), 1) ** 0.5
    sources, parts = spread(lambda each: each.scaled(factor), sources), []
    for each, counts in zip(sources, wanted, strict=True):
        view, cells = each.view, np.indices(counts.shape).reshape(2, -1)
        cells = cells.repeat(rng.poisson(factor**2 * counts).ravel(), axis=1)
        places = (cells.T + rng.random(cells.T.shape)) / counts.shape * each.usable.shape
        depths = 1 / each.depth.disparity[*cells].clip(min=1e-3)
        points = view.position + view.directions(places[:, ::-1] - 0.5) * depths[:, None]
        tones = np.sqrt(SRGB_LIGHT[each.picture[*places.astype(int).T]] / each.gain)
        parts.append(np.c_[points, tones, depths / view.camera.fx])
    centres, tones, pixels = torch.tensor(np.concatenate(parts)).float().split([3, 3, 1], dim=1)
    splats = round_splats(centres, 0.7 / _CONFIG.density**0.5, tones, 0.7)
    splats[AXES] *= pixels[..., None]
    return sources, splats, pixels[:, 0]


def _shares(source: _Source, sources: Sequence[_Source]) -> Float[np.ndarray, "height width"]:
    """For each pixel of its depth map: its area in the plate, over the cameras that have it."""
    depth, maps = source.depth, [each.depth for each in sources]
    coarse = shrunk(depth.view, 2000)
    points = np.dstack([enlarge(axis, coarse) for axis in np.moveaxis(depth.points(), 2, 0)])
    counts = np.sum([each.view.look_up(points)[2] for each in maps], axis=0).clip(min=1)
    kept = trust.plausible(depth, maps) & enlarge(source.usable, depth.view)
    return kept * (source.usable.size / kept.size) / enlarge(counts, depth.view)


def _trained(
    splats: Splats,
    pixels: Float[torch.Tensor, " splat"],
    sources: Sequence[_Source],
    effort: float,
    rng: np.random.Generator,
    advance: Callable[[float], None],
) -> Splats:
    """Two plates a step, before a random colour, so that no gap can hide behind the void's."""
    rates = torch.empty(len(splats), 4, 4)
    rates[AXES], rates[CENTRE], rates[TONES], rates[OPACITY] = _CONFIG.rates
    rates[:, :3] *= pixels[:, None, None]
    adam, splats = Adam(splats, rates.to(splats), 0.99), splats.requires_grad_()
    pictures = (np.dstack([each.picture, each.usable * np.uint8(255)]) for each in sources)
    recorded = [torch.from_numpy(picture).to(splats.device) for picture in pictures]
    gains = splats.new_tensor(np.array([each.gain for each in sources]))
    steps = round(_CONFIG.epochs * np.clip(len(sources), 8, 24) * effort**0.5 / 2 + 1)
    order = np.concatenate([rng.permutation(len(sources)) for _ in range(2 * steps)])
    for pair, pace in zip(order.reshape(-1, 2).tolist(), np.geomspace(1, 0.1, steps), strict=False):
        raster = still_raster(splats, [sources[index].view for index in pair])
        colour = recorded[0].new_tensor(rng.integers(256, size=3))
        targets = [
            Target(recorded[index], colour.expand(*far.shape, 3), far)
            for index, far in zip(pair, raster.fars, strict=True)
        ]
        loss = photometric_loss(raster.layers, targets, gains[pair], 0.03)
        adam.step(torch.autograd.grad(loss, splats)[0], pace)
        adam.tensor[:, 3].clamp_(0.01, 1.1)
        advance(0.7 / steps)
    adam.tensor[OPACITY].clamp_(max=1)
    return adam.tensor[adam.tensor[OPACITY] > 0.02]
