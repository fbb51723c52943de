"""A capture that a known body explains exactly, for the parts of a fit."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from blur3d.deblur.model.animation import Animation
from blur3d.deblur.model.blur import ExposureBlur
from blur3d.deblur.model.body import Body
from blur3d.deblur.model.movers import Movers
from blur3d.deblur.model.picture import compose
from blur3d.deblur.model.splats import round_splats
from blur3d.deblur.optimise.context import CPU, FitContext, FitState
from blur3d.deblur.optimise.frames import FrameStore, to_srgb8
from blur3d.deblur.pipeline.run import _serial_libraries
from blur3d.deblur.viewpoint import Viewpoint
from blur3d.geometry.camera import Camera

FRAMES, SIZE = 9, (96, 64)


@pytest.fixture(autouse=True)
def serial():
    with _serial_libraries():
        yield


def looking_from(angle):
    (c, s), pose = (np.cos(angle), np.sin(angle)), np.eye(4)
    pose[:3] = [[c, 0, -s, 4 * s], [0, 1, 0, 0], [s, 0, c, -4 * c]]
    return Viewpoint(Camera.centred(*SIZE, 100), pose, *SIZE)


def film(noise=1.0, seed=0, painted=lambda view, frames: frames, changed=lambda ball: ball):
    """A patterned ball passes three cameras before a grey wall. `noise` is in 8-bit levels."""
    heights, angles = torch.linspace(-1, 1, 1200), 2.399963 * torch.arange(1200)
    rings = (1 - heights**2).sqrt()
    skin = 0.36 * torch.stack([rings * angles.cos(), rings * angles.sin(), heights], dim=1)
    splats = round_splats(skin, 0.025, 0.6 + 0.3 * (12 * skin).sin(), 0.9)
    path = torch.tensor([[0.3 * t - 1.2, 0.02 * (t - 4) ** 2, 0] for t in range(FRAMES)])
    ball = Body.rigid(splats, torch.zeros(3), Animation.through(0, path[:, None]), 0.04)
    movers, rng = (
        replace(Movers.none(ExposureBlur(), 3), bodies=(changed(ball),)),
        np.random.default_rng(seed),
    )
    views, stores = [looking_from(angle) for angle in (-0.6, 0, 0.6)], []
    wall = torch.full((*SIZE[::-1], 3), 0.04), torch.zeros(SIZE[::-1])
    for view in views:
        light = np.array([compose(view, wall, movers, t, True)[0].numpy() for t in range(FRAMES)])
        frames = to_srgb8(np.sqrt(light + 0.003)) + rng.normal(0, noise, light.shape)
        frames = painted(view, frames.round().clip(0, 255).astype(np.uint8))
        source = SimpleNamespace(
            name="",
            interval=1.0,
            exposure=None,
            valid=None,
            mask_clip=None,
            instants=np.arange(FRAMES, dtype=float),
            width=view.width,
            height=view.height,
            frames=lambda part=slice(None), frames=frames: frames[part],
            object_masks=lambda part=None: None,
        )
        stores.append(FrameStore(source, 3, lambda: None))
    occluders = [np.zeros(SIZE[::-1], np.float32)] * 3
    context = FitContext(stores, views, occluders, FRAMES, rng, 1, CPU, {}, lambda _: None)
    plates = [to_srgb8(np.sqrt(wall[0].numpy() + 0.003))] * 3
    return context, FitState(movers, views, torch.ones(3, 3), plates)


@pytest.fixture
def filmed():
    return film()


@pytest.fixture
def filming():
    return film
