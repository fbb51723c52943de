"""Finding and reading what belongs to an image: its camera, its depth and its keep-sharp mask."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from blur3d.depth import RANGE_M
from blur3d.depth.estimator import DepthEstimator, fills_default_range
from blur3d.depth.ground import ground_depth
from blur3d.depth.maps import check_aspect
from blur3d.errors import Blur3dError
from blur3d.geometry.camera import DEFAULT_FOV_DEG, Camera
from blur3d.geometry.distortion import DistortedCamera
from blur3d.io.calibration import Calibration, Undecided, check_camera, read_calibration
from blur3d.io.depth import DEPTH_SUFFIXES, DepthMap, read_depth
from blur3d.io.exif import upright_camera
from blur3d.io.images import Picture, read_image, read_mask, read_orientation
from blur3d.io.planes import HEIF_SUFFIXES
from blur3d.jobs.settings import DEPTH_SOURCES, FORMAT, DepthModel, SceneInputs, Settings
from blur3d.synth.rays import picture_rays

DEPTH_WORDS = ("depth", "disparity")
DEFAULT_VIEW = f"a default view of {DEFAULT_FOV_DEG:g}°"

_CALIBRATION_SUFFIXES = (".json", ".txt", ".yaml", ".yml", ".xml")
_PATH_OPTIONS = (
    *("depth", "camera", "keep", "depth_model"),
    *("trajectory", "motion", "imu", "instances", "travel", "flow"),
)
_NEEDS_RANGE = "--depth-range NEAR FAR"


@dataclass(frozen=True)
class Shot:
    """One image, ready to blur."""

    picture: Picture
    depth: DepthMap | None
    camera: Camera
    camera_source: str
    keep: np.ndarray | None
    files: tuple[Path, ...]
    """All that was read, the image first."""
    linear: bool = False


def read_shot(root: Path, name: str, scene: SceneInputs, first_format: int = FORMAT) -> Shot:
    return shot_of(read_image(root / name), root, name, scene, first_format)


def shot_of(
    picture: Picture,
    root: Path,
    name: str,
    scene: SceneInputs,
    first_format: int = FORMAT,
    video: tuple[Path, int] | None = None,
) -> Shot:
    """`video` is the file and its orientation, for a frame that has a name but no file itself."""
    file = video[0] if video else root / name
    height, width = picture.pixels.shape[:2]
    depth_file, camera_file = _files_of(root, name, scene)
    distorted = first_format > 4  # Earlier jobs took every lens for a pinhole.
    calibration = read_calibration(camera_file, file, distorted=distorted) if camera_file else None

    if scene.camera and (given := _numbers(scene.camera)):
        check_camera(given, width, height)
        camera, source = given, "the numbers given"
    elif camera_file and calibration:
        calibration = _upright(calibration, video[1] if video else file, width, height)
        try:
            fitted, source = calibration.for_image(width, height), camera_file.name
            camera = fitted.distorted_camera if distorted else fitted.camera
        except Blur3dError as error:
            raise Blur3dError(f"{camera_file}: {error}") from None
    elif picture.focal_px:
        camera, source = Camera.centred(width, height, picture.focal_px), "EXIF"
    else:
        camera, source = Camera.from_fov(width, height), DEFAULT_VIEW

    depth = None
    if depth_file:
        depth = _read_depth(depth_file, scene, calibration, strict=first_format > 3)
        check_aspect(depth.values.shape, height, width, f"depth map {depth_file.name}")
    elif scene.depth == "ground":
        depth = DepthMap(_ground(camera, width, height, scene.camera_height))
    elif scene.depth:
        depth = DepthMap(estimate(picture, scene).astype(np.float32), model_needs(scene))

    keep_file = Path(scene.keep) if scene.keep else None
    keep = _fitted(_read_keep(scene, first_format), keep_file, height, width) if keep_file else None
    weights = model_files(scene) if scene.depth == "model" else []
    files = filter(None, (file, depth_file, camera_file, keep_file, *weights))
    linear = picture.linear if first_format > 3 else picture.pixels.dtype.kind == "f"
    linear = scene.transfer == "linear" if scene.transfer else linear
    return Shot(picture, depth, camera, source, keep, tuple(dict.fromkeys(files)), linear)


def estimator_of(settings: DepthModel) -> DepthEstimator:
    near, far = settings.depth_range or RANGE_M
    return DepthEstimator(settings.depth_model, near, far, scaling=settings.depth_scaling)


def estimate(picture: Picture, settings: DepthModel) -> np.ndarray:
    """In half precision, as the cache keeps it, so that both give the same blur."""
    with np.errstate(over="ignore"):
        return estimator_of(settings)(picture.pixels).astype(np.float16)


def model_needs(settings: DepthModel) -> str | None:
    """The option without which the model's depth is not in metres."""
    return None if settings.depth_range or estimator_of(settings).metric else _NEEDS_RANGE


def model_files(settings: DepthModel) -> list[Path]:
    return sorted(Path(settings.depth_model).glob("*.safetensors"))


def anchored(settings: Settings) -> Settings:
    """With absolute paths, which mean the same on a worker and in a later run."""
    paths = {}
    for option in _PATH_OPTIONS:
        value = getattr(settings, option, None)
        if value is None or (option == "depth" and value in DEPTH_SOURCES):
            continue
        if Path(value).exists():
            paths[option] = str(Path(value).resolve())
        elif option != "depth_model" and not (option == "camera" and _numbers(value)):
            others = {
                "depth": ", embedded, model or ground",
                "camera": " or four numbers fx,fy,cx,cy",
            }
            raise Blur3dError(
                f"--{option} {value} does not exist; give a path{others.get(option, '')}"
            )
    return replace(settings, **paths)  # type: ignore[arg-type]


def named_paths(settings: DepthModel) -> list[Path]:
    """The files and folders that anchored settings read."""
    texts = [value for value in vars(settings).values() if isinstance(value, str)]
    return [Path(text) for text in texts if Path(text).is_absolute()]


def check_scene(scene: SceneInputs, first_format: int) -> None:
    """Finds now what would fail for every image."""
    if scene.depth == "model":
        estimator_of(scene)
    if scene.depth in ("model", "ground", None) and (
        scene.depth_scale is not None or scene.depth_kind
    ):
        raise Blur3dError("--depth-scale and --depth-kind describe files; name them with --depth")
    if scene.camera and Path(scene.camera).is_file():
        with suppress(Undecided):
            read_calibration(scene.camera, distorted=first_format > 4)
    if scene.keep:
        _read_keep(scene, first_format)
    elif scene.keep_by:
        raise Blur3dError("--keep-by describes a mask; name it with --keep")


def _numbers(text: str) -> Camera | None:
    try:
        fx, fy, cx, cy = map(float, text.replace(",", " ").split())
    except ValueError:
        return None
    return Camera(fx, fy, cx, cy)


def _files_of(root: Path, name: str, scene: SceneInputs) -> tuple[Path | None, Path | None]:
    """The image's depth file and calibration file, if it has them."""
    depth = None
    if scene.depth == "embedded":
        if (depth := root / name).suffix.lower() not in HEIF_SUFFIXES:
            raise Blur3dError(f"{depth} is no HEIC, so it embeds no map; choose another --depth")
    elif scene.depth and scene.depth not in DEPTH_SOURCES:
        depth = companion(Path(scene.depth), root, name, DEPTH_WORDS, DEPTH_SUFFIXES)
    if scene.camera and not _numbers(scene.camera):
        given = Path(scene.camera)
        given = next(filter(Path.is_file, (given / "cameras.txt", given / "cameras.bin")), given)
        return depth, companion(given, root, name, ("camera",), _CALIBRATION_SUFFIXES)
    # Middlebury's disparity is not inverse depth without the offset in the file beside it.
    if depth and depth.suffix == ".pfm" and depth.with_name("calib.txt").exists():
        return depth, depth.with_name("calib.txt")
    return depth, None


def _upright(calibration: Calibration, image: Path | int, width: int, height: int) -> Calibration:
    """COLMAP and others calibrate the stored pixels of a photograph that EXIF turns on its side.

    `image` is its file, or its orientation.
    """
    if not calibration.size or (calibration.size[0] - calibration.size[1]) * (width - height) >= 0:
        return calibration
    if (orientation := read_orientation(image) if isinstance(image, Path) else image) < 5:
        return calibration
    camera = upright_camera(calibration.camera, *calibration.size, orientation)
    distortion = calibration.distortion and replace(calibration.distortion, orientation=orientation)
    return Calibration(camera, calibration.size[::-1], distortion=distortion)


def _ground(camera: Camera, width: int, height: int, camera_height: float) -> np.ndarray:
    depth = ground_depth(camera, width, height, camera_height)
    if isinstance(camera, DistortedCamera):
        down = picture_rays(camera, height, width)[1]
        depth = np.divide(camera_height, down, out=np.full_like(depth, np.inf), where=down > 0)
    return depth


def _read_depth(
    file: Path, scene: SceneInputs, calibration: Calibration | None, strict: bool
) -> DepthMap:
    depth = read_depth(
        file,
        scene.depth_scale,
        scene.depth_kind,
        calibration,
        span=scene.depth_range or RANGE_M,
        inspect=scene.inspect_depth,
        strict=strict,
    )
    if scene.depth_kind == "relative" and not scene.depth_range:
        return replace(depth, needs_for_metres=_NEEDS_RANGE)
    if scene.inspect_depth and not scene.depth_scale and fills_default_range(depth.values):
        option = f"{_NEEDS_RANGE} to blur3d depth, or --depth-scale 1 if {file.name} is in metres"
        return replace(depth, needs_for_metres=depth.needs_for_metres or option)
    return depth


def _read_keep(scene: SceneInputs, first_format: int) -> np.ndarray:
    return read_mask(str(scene.keep), scene.keep_by if first_format > 3 else "alpha")


def _fitted(mask: np.ndarray, file: Path, height: int, width: int) -> np.ndarray:
    check_aspect(mask.shape, height, width, f"mask {file.name}")
    return cv2.resize(mask.view(np.uint8), (width, height), interpolation=cv2.INTER_NEAREST_EXACT)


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
