"""Where DMBA gets the depth of a data set's images."""

import re
import zlib
from pathlib import Path

import numpy as np

from blur3d.depth import CHECKPOINT
from blur3d.depth.estimator import DepthEstimator
from blur3d.depth.ground import ground_depth
from blur3d.depth.maps import dense_depth
from blur3d.errors import Blur3dError
from blur3d.io.depth import DEPTH_SUFFIXES, read_depth, write_depth
from blur3d.jobs.sources import DEPTH_WORDS, companion
from blur3d.progress import progress
from blur3d.robustness.datasets.base import DataSet, Depth, Frame, Rgb, read_rgb
from blur3d.robustness.datasets.survey import digest_of
from blur3d.robustness.priors import GROUND, ground_classes, label_depth, street_depth
from blur3d.robustness.resizing import resized, scaled_size
from blur3d.robustness.settings import Blur

_ORIGINS = {
    "labels": "the labels and a ground plane",
    "ground": "a flat ground plane",
    "street": "one fixed shape, an empty street between walls",
    "sensor": "the data set's stereo or lidar",
}
_CACHED_HEIGHT = 518  # What Depth Anything sees; more would only fill the disk.


class Depths:
    """The source that `blur.depth` names. A model's estimates are kept in `cache`, if given."""

    def __init__(
        self, dataset: DataSet, blur: Blur, cache: Path | None, device: str | None = None
    ) -> None:
        self.dataset, self.blur, self.cache, self.device = dataset, blur, cache, device
        self.source, self.model = blur.depth, None
        has_ground = bool(ground_classes(dataset.classes))
        if self.source == "prior":
            self.source = "labels" if has_ground else "ground"
        elif self.source.partition(":")[0] == "model":
            self.model = self.source.partition(":")[2] or CHECKPOINT
        elif self.source == "labels" and not has_ground:
            raise Blur3dError(
                f"depth from labels needs a class named {' or '.join(sorted(GROUND))}, and "
                f"{dataset.root} has none; choose another --depth"
            )
        elif self.source not in _ORIGINS and not Path(self.source).is_dir():
            raise Blur3dError(
                f"--depth {self.source} is no folder, nor model, prior, labels, ground, street "
                "or sensor"
            )

    @property
    def origin(self) -> str:
        """In words, for a report."""
        return _ORIGINS.get(self.source) or Path(self.model or self.source).name

    def settings(self, frames: list[Frame]) -> dict[str, str]:
        """What these frames' depth depends on beside `blur`: a folder's content."""
        if self.model or self.source in _ORIGINS:
            return {}
        return {"depth_maps": digest_of(*map(self._file, frames))}

    def prepare(self, frames: list[Frame], show: bool) -> None:
        """Fills the cache or reads each file, so that nothing can fail in the middle of a run."""
        if self.source in ("labels", "ground", "street") or (self.model and not self.cache):
            return
        frames = [f for f in frames if not (self.model and self._cached(f).exists())]
        with progress("Preparing depth", len(frames), show=show) as advance:
            for frame in frames:
                self(frame, read_rgb(frame.image))
                advance()

    def __call__(self, frame: Frame, image: Rgb) -> Depth:
        """A depth for every pixel of the frame's image."""
        dataset, (height, width) = self.dataset, image.shape[:2]
        camera = dataset.camera(frame, width, height)
        if self.source == "ground":
            return ground_depth(camera, width, height, dataset.camera_height_m)
        if self.source == "street":
            return street_depth(camera, width, height, dataset.camera_height_m)
        if self.source == "labels":
            labels = dataset.truth(frame)
            return label_depth(labels, dataset.classes, camera.fy, dataset.camera_height_m)
        if self.model:
            depth = self._estimated(self.model, frame, image)
        else:
            depth = dataset.sensor_depth(frame) if self.source == "sensor" else self._read(frame)
        try:
            return dense_depth(depth, height, width)
        except Blur3dError as error:
            raise Blur3dError(f"{frame.image}: {error}") from None

    def _estimated(self, model: str, frame: Frame, image: Rgb) -> Depth:
        if self.cache and self._cached(frame).exists():
            return read_depth(self._cached(frame), kind="depth").values
        try:
            estimator = DepthEstimator(model, device=self.device)
        except Blur3dError as error:
            raise Blur3dError(
                f"{str(error).rpartition('; give')[0]}; name a downloaded copy with --depth "
                "model:FOLDER, or use --depth prior, --depth sensor or a folder of depth maps"
            ) from None
        shrink = min(1, _CACHED_HEIGHT / min(image.shape[:2]))
        depth = estimator(resized(image, *scaled_size(image, shrink))).astype(np.float16)
        if self.cache:
            write_depth(self._cached(frame), depth)
        return depth

    def _cached(self, frame: Frame) -> Path:
        """Named by the model and the image's content too, so that it is never out of date."""
        assert self.cache
        key = zlib.crc32(f"{self.model} short-side".encode() + frame.image.read_bytes())
        return self.cache / f"{frame.name}.{key:08x}.npy"

    def _read(self, frame: Frame) -> Depth:
        path = self._file(frame)
        try:
            depth = read_depth(path, self.blur.depth_scale)
        except Blur3dError as error:  # Experiments have no --depth-kind.
            mend = "convert it to z-depth, or confirm that it is with --depth-scale"
            raise Blur3dError(re.sub("say which with --depth-kind.*", mend, str(error))) from None
        if depth.needs_for_metres and self.blur.near:
            raise Blur3dError(f"--near is in metres and {path} has no unit; give --depth-scale")
        return depth.values

    def _file(self, frame: Frame) -> Path:
        """The folder mirrors the data set's, as `blur3d depth DATA -o FOLDER` writes it."""
        try:
            return companion(
                Path(self.source), self.dataset.root, frame.name, DEPTH_WORDS, DEPTH_SUFFIXES
            )
        except Blur3dError as error:
            raise Blur3dError(f"{frame.image}: {error}") from None
