from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from blur3d.background import outlines


@pytest.fixture(scope="module", autouse=True)
def without_networks():
    """A fit must not depend on what this machine has downloaded."""

    def refuse(_):
        raise outlines.NoModels("cannot load the networks")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(outlines, "_networks", refuse)
        yield


@pytest.fixture(scope="session")
def toy_scene():
    """Built by hand: a red ball that speeds up before a patterned wall, in a world that is askew.

    Its frames are 4 to 11, at 20 a second. cam00 is held out.
    """
    import torch

    from blur3d.deblur import Scene, Viewpoint
    from blur3d.deblur.model.animation import Animation
    from blur3d.deblur.model.backdrop import Backdrop
    from blur3d.deblur.model.blur import ExposureBlur
    from blur3d.deblur.model.body import Body
    from blur3d.deblur.model.light import Light
    from blur3d.deblur.model.movers import Movers
    from blur3d.deblur.model.splats import round_splats
    from blur3d.deblur.model.world import World
    from blur3d.deblur.scene.moving_object import Clock
    from blur3d.geometry.camera import Camera

    world = World(np.array([30.0, -5, 9]), Rotation.from_rotvec([1, -2, 0.5]).as_matrix(), 10.0)
    cameras = {}
    for index, x in enumerate((0, -1, 1)):
        pose = np.eye(4)
        pose[:3, :3] = world.rotation @ Rotation.from_euler("y", -np.arctan(x / 4)).as_matrix()
        pose[:3, 3] = world.points(np.array([x, 0, 0]))
        cameras[f"cam{index:02}"] = Viewpoint(Camera.centred(64, 48, 70), pose, 64, 48)

    wall = torch.tensor(np.mgrid[-6:6:0.06, -4:4:0.06, 6:7].reshape(3, -1).T).float()
    splats = round_splats(wall, 0.035, 0.5 + 0.2 * (4 * wall).sin()[:, [0, 0, 1]], 1.0)
    backdrop = Backdrop(splats, torch.full((3,), 0.2), 6.0)

    path = torch.tensor([[-1 + 0.15 * t + 0.02 * t**2, 0.02 * t, 4] for t in range(8)])
    heights, angles = torch.linspace(-1, 1, 2000), 2.399963 * torch.arange(2000)
    rings = (1 - heights**2).sqrt()
    skin = 0.36 * torch.stack([rings * angles.cos(), rings * angles.sin(), heights], dim=1)
    splats = round_splats(skin, 0.02, torch.tensor([0.9, 0.2, 0.2]), 1.0)
    ball = Body.rigid(splats, torch.zeros(3), Animation.through(0, path[:, None]), 0.057)
    lamp = Light(path[0], torch.tensor([0, -0.36, -0.933]), 0, 0.01, torch.full((3,), 0.5))
    movers = replace(Movers.none(ExposureBlur(), 2), bodies=(ball,), lights=(lamp,))
    return Scene(
        cameras, ("cam00",), Clock(range(4, 12), 20), world, backdrop, movers, np.ones((2, 3))
    )


@pytest.fixture(scope="session")
def busy_scene(toy_scene):
    """The toy's ball, chequered and spinning, and in frames 5 to 10 an arm that bends behind it.

    The arm lies along y at rest. Its lower half turns about the z axis, by 0.15 rad a frame.
    """
    import torch

    from blur3d.deblur.model.animation import Animation
    from blur3d.deblur.model.body import Body
    from blur3d.deblur.model.splats import round_splats

    (plain,) = toy_scene.movers.bodies
    ball = plain.to(torch.device("cpu"))
    ball.splats[(14 * ball.splats[:, :3, 3]).sin().prod(dim=1) > 0, 3, :3] = 0.9
    turns = Rotation.from_rotvec(np.outer(np.arange(10), (0.1, 0.2, 0.05)))
    ball.animation.controls[:, 0, 3:7] = torch.tensor(turns.as_quat())

    along, angles = torch.linspace(-0.7, 0.7, 3000), 2.399963 * torch.arange(3000)
    skin = torch.stack([0.12 * angles.cos(), along, 0.12 * angles.sin()], dim=1)
    splats = round_splats(skin, 0.02, torch.tensor([0.2, 0.9, 0.2]), 1.0)
    lower = (0.5 + 4 * along).clamp(0, 1)
    links, weights = torch.tensor([[0, 1]]).repeat(3000, 1), torch.stack([1 - lower, lower], 1)
    path = torch.tensor([[1 - 0.05 * t, -0.3, 5] for t in range(6)])
    animation = Animation.through(1, path[:, None].repeat(1, 2, 1))
    bends = Rotation.from_rotvec(np.outer(np.arange(8) - 1, (0, 0, 0.15)))
    animation.controls[:, 1, 3:7] = torch.tensor(bends.as_quat())
    parts = splats, links.int(), weights, torch.zeros(2, 3), animation
    arm = Body(*parts, torch.tensor([0, -0.4, 0]), 0.07, torch.zeros(6))
    return replace(toy_scene, movers=replace(toy_scene.movers, bodies=(ball, arm)))


@pytest.fixture(scope="session")
def filmed_scene(busy_scene, tmp_path_factory):
    """With plates, and with a capture of twice the size through a lens that distorts.

    Its frames are blue, and say their number in green. cam02 starts two frames early.
    """
    from blur3d.deblur.capture.lens import Lens
    from blur3d.deblur.scene.recording import Recording
    from blur3d.geometry.distortion import Distortion
    from blur3d.io.images import write_image

    capture, recordings = tmp_path_factory.mktemp("project") / "capture", {}
    for name, view in busy_scene.cameras.items():
        numbers = np.arange(4, 12) + 2 * (name == "cam02")
        files = tuple(f"{name}/{number}.png" for number in numbers)
        for file, number in zip(files, numbers, strict=True):
            write_image(capture / file, np.full((96, 128, 3), (0, 10 * number, 255), np.uint8))
        lens = Lens(view.scaled(2).camera, 128, 96, Distortion("SIMPLE_RADIAL", (-0.4,)))
        size = (capture / files[0]).stat().st_size
        recordings[name] = Recording(lens, files, numbers, np.arange(8.0), size=size)
    plates = {name: np.full((48, 64, 3), (90, 60, 120), np.uint8) for name in ("cam01", "cam02")}
    occluders = {name: np.full((48, 64), 1 / 6, np.float16) for name in plates}
    occluders["cam01"][:, :20] = 1
    known = {"plates": plates, "occluders": occluders, "recordings": recordings}
    gains, errors = np.array([[1, 1, 1], [0.5, 1, 1]], np.float32), {"cam01": (33.0, 0.04)}
    return replace(busy_scene, capture=capture, gains=gains, errors=errors, **known)
