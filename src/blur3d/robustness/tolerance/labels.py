"""The truth: COCO's JSON, YOLO's text, class folders, masks and depth maps."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import yaml

from blur3d.depth.maps import check_aspect
from blur3d.errors import Blur3dError
from blur3d.extras import needs
from blur3d.io.depth import DEPTH_SUFFIXES, read_depth
from blur3d.jobs.sources import DEPTH_WORDS, companion
from blur3d.robustness.datasets.base import IGNORE
from blur3d.robustness.datasets.labels import read_labels
from blur3d.robustness.tolerance.models import read_names
from blur3d.robustness.tolerance.models.base import Model
from blur3d.robustness.tolerance.outputs import Boxes, Choice, Names, Size, is_smoothed
from blur3d.robustness.tolerance.settings import Question, TaskName
from blur3d.text import read_json, read_text
from blur3d.text.tables import number, split


@dataclass(frozen=True)
class GroundTruth:
    images: list[str]
    """Those that have labels."""
    read: Callable[[str, Size], Any]
    """An image's labels, with the model's own classes."""
    names: Names = field(default_factory=dict)
    """For a model that only numbers its classes."""
    unknown: tuple[str, ...] = ()
    """Classes that the model does not have, and which are left out."""
    unlisted: tuple[int, ...] = ()
    """The model's classes that the labels' list does not have."""


def open_truth(
    question: Question, root: Path, images: list[str], task: TaskName, model: Model
) -> GroundTruth:
    """The question's labels, read for this model."""
    path, known = question.labels, model.classes
    assert path
    if not path.exists():
        raise Blur3dError(f"{path} does not exist; --labels takes a file or a folder")
    if task == "detection":
        truth = (_yolo if path.is_dir() else _coco)(path, root, images, known)
    elif not path.is_dir():
        raise Blur3dError(f"{path} is a file, and the labels for {task} are a folder")
    elif task == "classification":
        truth = _folders(path, root, images, known)
    elif task == "segmentation":
        truth = _masks(path, root, images, model)
    else:
        truth = _depths(path, root, images, question)
    if not truth.images:
        raise Blur3dError(f"{path} has no labels for the images in {root}; check their names")
    return truth


class _Classes:
    """Matches the labels' classes to the model's by name, or by number where one has no names."""

    def __init__(self, own: Names, known: Names, path: Path) -> None:
        self.own, self.names = own, known or own
        self.numbers = {n: n for n in self.names}
        if own and known:
            spellings = {_bare(s): n for n, name in known.items() for s in name.split(",")}
            spellings |= {_bare(name): n for n, name in known.items()} | _synsets(own, known)
            self.numbers = {n: spellings[_bare(c)] for n, c in own.items() if _bare(c) in spellings}
            if not self.numbers:
                raise Blur3dError(
                    f"no class of {path} ({_some(own.values())}) is one of the model's "
                    f"({_some(known.values())}); name the model's classes with --classes"
                )
        self.unknown = tuple(name for n, name in own.items() if n not in self.numbers)

    def name(self, label: int, where: object) -> str | None:
        """None if the model lacks it."""
        if not self.names:
            return str(label)
        if label not in (self.own or self.names):
            raise Blur3dError(f"{where} has the class {label}, which is not in the list of classes")
        return self.names[self.numbers[label]] if label in self.numbers else None

    def boxes(self, rows: list[tuple[int, Any, bool]], where: object) -> Boxes:
        """From each object's class, corners and whether it is a crowd."""
        named = [(self.name(label, where), corners, crowd) for label, corners, crowd in rows]
        named = [row for row in named if row[0] is not None]
        names, corners, crowd = zip(*named, strict=True) if named else ((), (), ())
        return Boxes(
            np.array(corners, float).reshape(-1, 4),
            np.ones(len(named)),
            np.array(names, str),
            np.array(crowd, bool),
        )


class _CocoImage(msgspec.Struct):
    id: int | str
    file_name: str
    height: float = 0
    width: float = 0


class _CocoObject(msgspec.Struct):
    image_id: int | str
    category_id: int
    bbox: tuple[float, float, float, float]
    iscrowd: int | bool = 0


class _CocoClass(msgspec.Struct):
    id: int
    name: str


class _Coco(msgspec.Struct):
    images: list[_CocoImage]
    annotations: list[_CocoObject]
    categories: list[_CocoClass] = []


def _coco(path: Path, root: Path, images: list[str], known: Names) -> GroundTruth:
    if path.suffix.lower() != ".json":
        raise Blur3dError(f"{path} is no JSON; give COCO's file, or the folder of YOLO's text")
    try:
        coco = msgspec.convert(read_json(path), _Coco, strict=False)
    except msgspec.ValidationError as error:
        raise Blur3dError(f"{path} is not in COCO's form: {error}") from None
    classes = _Classes({each.id: each.name for each in coco.categories}, known, path)
    objects: dict[str, list] = {}
    for thing in coco.annotations:
        x, y, width, height = thing.bbox
        if not (width >= 0 and height >= 0 and np.isfinite(thing.bbox).all()):
            raise Blur3dError(f"{path} has the box {thing.bbox}; COCO's is x, y, width and height")
        row = thing.category_id, (x, y, x + width, y + height), bool(thing.iscrowd)
        objects.setdefault(str(thing.image_id), []).append(row)
    by_name: dict[str, list[tuple[str, _CocoImage]]] = {}
    for entry in coco.images:
        stated = "/" + entry.file_name.replace("\\", "/").removeprefix("./")
        by_name.setdefault(Path(stated).name, []).append((stated, entry))
    entries: dict[str, _CocoImage] = {}
    taken: dict[str, str] = {}
    for name in images:
        alike, whole = by_name.get(Path(name).name, []), (root.resolve() / name).as_posix()
        found = [e for stated, e in alike if whole.endswith(stated)] or [
            e for stated, e in alike if stated.endswith(f"/{name}")
        ]
        if len(found) > 1 or (found and taken.setdefault(str(found[0].id), name) != name):
            raise Blur3dError(f"{path} does not tell {name} from another image of that name")
        if found:
            entries[name] = found[0]

    def read(name: str, size: Size) -> Boxes:
        entry = entries[name]
        if entry.width and (entry.height, entry.width) != size:
            raise Blur3dError(
                f"{path} labels {name} at {entry.width:g}×{entry.height:g}, and upright it is "
                f"{size[1]}×{size[0]}; give the images that were labelled"
            )
        return classes.boxes(objects.get(str(entry.id), []), path)

    return GroundTruth(list(entries), read, classes.names, classes.unknown)


def _yolo(path: Path, root: Path, images: list[str], known: Names) -> GroundTruth:
    """An image without a file has no objects."""
    own, keypoints = _listed(path)
    if not own and len(set(known.values())) < len(known):
        raise Blur3dError(
            f"the model's class numbers have gaps, so YOLO's are not its own; put classes.txt or "
            f"the data set's YAML in or above {path}"
        )
    classes = _Classes(own, known, path)
    folder = path / root.name if (path / root.name).is_dir() else path
    files = {name: (folder / name).with_suffix(".txt") for name in images}

    def read(name: str, size: Size) -> Boxes:
        file, rows = files[name], []
        for place, line in enumerate(read_text(file).split("\n") if file.exists() else [], 1):
            if not (cells := [cell for cell in split(line.partition("#")[0]) if cell]):
                continue
            label, *values = numbers = np.array([number(cell) for cell in cells])
            is_box = len(values) in (4, 5) or (keypoints and len(values) > 4)
            points = np.reshape(values[: 4 if is_box else len(values) // 2 * 2], (-1, 2))
            whole = is_box or (len(values) >= 6 and len(values) % 2 == 0)
            if (
                not (whole and np.isfinite(numbers).all())
                or label % 1
                or abs(points - 0.5).max() > 1
            ):
                raise Blur3dError(
                    f"{file}, line {place}: YOLO's row is a class, then a centre and a size or a "
                    "polygon, in shares of the picture"
                )
            points = points[0] + points[1] * [[-0.5], [0.5]] if is_box else points
            corners = np.r_[points.min(axis=0), points.max(axis=0)] * (size[::-1] * 2)
            rows.append((int(label), corners, False))
        return classes.boxes(rows, file)

    labelled = images if any(map(Path.exists, files.values())) else []
    return GroundTruth(labelled, read, classes.names, classes.unknown)


def _folders(path: Path, root: Path, images: list[str], known: Names) -> GroundTruth:
    """Folders are numbered in the order of their names, unless those are numbers."""
    if path.resolve() != root.resolve():
        raise Blur3dError(f"a classifier's labels are its images' folders; give --labels {root}")
    folders = sorted({name.partition("/")[0] for name in images if "/" in name})
    numbered = all(map(str.isdecimal, folders)) and not set(folders) <= set(known.values())
    numbers = {folder: int(folder) if numbered else n for n, folder in enumerate(folders)}
    classes = _Classes({} if numbered else dict(enumerate(folders)), known, path)
    names = {n: classes.name(numbers[n.partition("/")[0]], path) for n in images if "/" in n}
    chosen = {image: Choice(name) for image, name in names.items() if name is not None}
    return GroundTruth(list(chosen), lambda name, _: chosen[name], classes.names, classes.unknown)


def _masks(path: Path, root: Path, images: list[str], model: Model) -> GroundTruth:
    """255 is ignored, and so is the first number past the classes, as in CamVid."""
    classes = _Classes(_listed(path)[0], model.classes, path)
    # Masks that list other classes than the model's are not of its data set.
    is_alike = not classes.own or classes.numbers == {n: n for n in [*classes.own, *classes.names]}
    is_reduced = (
        model.trained_reduced and is_alike if model.reduce_labels is None else model.reduce_labels
    )
    first = int(is_reduced)
    count = min(max(classes.own or classes.names, default=IGNORE) + 1, IGNORE - first)
    numbers = classes.numbers if classes.names else {n: n for n in range(count)}
    table = {0: IGNORE} | {first + n: numbers.get(n, IGNORE) for n in range(count)}
    table |= {first + count: IGNORE, IGNORE: IGNORE}
    files = _companions(path, root, images, ("mask", "label"), (".png", ".tif", ".bmp", ".gif"))

    def read(name: str, size: Size) -> np.ndarray:
        if is_smoothed(_stored(files[name])):
            raise Blur3dError(
                f"{files[name]} has smoothed edges, whose numbers would pass for other classes; "
                "save masks without anti-aliasing, and resize them by the nearest pixel"
            )
        if (mask := read_labels(files[name], table)).shape != size:
            raise Blur3dError(f"{files[name]} and its image differ in size; give them one")
        return mask

    if not any(np.isin(_stored(file), (0, IGNORE), invert=True).any() for file in files.values()):
        raise Blur3dError(f"{path} holds only 0, and 255, which is ignored; save masks as 0 and 1")
    unlisted = tuple(n for n in classes.names if n not in numbers.values())
    return GroundTruth(images, read, classes.names, classes.unknown, unlisted)


def _stored(mask: Path) -> np.ndarray:
    return read_labels(mask, {n: n for n in range(IGNORE + 1)})


def _depths(path: Path, root: Path, images: list[str], question: Question) -> GroundTruth:
    """--depth-kind describes them, unless it is for other maps."""
    files = _companions(path, root, images, DEPTH_WORDS, DEPTH_SUFFIXES)
    own = question.depth in (None, "ground") or path.samefile(str(question.depth))
    stated = (question.depth_scale, question.depth_kind) if own else (None, None)

    def read(name: str, size: Size) -> np.ndarray:
        depth = np.nan_to_num(read_depth(files[name], *stated).values, posinf=0)
        check_aspect(depth.shape, *size, f"depth map {files[name].name}")
        return depth

    return GroundTruth(images, read)


def _companions(
    path: Path, root: Path, images: list[str], words: tuple[str, ...], suffixes: tuple[str, ...]
) -> dict[str, Path]:
    files = {}
    for name in images:
        try:
            files[name] = companion(path, root, name, words, suffixes)
        except Blur3dError as error:
            raise Blur3dError(f"{root / name}: {error}") from None
    return files


def _listed(labels: Path) -> tuple[Names, bool]:
    """The classes that a data set lists near its labels, and whether it has keypoints."""
    for folder in labels, *labels.resolve().parents[:2]:
        for file in sorted(folder.glob("*.y*ml")):
            try:
                content = yaml.load(read_text(file), yaml.BaseLoader)  # no and 010 stay text.
            except yaml.YAMLError:
                raise Blur3dError(f"{file} is not valid YAML, and may list the classes") from None
            if isinstance(content, dict) and isinstance(names := content.get("names"), list | dict):
                listed = dict(enumerate(names)) if isinstance(names, list) else names
                if all(str(n).isdecimal() for n in listed):
                    return {int(n): str(name) for n, name in listed.items()}, "kpt_shape" in content
        if (folder / "classes.txt").exists():
            return read_names(folder / "classes.txt"), False
    return {}, False


def _synsets(own: Names, known: Names) -> dict[str, int]:
    """ImageNet's folders are named by WordNet's numbers."""
    if len(known) != 1000 or not all(re.fullmatch(r"n\d{8}", name) for name in own.values()):
        return {}
    with needs("tolerance"):
        from timm.data import ImageNetInfo

    return {synset: n for n, synset in enumerate(ImageNetInfo().label_names())}


def _bare(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold()


def _some(names: Iterable[str]) -> str:
    return ", ".join([repr(name)[:30] for name in names][:3]) + ", …"
