"""Both blur models in plain PyTorch: slow, short and differentiable.

They are the definition that the CPU and GPU kernels are tested against. Gradients reach the
image, the inverse depth, the rotations and the positions.
"""

import math

import torch
from jaxtyping import Float
from torch import Tensor

from blur3d.colour import to_linear, to_srgb
from blur3d.geometry.camera import Camera
from blur3d.synth.exposure import BACK_OFF_PX, CRACK_PX

Image = Float[Tensor, "channels height width"]
Plane = Float[Tensor, "height width"]
Pixels = Float[Tensor, "rows columns 2"]


def paper(
    image: Image,
    inverse_depth: Plane,
    camera: Camera,
    rotations: Float[Tensor, "n 3 3"],
    positions: Float[Tensor, "n 3"],
) -> Image:
    """Eq. 2: the mean over poses of image(project(R·X + t))."""
    rays = _rays(camera, _grid(image, rim=0))
    total = torch.zeros_like(image)
    for rotation, position in zip(rotations, positions, strict=True):
        points = _turned(rays, rotation) + inverse_depth[..., None] * position  # (R·X + t) / z
        total = total + _bilinear(image, _project(camera, points))
    return total / len(positions)


def physical(
    image: Image,
    inverse_depth: Plane,
    camera: Camera,
    rotations: Float[Tensor, "n 3 3"],
    positions: Float[Tensor, "n 3"],
    srgb: bool = True,
    alpha: bool = False,
) -> Image:
    """The mean over poses, in linear light, of the nearest surface on each pixel's ray."""
    colours = len(image) - alpha
    light = to_linear(image[:colours].clip(0, 1)) if srgb else image[:colours]
    if alpha:
        light = torch.cat([light * image[-1], image[-1:]])

    pixels = _grid(image, rim=1)  # Sharpening needs a neighbour on every side.
    inside = _clamped(pixels, image)
    rays = _rays(camera, inside)
    total = variance = image.new_zeros(())
    for rotation, position in zip(rotations, positions, strict=True):
        turned = _turned(rays, rotation)
        turned = turned / turned[..., 2:]
        # The ray meets inverse depth w at pixel + turn + w·slide of the sharp image.
        turn = _project(camera, turned) - inside
        slide = (position - turned * position[2])[..., :2] * rays.new_tensor([camera.fx, camera.fy])
        seen = pixels + turn + _parallax(inverse_depth, pixels, turn, slide)
        total = total + _bilinear(light, seen)
        variance = variance + (seen % 1) * (1 - seen % 1)

    mean = _sharpened(total / len(positions), variance / len(positions))
    light, cover = mean[:colours], mean[colours:]
    if alpha:
        light = light / cover.clip(min=1e-6) * (cover > 1e-6)
    return torch.cat([to_srgb(light).clip(max=1) if srgb else light, cover])


def _parallax(inverse_depth: Plane, pixels: Pixels, turn: Pixels, slide: Pixels) -> Pixels:
    """How far along `slide` each ray meets the nearest surface.

    We walk from near to far in whole pixels along the longer axis of the slide. A pixel is hit if
    its own depth would put the ray on it. A ray that hits none has slipped behind an edge, and
    takes the last pixel that it passed in front of: the background.
    """
    axis = (slide[..., 1:].abs() > slide[..., :1].abs()).long()
    along = slide.gather(-1, axis)
    length, sign = along.abs(), torch.where(along > 0, 1, -1)
    direction = slide / length.clip(min=1e-12)
    start = (sign * turn.gather(-1, axis)).detach()
    start = start.round() - start  # From the turned pixel to the nearest whole one.

    with torch.no_grad():
        hit, hit_at, passed = torch.full_like(length, -1), pixels, torch.zeros_like(length)
        for step in range(math.ceil(length.max() * inverse_depth.max()) + 2, -2, -1):
            past = start + step
            at = (pixels + turn + past * direction).round()
            inverse = _lookup(inverse_depth, at)[..., None]
            lead = inverse * length - past
            better = (lead >= -0.5) & (lead <= 0.5 + CRACK_PX) & (inverse > hit)
            hit, hit_at = torch.where(better, inverse, hit), torch.where(better, at, hit_at)
            passed = torch.where(lead < -0.5, past, passed)
    surface = _lookup(inverse_depth, hit_at)[..., None] * slide
    return torch.where(hit < 0, (passed + BACK_OFF_PX) * direction, surface)


def _sharpened(mean: Tensor, variance: Pixels) -> Image:
    """Takes out the blur that bilinear sampling added, short of ringing, and drops the rim."""
    centre = mean[:, 1:-1, 1:-1]
    left, right, above, below = (
        mean[:, 1:-1, :-2],
        mean[:, 1:-1, 2:],
        mean[:, :-2, 1:-1],
        mean[:, 2:, 1:-1],
    )
    across, down = variance[1:-1, 1:-1].unbind(-1)
    value = centre + across * (centre - (left + right) / 2) + down * (centre - (above + below) / 2)
    around = torch.stack([centre, left, right, above, below])
    return value.clip(around.amin(0), around.amax(0))


def _grid(image: Image, rim: int) -> Pixels:
    y, x = (torch.arange(-rim, size + rim).to(image) for size in image.shape[1:])
    return torch.stack(torch.meshgrid(x, y, indexing="xy"), dim=-1)


def _rays(camera: Camera, pixels: Pixels) -> Float[Tensor, "rows columns 3"]:
    x, y = (pixels[..., 0] - camera.cx) / camera.fx, (pixels[..., 1] - camera.cy) / camera.fy
    return torch.stack([x, y, torch.ones_like(x)], dim=-1)


def _turned(rays: Float[Tensor, "rows columns 3"], rotation: Float[Tensor, "3 3"]) -> Tensor:
    """Not a matrix product, which autocast and TF32 would round by as much as a pixel."""
    return (rays[..., None, :] * rotation).sum(-1)


def _project(camera: Camera, points: Float[Tensor, "rows columns 3"]) -> Pixels:
    x, y, z = points.unbind(-1)
    return torch.stack([camera.fx * x / z + camera.cx, camera.fy * y / z + camera.cy], dim=-1)


def _clamped(pixels: Pixels, planes: Tensor) -> Pixels:
    height, width = planes.shape[-2:]
    return pixels.clip(min=0).minimum(pixels.new_tensor([width - 1, height - 1]))


def _lookup(planes: Tensor, pixels: Pixels) -> Tensor:
    """The values at whole pixels. Outside the picture the edge repeats."""
    x, y = _clamped(pixels, planes).long().unbind(-1)
    return planes[..., y, x]


def _bilinear(image: Image, pixels: Pixels) -> Tensor:
    corner = pixels.detach().floor()
    x, y = (pixels - corner).unbind(-1)
    a, b, c, d = (
        _lookup(image, corner + corner.new_tensor(step))
        for step in ((0, 0), (1, 0), (0, 1), (1, 1))
    )
    return (a * (1 - x) + b * x) * (1 - y) + (c * (1 - x) + d * x) * y
