"""Cityscapes, in the layout that its archives unpack to."""

from pathlib import Path

import numpy as np

from blur3d.errors import Blur3dError
from blur3d.geometry.camera import Camera
from blur3d.io.images import read_image
from blur3d.robustness.datasets.base import IGNORE, DataSet, Depth, Frame, Labels, Split, images_in
from blur3d.robustness.datasets.labels import read_labels
from blur3d.text import read_json

CLASSES = {
    7: "road", 8: "sidewalk", 11: "building", 12: "wall", 13: "fence", 17: "pole",
    19: "traffic light", 20: "traffic sign", 21: "vegetation", 22: "terrain", 23: "sky",
    24: "person", 25: "rider", 26: "car", 27: "truck", 28: "bus", 31: "train",
    32: "motorcycle", 33: "bicycle",
}  # fmt: skip
"""The scored classes by label id. The other ids up to 33 are ignored."""

_INDEX_OF = dict.fromkeys(range(34), IGNORE) | {id_: index for index, id_ in enumerate(CLASSES)}
_SIZE = (2048, 1024)
_TYPICAL_CAMERA = Camera.centred(*_SIZE, 2262.5)


class Cityscapes(DataSet):
    """Its test labels are private, so the test split is `val`, as in the paper."""

    title = "Cityscapes"
    task = "segmentation"
    classes = tuple(CLASSES.values())
    camera_height_m = 1.22

    def frames(self, split: Split) -> list[Frame]:
        folder = "train" if split == "train" else "val"
        images = images_in(self.root / "leftImg8bit" / folder, "*/*_leftImg8bit.*")
        frames = [
            Frame(self.name_of(image), image, self._beside(image, "gtFine", "gtFine_labelIds.png"))
            for image in images
        ]
        labelled = images_in(self.root / "gtFine" / folder, "*/*_gtFine_labelIds.png")
        for orphan in sorted(set(labelled) - {frame.truth for frame in frames}):
            missing = self._beside(orphan, "leftImg8bit", "leftImg8bit.png")
            raise Blur3dError(f"{missing} is missing; add it, or remove {orphan}")
        return frames

    def truth(self, frame: Frame) -> Labels:
        assert frame.truth
        return read_labels(frame.truth, _INDEX_OF)

    def camera(self, frame: Frame, width: int, height: int) -> Camera:
        """The cameras are a separate download; without it, every image has the typical one."""
        camera = self._calibration(frame)[0] if (self.root / "camera").is_dir() else _TYPICAL_CAMERA
        return camera.scaled(width / _SIZE[0], height / _SIZE[1])

    def sensor_depth(self, frame: Frame) -> Depth:
        camera, baseline_m = self._calibration(frame)
        stored = read_image(self._beside(frame.image, "disparity", "disparity.png")).pixels
        with np.errstate(divide="ignore"):
            depth = camera.fx * baseline_m * 256 / (stored.astype(np.float32) - 1)
        return np.where(stored > 0, depth, 0)

    def _calibration(self, frame: Frame) -> tuple[Camera, float]:
        path = self._beside(frame.image, "camera", "camera.json")
        stored = read_json(path)
        try:
            camera = Camera(*(stored["intrinsic"][key] for key in ("fx", "fy", "u0", "v0")))
            return camera, float(stored["extrinsic"]["baseline"])
        except (KeyError, TypeError, ValueError) as error:
            raise Blur3dError(f"{path} is not a Cityscapes camera file: {error!r}") from None

    def _beside(self, path: Path, kind: str, ending: str) -> Path:
        """The file of another kind that belongs to the same frame."""
        split, city, name = path.parts[-3:]
        stem = name.partition("_leftImg8bit")[0].partition("_gtFine")[0]
        return self.root / kind / split / city / f"{stem}_{ending}"
