"""The fused Triton kernel. A program sums all poses of one tile in registers.

A pose is the 12 numbers of `blur3d.synth.exposure.CameraExposure.matrices`, then its time.
Behind a real lens each tile has poses of its own.
`blur3d.synth.reference` states both models plainly.
"""

import triton
import triton.language as tl

from blur3d.synth.exposure import BACK_OFF_PX, CRACK_PX

TILE_WIDTH = tl.constexpr(32)
TILE_HEIGHT = tl.constexpr(8)
MOVER_CELL = tl.constexpr(8)

_POSE = tl.constexpr(13)
_BACK_OFF = tl.constexpr(BACK_OFF_PX)
_CRACK = tl.constexpr(CRACK_PX)


@triton.jit
def _clamped(values: tl.tensor, size: tl.tensor) -> tl.tensor:
    return tl.minimum(tl.maximum(values, 0), size - 1)


@triton.jit
def _held(values: tl.tensor, size: tl.tensor, mirror: tl.tensor) -> tl.tensor:
    """The picture's pixel that stands for one beyond it."""
    folded = tl.where(values < 0, -1 - values, values) % (2 * size)
    return tl.where(mirror, tl.minimum(folded, 2 * size - 1 - folded), _clamped(values, size))


@triton.jit
def _rounded(values: tl.tensor) -> tl.tensor:
    return tl.floor(values + 0.5)


@triton.jit
def _entry(pose: tl.tuple, index: tl.constexpr) -> tl.tensor:
    """A pose is the knot before it, the knot after it, and its share of the way."""
    before, after, share = pose
    first = tl.load(before + index)
    return first + share * (tl.load(after + index) - first)


@triton.jit
def _row(
    pose: tl.tuple, at: tl.constexpr, x: tl.tensor, y: tl.tensor, turns: tl.constexpr
) -> tl.tensor:
    if turns:
        value = _entry(pose, at) * x + _entry(pose, at + 1) * y + _entry(pose, at + 2)
    else:
        value = tl.zeros_like(x)
    return value


@triton.jit
def _parallax(
    inverse: tl.tensor,
    pixel: tl.tuple,
    size: tl.tuple,
    turn: tl.tuple,
    slide: tl.tuple,
    bounds: tl.tuple,
    mirror: tl.tensor,
) -> tl.tuple:
    """How far along `slide` each ray meets the nearest surface, or else the background."""
    across = tl.abs(slide[0]) >= tl.abs(slide[1])
    along = tl.where(across, slide[0], slide[1])
    length = tl.abs(along)
    scale = 1 / tl.maximum(length, 1e-12)
    step_x, step_y = slide[0] * scale, slide[1] * scale
    turned = tl.where(along > 0, 1.0, -1.0) * tl.where(across, turn[0], turn[1])
    past = _rounded(turned + bounds[1] * length) + 1 - turned
    hit, passed = tl.full(past.shape, -1.0, tl.float32), past
    steps = tl.max(past - bounds[0] * length).to(tl.int32) + 2
    for _ in range(steps):
        x = _held(pixel[0] + _rounded(turn[0] + past * step_x).to(tl.int32), size[0], mirror)
        y = _held(pixel[1] + _rounded(turn[1] + past * step_y).to(tl.int32), size[1], mirror)
        surface = tl.load(inverse + y * size[0] + x)
        lead = surface * length - past
        hit = tl.where((lead >= -0.5) & (lead <= 0.5 + _CRACK), tl.maximum(hit, surface), hit)
        passed = tl.where(lead < -0.5, past, passed)
        past -= 1
    distance = tl.where(hit < 0, passed + _BACK_OFF, hit * length)
    return distance * step_x, distance * step_y


@triton.jit
def _surface(
    surfaces: tl.tensor, pixel: tl.tuple, size: tl.tuple, shift: tl.tuple, mirror: tl.tensor
) -> tl.tuple:
    """The inverse depth and the flow of the sharp pixel that is so far away."""
    x = _held(pixel[0] + _rounded(shift[0]).to(tl.int32), size[0], mirror)
    y = _held(pixel[1] + _rounded(shift[1]).to(tl.int32), size[1], mirror)
    at, area = surfaces + y * size[0] + x, size[0] * size[1]
    return tl.load(at), tl.load(at + area), tl.load(at + 2 * area)


@triton.jit
def _shift_to(surface: tl.tuple, ray: tl.tuple) -> tl.tuple:
    """Where a ray, which is a turn, a slide and a moment, would meet such a surface."""
    turn, slide, moment = ray
    return (
        turn[0] + surface[0] * slide[0] - moment * surface[1],
        turn[1] + surface[0] * slide[1] - moment * surface[2],
    )


@triton.jit
def _nearness(surface: tl.tuple) -> tl.tensor:
    speed = tl.abs(surface[1]) + tl.abs(surface[2])
    return tl.where(speed > 0, surface[0] * 1.01, surface[0]) + speed * 1e-9


@triton.jit
def _tried(
    surfaces: tl.tensor,
    pixel: tl.tuple,
    size: tl.tuple,
    guess: tl.tuple,
    ray: tl.tuple,
    mirror: tl.tensor,
) -> tl.tuple:
    """From a guess at the shift: a shift, and the nearness of the surface there.

    That is −1 unless the surface moves as the one at the guess does. The ray is then in a gap, and
    the shift is to the farther of the two.
    """
    first = _surface(surfaces, pixel, size, guess, mirror)
    x, y = _shift_to(first, ray)
    second = _surface(surfaces, pixel, size, (x, y), mirror)
    u, v = _shift_to(second, ray)
    meets = tl.maximum(tl.abs(u - x), tl.abs(v - y)) <= 0.5 + _CRACK
    back = _nearness(first) < _nearness(second)
    return (
        tl.where(meets, u, tl.where(back, guess[0], x)),
        tl.where(meets, v, tl.where(back, guess[1], y)),
        tl.where(meets, _nearness(second), -1.0),
    )


@triton.jit
def _among_movers(
    surfaces: tl.tensor,
    movers: tl.tensor,
    pixel: tl.tuple,
    size: tl.tuple,
    still: tl.tuple,
    ray: tl.tuple,
    bounds: tl.tuple,
    mirror: tl.tensor,
) -> tl.tuple:
    """The shift to the nearest surface on each ray, given the shift in a still scene.

    No line of search finds a surface with a motion of its own. So it tries the motion of each cell
    within reach, and keeps the nearest surface that turns out to have that motion.
    """
    turn, slide, moment = ray
    nearest, longest = bounds
    shift_x, shift_y, best = _tried(surfaces, pixel, size, still, ray, mirror)
    latest, sliding = tl.max(tl.abs(moment)), tl.max(tl.maximum(tl.abs(slide[0]), tl.abs(slide[1])))
    reach = latest * longest + sliding * nearest + 1
    x, y = pixel[0] + turn[0], pixel[1] + turn[1]
    columns, rows = tl.cdiv(size[0], MOVER_CELL), tl.cdiv(size[1], MOVER_CELL)
    left = _clamped((tl.min(x) - reach).to(tl.int32) // MOVER_CELL, columns)
    right = _clamped((tl.max(x) + reach).to(tl.int32) // MOVER_CELL, columns)
    top = _clamped((tl.min(y) - reach).to(tl.int32) // MOVER_CELL, rows)
    bottom = _clamped((tl.max(y) + reach).to(tl.int32) // MOVER_CELL, rows)
    last_w, last_x, last_y = longest * 0, longest * 0 + 1e9, longest * 0
    for row in range(top, bottom + 1):
        for column in range(left, right + 1):
            at = movers + row * columns + column
            w, across = tl.load(at), tl.load(at + rows * columns)
            down = tl.load(at + 2 * rows * columns)
            change = (tl.abs(across - last_x) + tl.abs(down - last_y)) * (latest + 1e-6)
            if ((across != 0) | (down != 0)) & (change + tl.abs(w - last_w) * sliding > 0.5):
                guess = _shift_to((w, across, down), ray)
                u, v, found = _tried(surfaces, pixel, size, guess, ray, mirror)
                shift_x, shift_y = (
                    tl.where(found > best, u, shift_x),
                    tl.where(found > best, v, shift_y),
                )
                best = tl.maximum(best, found)
                last_w, last_x, last_y = w, across, down
    return shift_x, shift_y


@triton.jit
def expose(
    light: tl.tensor,
    inverse: tl.tensor,
    surfaces: tl.tensor,
    movers: tl.tensor,
    poses: tl.tensor,
    plan: tl.tensor,
    mean: tl.tensor,
    knots: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    channels: tl.constexpr,
    physical: tl.constexpr,
    continuous: tl.constexpr,
    turns: tl.constexpr,
    slides: tl.constexpr,
    rolling: tl.constexpr,
    by_tile: tl.constexpr,
    moving: tl.constexpr,
) -> None:
    """Writes each channel's mean with a rim of one pixel, then the taps' variance in x and y.

    If `rolling`, the knots are evenly timed, and each row finds its own. `surfaces` and
    `movers` are those of `blur3d.synth.gpu.objects`, and `plan` that of `blur3d.synth.gpu.plan`.
    """
    tile = tl.program_id(0)
    columns, rows = tl.cdiv(width + 2, TILE_WIDTH), tl.cdiv(height + 2, TILE_HEIGHT)
    image, area = (tile // (rows * columns)).to(tl.int64), tl.cast(height * width, tl.int64)
    light += image * channels * area
    inverse += image * area
    lane = tl.arange(0, TILE_WIDTH * TILE_HEIGHT)
    column = tile % columns * TILE_WIDTH + lane % TILE_WIDTH - 1
    row = tile // columns % rows * TILE_HEIGHT + lane // TILE_WIDTH - 1
    x, y = _clamped(column, width).to(tl.float32), _clamped(row, height).to(tl.float32)
    own = tl.load(inverse + _clamped(row, height) * width + _clamped(column, width))
    plan += 5 * tile
    bounds, longest = (tl.load(plan), tl.load(plan + 1)), tl.load(plan + 2)
    count, readout = tl.load(plan + 3).to(tl.int32), tl.load(plan + 4)
    mirror = tl.where(rolling, readout != 0, False)

    if moving:
        surfaces += image * 3 * area
        movers += image * 3 * tl.cdiv(width, MOVER_CELL) * tl.cdiv(height, MOVER_CELL)
    knot = poses + (tile.to(tl.int64) if by_tile else image) * knots * _POSE
    sums = (tl.zeros_like(x),) * channels
    soft_x, soft_y = tl.zeros_like(x), tl.zeros_like(x)
    for sample in range(count):
        if continuous:
            part = (sample + 0.5) / count - 0.5
        else:
            part = (sample - (count - 1) / 2) / tl.maximum(count - 1, 1)
        lag = readout * ((y + 0.5) / height - 0.5)
        if rolling:
            place = (0.5 + lag + (1 - tl.abs(readout)) * part) * (knots - 1)
            before = _clamped(place.to(tl.int32), knots - 1)
            pose = knot + before * _POSE, knot + (before + 1) * _POSE, place - before
        elif continuous:
            time = (sample + 0.5) / count
            while tl.load(knot + 2 * _POSE - 1) < time:
                knot += _POSE
            start = tl.load(knot + _POSE - 1)
            pose = knot, knot + _POSE, (time - start) / (tl.load(knot + 2 * _POSE - 1) - start)
        else:
            pose = knot + sample * _POSE, knot + sample * _POSE, 0.0
        u, v, w = _row(pose, 0, x, y, turns), _row(pose, 4, x, y, turns), _row(pose, 8, x, y, turns)
        t_x, t_y, t_z = _entry(pose, 3), _entry(pose, 7), _entry(pose, 11)
        if not physical:
            u, v, w = u + t_x * own, v + t_y * own, w + t_z * own
        scale = 1 / (1 + w)
        shift_x, shift_y = (u - x * w) * scale, (v - y * w) * scale
        if physical:
            turn, pixel, size = (shift_x, shift_y), (column, row), (width, height)
            slide = t_x - (x + shift_x) * t_z, t_y - (y + shift_y) * t_z
            if slides:
                more = _parallax(inverse, pixel, size, turn, slide, bounds, mirror)
                shift_x, shift_y = shift_x + more[0], shift_y + more[1]
            if moving:  # noqa: SIM102 (The compiler decides this one, and the card the next.)
                if longest > 0:
                    shift_x, shift_y = _among_movers(
                        surfaces, movers, pixel, size, (shift_x, shift_y),
                        (turn, slide, part + lag / (1 - tl.abs(readout))),
                        (bounds[1], longest), mirror,
                    )  # fmt: skip

        part_x, part_y = shift_x - tl.floor(shift_x), shift_y - tl.floor(shift_y)
        soft_x += part_x * (1 - part_x)
        soft_y += part_y * (1 - part_y)
        left, top = column + tl.floor(shift_x).to(tl.int32), row + tl.floor(shift_y).to(tl.int32)
        left, right = _held(left, width, mirror), _held(left + 1, width, mirror)
        top, bottom = _held(top, height, mirror) * width, _held(top + 1, height, mirror) * width
        added = sums[:0]
        for channel in tl.static_range(channels):
            plane = light + channel * area
            a, b = tl.load(plane + (top + left)), tl.load(plane + (top + right))
            c, d = tl.load(plane + (bottom + left)), tl.load(plane + (bottom + right))
            upper, lower = a + part_x * (b - a), c + part_x * (d - c)
            added += (sums[channel] + upper + part_y * (lower - upper),)
        sums = added

    if physical:
        sums += (soft_x, soft_y)
    rimmed = tl.cast((height + 2) * (width + 2), tl.int64)
    at = mean + image * len(sums) * rimmed + ((row + 1) * (width + 2) + column + 1)
    for channel in tl.static_range(len(sums)):
        tl.store(at + channel * rimmed, sums[channel] / count, (column <= width) & (row <= height))
