"""Finding and reading what belongs to an image: its camera, its depth and its keep-sharp mask."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np

from blur3d.depth.estimator import DepthEstimator
from blur3d.depth.ground import ground_depth
from blur3d.depth.maps import check_aspect
from blur3d.errors import Blur3dError
from blur3d.geometry.camera import DEFAULT_FOV_DEG, Camera
from blur3d.io.calibration import kitti_camera_of, read_calibration
from blur3d.io.depth import DEPTH_SUFFIXES, DepthMap, read_depth
from blur3d.io.images import Picture, read_image, read_mask
from blur3d.jobs.settings import Estimate, Scene

DEPTH_WORDS = ("depth", "disparity")

Settings = TypeVar("Settings", bound=Estimate)


@dataclass(frozen=True)
class Shot:
    """One image, ready to blur."""

    picture: Picture
    depth: DepthMap
    camera: Camera
    camera_source: str
    keep: np.ndarray | None
    files: tuple[Path, ...]
    """All that was read, the image first."""


def read_shot(root: Path, name: str, scene: Scene) -> Shot:
    picture = read_image(root / name)
    height, width = picture.pixels.shape[:2]
    depth_file, camera_file = _files_of(root, name, scene)
    kitti_camera = kitti_camera_of(root / name)
    calibration = read_calibration(camera_file, kitti_camera) if camera_file else None

    if scene.camera and (given := _numbers(scene.camera)):
        camera, source = given, "the numbers given"
    elif camera_file and calibration:
        camera, source = calibration.for_image(width, height).camera, camera_file.name
    elif picture.focal_px:
        camera, source = Camera.centred(width, height, picture.focal_px), "EXIF"
    else:
        camera, source = Camera.from_fov(width, height), f"a default view of {DEFAULT_FOV_DEG:g}°"

    if depth_file:
        depth = read_depth(depth_file, scene.depth_scale, scene.depth_kind, calibration)
        check_aspect(depth.values.shape, height, width, f"depth map {depth_file.name}")
    elif scene.depth == "ground":
        depth = DepthMap(ground_depth(camera, width, height, scene.camera_height))
    else:
        depth = DepthMap(estimate(picture, scene).astype(np.float32))

    keep_file = Path(scene.keep) if scene.keep else None
    keep = _read_keep(keep_file, height, width) if keep_file else None
    weights = model_files(scene) if scene.depth == "model" else []
    files = filter(None, (root / name, depth_file, camera_file, keep_file, *weights))
    return Shot(picture, depth, camera, source, keep, tuple(files))


def estimate(picture: Picture, settings: Estimate) -> np.ndarray:
    """In half precision, as the cache keeps it, so that both give the same blur."""
    estimator = DepthEstimator(settings.depth_model, *settings.depth_range)
    with np.errstate(over="ignore"):
        return estimator(picture.pixels).astype(np.float16)


def model_files(settings: Estimate) -> list[Path]:
    return sorted(Path(settings.depth_model).glob("*.safetensors"))


def anchored(settings: Settings) -> Settings:
    """With absolute paths, which mean the same on a worker and in a later run."""
    paths = {}
    for option in ("depth", "camera", "keep", "trajectory", "depth_model"):
        value = getattr(settings, option, None)
        if value is None or (option == "depth" and value in ("model", "ground")):
            continue
        if Path(value).exists():
            paths[option] = str(Path(value).resolve())
        elif option != "depth_model" and not (option == "camera" and _numbers(value)):
            others = {"depth": ", model or ground", "camera": " or four numbers fx,fy,cx,cy"}
            raise Blur3dError(
                f"--{option} {value} does not exist; give a path{others.get(option, '')}"
            )
    return replace(settings, **paths)  # type: ignore[arg-type]


def named_paths(settings: Estimate) -> list[Path]:
    """The files and folders that anchored settings read."""
    texts = [value for value in vars(settings).values() if isinstance(value, str)]
    return [Path(text) for text in texts if Path(text).is_absolute()]


def check_scene(scene: Scene) -> None:
    """Finds now what would fail for every image."""
    if scene.depth == "model":
        DepthEstimator(scene.depth_model, *scene.depth_range)
    if scene.depth in ("model", "ground") and (scene.depth_scale is not None or scene.depth_kind):
        raise Blur3dError("--depth-scale and --depth-kind describe files; name them with --depth")
    if scene.camera and Path(scene.camera).is_file():
        read_calibration(scene.camera)
    if scene.keep:
        read_mask(scene.keep)


def _numbers(text: str) -> Camera | None:
    try:
        fx, fy, cx, cy = map(float, text.replace(",", " ").split())
    except ValueError:
        return None
    return Camera(fx, fy, cx, cy)


def _files_of(root: Path, name: str, scene: Scene) -> tuple[Path | None, Path | None]:
    """The image's depth file and calibration file, if it has them."""
    depth = None
    if scene.depth not in ("model", "ground"):
        depth = companion(Path(scene.depth), root, name, DEPTH_WORDS, DEPTH_SUFFIXES)
    if scene.camera and not _numbers(scene.camera):
        return depth, companion(Path(scene.camera), root, name, ("camera",), (".json", ".txt"))
    # Middlebury's disparity is not inverse depth without the offset in the file beside it.
    if depth and depth.suffix == ".pfm" and depth.with_name("calib.txt").exists():
        return depth, depth.with_name("calib.txt")
    return depth, None


def _read_keep(file: Path, height: int, width: int) -> np.ndarray:
    mask = read_mask(file).view(np.uint8)
    check_aspect(mask.shape, height, width, f"mask {file.name}")
    return cv2.resize(mask, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)


def companion(
    given: Path, root: Path, name: str, words: tuple[str, ...], suffixes: tuple[str, ...]
) -> Path:
    """`given` if it is a file, else the file in that folder that is named after the image."""
    if not given.is_dir():
        return given
    image = Path(name)
    folders = [image.parent]
    if given.parent == root and image.parent.parts:  # A sibling of the images' own folder.
        folders.append(Path(*image.parent.parts[1:]))
    stem = image.stem.removesuffix("_leftImg8bit")
    for stems in [image.name], {image.stem, *(f"{stem}_{word}" for word in words)}:
        tried = [given / f / (s + suffix) for f in folders for s in stems for suffix in suffixes]
        found = sorted(file for file in tried if file != root / name and file.is_file())
        if len(found) > 1:
            raise Blur3dError(f"both {found[0]} and {found[1]} could be its {words[0]}; keep one")
        if found:
            return found[0]
    raise Blur3dError(
        f"it has no {words[0]} file: expected {given / folders[-1] / image.stem} with one of "
        + " ".join(suffixes)
    )
