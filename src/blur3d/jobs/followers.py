"""In a test set with a rolling shutter, each label file follows its photograph or is refused."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from xml.etree.ElementTree import ParseError

import numpy as np

from blur3d.depth.maps import check_aspect
from blur3d.errors import Blur3dError
from blur3d.io.files import write_text
from blur3d.io.images import IMAGE_SUFFIXES
from blur3d.io.labels import rewrite_map
from blur3d.io.tree import walk
from blur3d.jobs import annotations
from blur3d.jobs.layout import LABEL, PHOTOGRAPH, is_photograph
from blur3d.synth.warp import Warp
from blur3d.text import read_json, read_text

_MAPS = IMAGE_SUFFIXES | {".npy"}
_UNMOVABLE = {".npz", ".exr", ".flo", ".mat", ".h5"}
_NOT_IN_PIXELS = re.compile(r"calib|camera|intrinsic|vehicle|timestamp|oxts|caption|licen[cs]e")


class Followers:
    """The files under `root`. Any `patterns` name the photographs that are blurred."""

    def __init__(self, root: Path, patterns: Sequence[str]) -> None:
        self.root, self.patterns = root, patterns

    def write(self, name: str, target: Path, warp_of: Callable[[str], Warp]) -> bool:
        """Writes the file as it is after the blur. False, and nothing, if that is as it was."""
        words = name.lower()
        is_metadata = Path(words).suffix not in IMAGE_SUFFIXES and _NOT_IN_PIXELS.search(words)
        if is_metadata and not LABEL.search(words):
            return False
        try:
            return self._write(name, target, warp_of)
        except Blur3dError:
            raise
        except (
            ValueError,
            LookupError,
            TypeError,
            AttributeError,
            StopIteration,
            ParseError,
        ) as error:
            if is_metadata:
                return False
            cause = error if type(error) is ValueError else "its form is not known"
            raise _unmovable(self.root / name, str(cause)) from None

    def _write(self, name: str, target: Path, warp_of: Callable[[str], Warp]) -> bool:
        source, suffix = self.root / name, Path(name).suffix.lower()
        if suffix in IMAGE_SUFFIXES and name in self._photographs.get(_key(name), ()):
            return False
        if suffix not in _MAPS | _UNMOVABLE | {".txt", ".xml", ".json"}:
            return False
        if suffix == ".json" and annotations.is_coco(content := read_json(source)):

            def named(file: str) -> Warp | None:
                photograph = self._blurred(f"{Path(name).parent}/{Path(name).stem}/{file}")
                return warp_of(photograph) if photograph else None

            annotations.move_coco(content, named)
            write_text(target, json.dumps(content))
            return True
        is_label = suffix in _MAPS and bool(LABEL.search(name.lower()))
        if not (photograph := self._blurred(name, required=is_label)):
            return False
        warp = warp_of(photograph)
        if suffix in _UNMOVABLE or re.search("flow|normal", name.lower()):
            raise ValueError("its form is not known")
        if suffix in _MAPS and not is_label:
            raise ValueError(f"its path does not tell whether it is a label of {photograph}")
        if suffix in _MAPS:
            rewrite_map(source, target, lambda values: _moved_map(values, name.lower(), warp))
        elif suffix == ".json":
            annotations.move_outlines(content, warp)
            write_text(target, json.dumps(content))
        elif suffix == ".xml":
            write_text(target, annotations.moved_voc(read_text(source), warp))
        else:
            write_text(target, annotations.moved_yolo(read_text(source), warp, self._keypoints))
        return True

    def _blurred(self, name: str, required: bool = False) -> str | None:
        """The blurred photograph that is named like the file, in the most similar folder."""
        key, words = _key(name), set(_words(Path(name).parent))
        while len(key) > 1 and not self._photographs.get(key):
            key = key[:-1]
        found = self._photographs.get(key, [])
        likeness = [len(words & set(_words(Path(other).parent))) for other in found]
        best = [other for other, own in zip(found, likeness, strict=True) if own == max(likeness)]
        if len(best) > 1:
            raise ValueError(f"it may belong to {best[0]} or to {best[1]}")
        if not best and required:
            raise ValueError("no photograph is named like it")
        return best[0] if best and is_photograph(best[0], self.patterns) else None

    @cached_property
    def _photographs(self) -> dict[tuple[str, ...], list[str]]:
        """Those that are blurred, and those that the patterns leave out."""
        found = defaultdict(list)
        for name in walk(self.root):
            words, is_picture = name.lower(), Path(name).suffix.lower() in IMAGE_SUFFIXES
            named = self.patterns and is_photograph(name, self.patterns)
            if named or (is_picture and PHOTOGRAPH.search(words) and not LABEL.search(words)):
                found[_key(name)].append(name)
        return found

    @cached_property
    def _keypoints(self) -> tuple[int, int] | None:
        """Only an Ultralytics data set's own file tells keypoints from polygons."""
        for file in sorted(self.root.glob("*.y*ml")):
            if stated := re.search(r"^kpt_shape:\D*(\d+)\D+(\d)", read_text(file), re.MULTILINE):
                return int(stated[1]), int(stated[2])
        return None


def _moved_map(values: np.ndarray, name: str, warp: Warp) -> np.ndarray:
    """Depth and disparity change a little as the camera turns. Colours and codes only move."""
    check_aspect(values.shape[-2:], *warp.size, "label map")
    power = -1 if re.search("disp|inv", name) else 1
    if values.ndim > 2 or values.itemsize == 1 or not re.search("depth|disp", name):
        return warp.mask(values)
    moved, kept = warp.depth(values, power), warp.mask(values)
    if values.dtype.kind == "f":
        return moved.astype(values.dtype)
    largest = np.iinfo(values.dtype).max  # It stands for the sky, and 0 and 1 for holes.
    return np.where((kept > 1) & (kept < largest), moved.round().clip(2, largest - 1), kept).astype(
        values.dtype
    )


def _words(path: Path) -> list[str]:
    return re.findall(r"[^\W_]+", path.as_posix().lower())


def _key(name: str) -> tuple[str, ...]:
    """The words of a file's own name that do not say what kind of file it is."""
    words = _words(Path(Path(name).stem.removesuffix("_leftImg8bit")))
    kinds = (w for w in words if w.isalpha() and (LABEL.search(w) or PHOTOGRAPH.search(w)))
    dropped = {*kinds, "jpg", "jpeg", "png"}
    return tuple(word for word in words if word not in dropped)


def _unmovable(file: Path, cause: str) -> Blur3dError:
    return Blur3dError(
        f"{file} would not follow the rolling shutter: {cause}; give --readout 0, or leave it out "
        "with --only"
    )
