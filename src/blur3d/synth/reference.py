"""Both blur models in plain PyTorch: slow, short and differentiable.

They are the definition that the CPU and GPU kernels are tested against. Gradients reach the
image, the inverse depth, the rotations and the positions. Under a rolling shutter each of the n
instants has a pose for each row. Beyond the picture its edge repeats, or with `mirror` it is
mirrored. A `DistortedCamera` bends every ray through its lens.
"""

import math
from collections.abc import Iterable, Iterator

import torch
from jaxtyping import Float
from torch import Tensor

from blur3d.colour import to_linear, to_srgb
from blur3d.geometry.camera import Camera
from blur3d.geometry.distortion import DistortedCamera
from blur3d.synth.exposure import (
    ALIKE,
    BACK_OFF_PX,
    CRACK_PX,
    OVERSHOOT,
    ROW_SEARCHES,
    dither_at,
    nearness,
)

Image = Float[Tensor, "channels height width"]
Plane = Float[Tensor, "height width"]
Pixels = Float[Tensor, "rows columns 2"]
Rotations = Float[Tensor, "n *rows 3 3"]
Positions = Float[Tensor, "n *rows 3"]


def paper(
    image: Image,
    inverse_depth: Plane,
    camera: Camera,
    rotations: Rotations,
    positions: Positions,
    mirror: bool = False,
) -> Image:
    """Eq. 2: the mean over poses of image(project(R·X + t))."""
    rays = _rays(camera, pixels := _grid(image, rim=0))
    total, unseen = torch.zeros_like(image), _past_field(camera, pixels)
    for rotation, position in _by_pixel(rotations, positions, pixels):
        points = _turned(rays, rotation) + inverse_depth[..., None] * position  # (R·X + t) / z
        total = total + _bilinear(image, _project(camera, points) + unseen, mirror)
    return total / len(positions)


def physical(
    image: Image,
    inverse_depth: Plane,
    camera: Camera,
    rotations: Rotations,
    positions: Positions,
    srgb: bool = True,
    alpha: bool = False,
    gain: Image | None = None,
    mirror: bool = False,
) -> Image:
    """The mean over poses, in linear light, of the nearest surface on each pixel's ray.

    `gain` multiplies the light, as that of clipped lamps.
    """
    pixels = _grid(image, rim=1)  # Sharpening needs a neighbour on every side.
    inside = _clamped(pixels, image)
    own = _lookup(inverse_depth, inside, mirror)

    def seen() -> Iterator[Pixels]:
        for rotation, position in _by_pixel(rotations, positions, inside):
            turn, slide = _ray(camera, inside, rotation, position, own)
            yield pixels + turn + _parallax(inverse_depth, pixels, turn, slide, mirror)

    return _exposed(image, seen(), srgb, alpha, gain, mirror)


def moving(
    image: Image,
    inverse_depth: Plane,
    camera: Camera,
    rotations: Float[Tensor, "n rows 3 3"],
    positions: Float[Tensor, "n rows 3"],
    flow: Pixels,
    moments: Float[Tensor, "n rows"],
    srgb: bool = True,
    alpha: bool = False,
    gain: Image | None = None,
    mirror: bool = False,
) -> Image:
    """`physical` for surfaces that have travelled by moment × flow at each instant."""
    pixels = _grid(image, rim=0)
    rim = _clamped(_grid(image, rim=1), image).long()

    def seen() -> Iterator[Pixels]:
        poses = zip(rotations, positions, moments, strict=True)
        for i, (rotation, position, moment) in enumerate(poses):
            with torch.no_grad():
                owner, rank = _thrown(
                    inverse_depth, camera, rotation, position, flow, moment, pixels
                )
            owner = owner[_donors(rank, dither_at(i))].where(rank < 0, owner)
            seen = inverse_depth.flatten()[owner]
            turn, slide = _ray(camera, pixels, rotation[:, None], position[:, None], seen)
            place = pixels + turn + seen[..., None] * slide
            place = place - moment[:, None, None] * flow.flatten(0, 1)[owner]
            beyond = (place != _clamped(place, image)).any(dim=-1) & mirror
            place = place.where(((rank >= 0) | beyond)[..., None], pixels.flatten(0, 1)[owner])
            yield place[rim[..., 1], rim[..., 0]]

    return _exposed(image, seen(), srgb, alpha, gain, mirror)


def _exposed(
    image: Image,
    instants: Iterable[Pixels],
    srgb: bool,
    alpha: bool,
    gain: Image | None,
    mirror: bool,
) -> Image:
    """The mean in linear light of the places that each instant sees."""
    colours = len(image) - alpha
    light = to_linear(image[:colours].clip(0, 1)) if srgb else image[:colours]
    if alpha:
        light = torch.cat([light * image[-1], image[-1:]])
    if gain is not None:
        light = light * gain

    total, variance, count = image.new_zeros(()), image.new_zeros(()), 0
    for seen in instants:
        total, count = total + _bilinear(light, seen, mirror), count + 1
        variance = variance + (seen % 1) * (1 - seen % 1)

    mean = _sharpened(total / count, variance / count)
    light, cover = mean[:colours], mean[colours:]
    if alpha:
        light = light / cover.clip(min=1e-6) * (cover > 1e-6)
    return torch.cat([to_srgb(light).clip(max=1) if srgb else light, cover.clip(max=1)])


def _by_pixel(
    rotations: Rotations, positions: Positions, pixels: Pixels
) -> Iterable[tuple[Tensor, Tensor]]:
    """Each instant's pose, ready to broadcast against pixels of the image."""
    if positions.ndim == 3:
        rows = pixels[:, :1, 1].long().clip(max=positions.shape[1] - 1)
        rotations, positions = rotations[:, rows], positions[:, rows]
    return zip(rotations, positions, strict=True)


def _ray(
    camera: Camera, pixels: Pixels, rotation: Tensor, position: Tensor, likely: Plane
) -> tuple[Pixels, Pixels]:
    """A pixel's ray meets inverse depth w at pixel + turn + w·slide of the sharp image.

    A real lens bends that line. It is then the chord from infinity to the inverse depth `likely`.
    """
    if isinstance(camera, DistortedCamera):
        rays, w = _rays(camera, pixels.double()), likely.detach().double().clip(min=1e-9)[..., None]
        turned, travel = _turned(rays, rotation), w * position
        if camera.distortion.is_fisheye:  # Depth is distance.
            along = (travel * turned).sum(-1, keepdim=True)
            length = (1 + along**2 - travel.square().sum(-1, keepdim=True)).sqrt() - along
        else:
            length = (1 - travel[..., 2:]) / turned[..., 2:]
        far, near = camera.project(turned), camera.project(length * turned + travel)
        return (far - camera.project(rays)).to(pixels), ((near - far) / w).to(pixels)
    turned = _turned(_rays(camera, pixels), rotation)
    turned = turned / turned[..., 2:]
    slide = (position - turned * position[..., 2:])[..., :2]
    return _project(camera, turned) - pixels, slide * slide.new_tensor([camera.fx, camera.fy])


def _thrown(
    inverse_depth: Plane,
    camera: Camera,
    rotation: Float[Tensor, "rows 3 3"],
    position: Float[Tensor, "rows 3"],
    flow: Pixels,
    moment: Float[Tensor, " rows"],
    pixels: Pixels,
) -> tuple[Tensor, Plane]:
    """Which sharp pixel is the nearest to land on each pixel, and how near. A gap has −1."""
    height, width = inverse_depth.shape
    landed, unseen = pixels, _past_field(camera, pixels)
    for _ in range(ROW_SEARCHES if len(moment) > 1 else 1):
        row = (landed[..., 1] + 0.5).floor().long().clip(0, len(moment) - 1)
        points = _rays(camera, pixels + moment[row, None] * flow)
        points = points - inverse_depth[..., None] * position[row]
        landed = _project(camera, _turned(points, rotation[row].mT)) + unseen
    low, high = (landed - 0.5 - CRACK_PX / 2).ceil(), (landed + 0.5 + CRACK_PX / 2).floor()
    x = torch.stack([low[..., 0], high[..., 0]] * 2).long()
    y = torch.stack([low[..., 1]] * 2 + [high[..., 1]] * 2).long()
    real = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    indices = torch.arange(height * width, device=x.device)
    targets, sources = (y * width + x)[real], indices.view(height, width).expand_as(x)[real]
    order = nearness(inverse_depth.double(), flow.abs().sum(-1).double()).flatten()
    rank = torch.full_like(order, -1).scatter_reduce(0, targets, order[sources], "amax")
    wins = order[sources] == rank[targets]
    owner = indices.scatter_reduce(0, targets[wins], sources[wins], "amin", include_self=False)
    return owner.view(height, width), rank.view(height, width)


def _donors(rank: Plane, dither: float) -> tuple[Tensor, Tensor]:
    """The farther of the two pixels that bound a gap, across its narrower side.

    If its row and its column find one surface, they take turns, the closer more often.
    """
    here = torch.meshgrid(*(torch.arange(n, device=rank.device) for n in rank.shape), indexing="ij")
    sides = []
    for axis, size in enumerate(rank.shape):
        before = here[axis].where(rank >= 0, -1).cummax(axis).values
        after = here[axis].where(rank >= 0, size).flip(axis).cummin(axis).values.flip(axis)
        first, second = (rank.gather(axis, side.clip(0, size - 1)) for side in (before, after))
        pick = before.where((after == size) | ((before >= 0) & (first <= second)), after)
        sides.append((pick, (pick - here[axis]).abs(), after - before))
    (y, rise, high), (x, run, wide) = sides
    in_column, in_row = rank.gather(0, y.clip(min=0)), rank.gather(1, x.clip(min=0))
    alike = (in_row - in_column).abs() < ALIKE * in_column
    across = (dither * (run + rise).double() < rise).where(alike, wide <= high)
    across = (x >= 0) & ((y < 0) | across)
    return y.where((y >= 0) & ~across, here[0]), x.where(across, here[1])


def _parallax(
    inverse_depth: Plane, pixels: Pixels, turn: Pixels, slide: Pixels, mirror: bool
) -> Pixels:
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
            inverse = _lookup(inverse_depth, at, mirror)[..., None]
            lead = inverse * length - past
            better = (lead >= -0.5) & (lead <= 0.5 + CRACK_PX) & (inverse > hit)
            hit, hit_at = torch.where(better, inverse, hit), torch.where(better, at, hit_at)
            passed = torch.where(lead < -0.5, past, passed)
    surface = _lookup(inverse_depth, hit_at, mirror)[..., None] * slide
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
    pairs = torch.stack([torch.stack([left, right]), torch.stack([above, below])])
    lower, upper, slack = pairs.amin(1), pairs.amax(1), OVERSHOOT * centre.abs()
    trough = (lower.amax(0) - centre).clip(min=0).minimum(slack)
    ridge = (centre - upper.amin(0)).clip(min=0).minimum(slack)
    return value.clip(lower.amin(0).minimum(centre - trough), upper.amax(0).maximum(centre + ridge))


def _grid(image: Image, rim: int) -> Pixels:
    y, x = (torch.arange(-rim, size + rim).to(image) for size in image.shape[1:])
    return torch.stack(torch.meshgrid(x, y, indexing="xy"), dim=-1)


def _rays(camera: Camera, pixels: Pixels) -> Float[Tensor, "rows columns 3"]:
    if isinstance(camera, DistortedCamera):
        return torch.stack(camera.ray(*pixels.unbind(-1)), dim=-1)
    x, y = (pixels[..., 0] - camera.cx) / camera.fx, (pixels[..., 1] - camera.cy) / camera.fy
    return torch.stack([x, y, torch.ones_like(x)], dim=-1)


def _turned(rays: Float[Tensor, "rows columns 3"], rotation: Float[Tensor, "... 3 3"]) -> Tensor:
    """Not a matrix product, which autocast and TF32 would round by as much as a pixel."""
    return (rays[..., None, :] * rotation).sum(-1)


def _project(camera: Camera, points: Float[Tensor, "rows columns 3"]) -> Pixels:
    if isinstance(camera, DistortedCamera):
        return camera.project(points)
    x, y, z = points.unbind(-1)
    return torch.stack([camera.fx * x / z + camera.cx, camera.fy * y / z + camera.cy], dim=-1)


def _past_field(camera: Camera, pixels: Pixels) -> Pixels | float:
    """How far pixels lie past the rim of a lens's field, with which they move."""
    if isinstance(camera, DistortedCamera):
        return pixels - _project(camera, _rays(camera, pixels))
    return 0.0


def _clamped(pixels: Pixels, planes: Tensor) -> Pixels:
    height, width = planes.shape[-2:]
    return pixels.clip(min=0).minimum(pixels.new_tensor([width - 1, height - 1]))


def _lookup(planes: Tensor, pixels: Pixels, mirror: bool) -> Tensor:
    """The values at whole pixels."""
    if mirror:
        period = 2 * pixels.new_tensor(planes.shape[:-3:-1])
        pixels = (pixels % period).minimum((-1 - pixels) % period)
    x, y = _clamped(pixels, planes).long().unbind(-1)
    return planes[..., y, x]


def _bilinear(image: Image, pixels: Pixels, mirror: bool) -> Tensor:
    corner = pixels.detach().floor()
    x, y = (pixels - corner).unbind(-1)
    a, b, c, d = (
        _lookup(image, corner + corner.new_tensor(step), mirror)
        for step in ((0, 0), (1, 0), (0, 1), (1, 1))
    )
    return (a * (1 - x) + b * x) * (1 - y) + (c * (1 - x) + d * x) * y
