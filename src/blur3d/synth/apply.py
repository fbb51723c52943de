"""`blur`: checks its arguments and picks a back end."""

import math
from collections.abc import Sequence
from numbers import Integral
from typing import TypeVar

import numpy as np

from blur3d.depth.maps import as_planes, dense_depth, of_image
from blur3d.errors import Blur3dError
from blur3d.geometry.camera import Camera
from blur3d.geometry.trajectory import Trajectory
from blur3d.synth.arrays import blur_array
from blur3d.synth.card import on_card, sent
from blur3d.synth.encoding import encoding_of
from blur3d.synth.exposure import MAX_SAMPLES, MODELS, CameraExposure, Encoding
from blur3d.synth.layout import Channels, opened
from blur3d.synth.noise import Noise
from blur3d.synth.objects import Travel, checked_flow, object_flow
from blur3d.synth.variant import LATEST, Variant
from blur3d.values import Array, is_tensor, size_of, to_numpy, type_name, uncompiled

Item = TypeVar("Item")

STILL = Trajectory([[0, 0, 0]])


@uncompiled
def blur(
    image: Array,
    depth: Array | None,
    camera: Camera | Sequence[Camera],
    path: Trajectory | Sequence[Trajectory] | None,
    model: str = "physical",
    samples: int | None = None,
    threads: int | None = None,
    *,
    noise: Noise | Sequence[Noise] | None = None,
    keep: Array | None = None,
    linear: bool = False,
    alpha: bool | None = None,
    channels: Channels | None = None,
    lamps: bool = True,
    instances: Array | None = None,
    travel: Travel | None = None,
    flow: Array | None = None,
    variant: Variant = LATEST,
) -> Array:
    """What `camera` would have recorded had it moved along `path` during the exposure.

    The `"paper"` model is Eq. 2: the mean over poses (R, t) of image(project(R·X + t)), where X
    is the pixel at its own depth. The `"physical"` model averages in linear light, lets the
    nearest surface win in each pose, and fills what is uncovered from the background.

    Args:
        image: a PIL image, an H×W or H×W×C array or a (…, C, H, W) tensor; uint8, uint16 or floats
            in 0..1.
        depth: z-depth in the path's unit, normally metres, at the image's size or another of the
            same aspect. 0, negative and NaN are unknown; infinity is the sky. A path that only
            turns needs none. A fisheye's is the distance along the ray.
        camera: intrinsics at the image's size, or a `DistortedCamera`. A batch may give one
            camera, path, noise, depth and mask for all of its images, or one for each.
        path: the camera's poses in the sharp camera's frame, and its readout. None is still.
        model: `"physical"` or `"paper"`.
        samples: average exactly this many evenly timed poses. By default the path is continuous.
        threads: how many to use on the CPU; by default all cores. The result is the same.
        noise: sensor noise to add after the average.
        keep: H×W, true where things move with the camera and so stay sharp, as a bonnet does.
        linear: the values are linear light already, of any range, rather than sRGB.
        alpha: whether the last channel is opacity. An array or tensor of two or four channels must
            say, unless the last is even: it may be a mask, infrared or depth.
        channels: "first" or "last", for an array or tensor whose axes are in the other order or
            seem to be.
        lamps: in the physical model, take small, round patches of clipped white that daylight
            does not explain for lamps, which are brighter than they look and leave bright trails.
        instances: H×W, the number of the object in each pixel.
        travel: by those numbers, each moving object's x, y and z over one exposure, in the camera's
            axes and the depth's unit, centred on the sharp view.
        flow: H×W×2, in place of those two: each pixel's own travel over one exposure, in pixels.
        variant: an earlier `Variant` of the model, as stored manifests and the paper's levels use.

    Returns:
        A new image of the input's type, dtype and device.

    >>> image = np.zeros((1, 7), np.uint8)
    >>> image[0, 3] = 255
    >>> path = Trajectory([[-0.02, 0, 0], [0.02, 0, 0]])
    >>> blur(image, np.full((1, 7), 2.0), Camera(100, 100, 3, 0), path, "paper", samples=3)
    array([[ 0,  0, 85, 85, 85,  0,  0]], dtype=uint8)
    """
    given = opened(image, channels)
    image, alpha = given.pixels, given.alpha(alpha)
    size = size_of(image)
    check_model(model)
    if samples is not None and not (isinstance(samples, Integral) and 1 <= samples <= MAX_SAMPLES):
        raise Blur3dError(f"samples is a whole number from 1 to {MAX_SAMPLES}, not {samples!r}")
    if threads is not None and threads < 1:
        raise Blur3dError(f"threads is 1 or more, not {threads}")
    count = math.prod(image.shape[:-3]) if is_tensor(image) else 1
    encoding = encoding_of(image, model == "physical", noise is not None, linear, alpha)
    cameras, paths = (
        each(camera, Camera, count),
        each(STILL if path is None else path, Trajectory, count),
    )
    physical = model == "physical"
    lamps = lamps and physical and variant >= Variant.SHARED
    exposures = [
        CameraExposure(*pair, physical, samples, lamps, variant)
        for pair in zip(cameras, paths, strict=True)
    ]
    noises = [None] * count if noise is None else _noises(noise, count)
    needs_depth = travel is not None or any(path.travels for path in paths)
    depths = checked_depth(depth, count) if needs_depth or depth is not None else None
    if instances is not None or travel is not None:
        if flow is not None or instances is None or travel is None:
            raise Blur3dError("give moving objects as instances with their travel, or as a flow")
        flow = _object_flows(
            as_planes(instances, count, "instance map"), travel, depths, cameras, image
        )
    flows = None if flow is None else checked_flow(flow, count, size)
    if flows is not None and not physical:
        raise Blur3dError("moving objects need the physical model")
    keeps = None if keep is None else as_planes(keep, count, "keep mask") != 0
    if keeps is not None and keeps.shape[1:] != size:
        raise Blur3dError(f"the keep mask has shape {tuple(keeps.shape[1:])} and the image {size}")
    return given.restore(render(image, depths, flows, exposures, encoding, noises, keeps, threads))


def render(
    image: Array,
    depths: Array | None,
    flows: Array | None,
    exposures: Sequence[CameraExposure],
    encoding: Encoding,
    noises: Sequence[Noise | None],
    keeps: Array | None,
    threads: int | None,
) -> Array:
    """`blur` after its checks. The maps have a first axis, with one for all images or for each."""
    if is_tensor(image):
        from blur3d.synth.tensors import blur_tensor

        return blur_tensor(image, depths, flows, exposures, encoding, noises, keeps, threads)
    depth, flow, keep = (None if m is None else to_numpy(m[0]) for m in (depths, flows, keeps))
    return blur_array(image, depth, flow, exposures[0], encoding, noises[0], keep, threads)


def check_model(model: str) -> None:
    if model not in MODELS:
        raise Blur3dError(f"the model is {' or '.join(map(repr, MODELS))}, not {model!r}")


def each(given: Item | Sequence[Item], kind: type[Item], count: int) -> list[Item]:
    """One item for each of `count` images."""
    items = list(given) if isinstance(given, list | tuple) else [given] * count
    if len(items) != count or not all(isinstance(item, kind) for item in items):
        raise Blur3dError(
            f"expected a blur3d.{kind.__name__} or a list of {count}, not {given!r:.60}"
        )
    return items  # type: ignore[return-value]


def checked_depth(depth: Array, count: int) -> Array:
    """(1 or count, H, W). A file's raw integers are refused, since they are not metres."""
    if depth is None:
        raise Blur3dError(
            "the depth is missing; only a camera that turns and no more can do without"
        )
    depths = as_planes(depth, count)
    if type_name(depths) in ("uint8", "uint16", "bool"):
        raise Blur3dError(
            f"the depth is {type_name(depths)}, as files store it; divide it by the file's units "
            "per metre, or read it with blur3d.io.depth.read_depth"
        )
    return depths


def _object_flows(
    instances: Array, travel: Travel, depths: Array, cameras: list[Camera], image: Array
) -> Array:
    size = size_of(image)
    if on_card(image, depths) and cameras and tuple(instances.shape[1:]) == size:
        from blur3d.synth.gpu import holes, objects

        inverse = holes.dense_inverse(sent(depths, image), *size)
        return objects.object_flows(sent(instances, image), travel, inverse, cameras)
    flows = np.empty((len(cameras), *size, 2), np.float32)
    for i, camera in enumerate(cameras):
        depth = dense_depth(to_numpy(of_image(depths, i)), *size)
        flows[i] = object_flow(to_numpy(of_image(instances, i)), travel, depth, camera)
    return flows


def _noises(noise: Noise | Sequence[Noise], count: int) -> Sequence[Noise]:
    if isinstance(noise, Noise) and count > 1:  # One seed must not give every image one pattern.
        seeds = np.random.default_rng(noise.seed).integers(2**63, size=count)
        return [Noise(noise.shot, noise.read, int(seed)) for seed in seeds]
    return each(noise, Noise, count)
