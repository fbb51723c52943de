"""Running one model over the sweep, image by image, and keeping what it found."""

import io
import shutil
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from blur3d.errors import Blur3dError
from blur3d.io.files import write_bytes
from blur3d.io.outputs import remove_partials
from blur3d.io.receipts import job_key
from blur3d.progress import progress
from blur3d.robustness.datasets.survey import evenly
from blur3d.robustness.tolerance.labels import GroundTruth
from blur3d.robustness.tolerance.models.base import Model
from blur3d.robustness.tolerance.photos import Album, PhotoSurvey, Strength
from blur3d.robustness.tolerance.scenes import likeness
from blur3d.robustness.tolerance.tasks.base import PREDICTED, SHOWN, Tally, VisionTask

Trial = list[Tally]
"""One image: sharp, and then as each of the sweep's `pictures`."""

_FIRST_LOOK = 100


@dataclass(frozen=True)
class Trials:
    """Each trial is stored under a digest of all that decides it, so none is ever out of date."""

    model: Model
    task: VisionTask
    truth: GroundTruth | None
    album: Album
    survey: PhotoSurvey
    folder: Path
    files: dict[str, Path]

    @classmethod
    def of(
        cls,
        model: Model,
        task: VisionTask,
        truth: GroundTruth | None,
        album: Album,
        survey: PhotoSurvey,
        cache: Path,
    ) -> "Trials":
        """Reads all labels, so that a bad one stops the run before it starts."""
        motion = survey.sweep.motion
        sweep = survey.sweep, survey.sweep.pictures, motion.log and Path(motion.log)
        shared = job_key([version("blur3d"), sweep, type(task).__name__, task])
        folder, files = cache / model.digest[:32], {}
        for name, digest in survey.digests.items():
            labels = truth and _digest(truth.read(name, survey.sizes[name]))
            files[name] = folder / f"{job_key([shared, digest, labels])}.npz"
        return cls(model, task, truth, album, survey, folder, files)

    def run(self, look: Callable[[list[Trial]], None], show: bool) -> list[Trial]:
        """Without what only the report's pictures need.

        Images from all over the set come first, so that a `look` at them can stop a long run early.
        """
        remove_partials(self.folder)
        if self.model.known_by != "weights" and not self._answers_as_before():
            self.forget()
        trials, first = {}, evenly(list(self.files), _FIRST_LOOK)
        with progress(f"Trying {self.model.name}", len(self.files), show=show) as advance:
            for name in dict.fromkeys([*first, *self.files]):
                trial = self.stored(name) or self._store(name, self._tried(name))
                trials[name] = [_light(tally) for tally in trial]
                if len(trials) == len(first) < len(self.files):
                    look(list(trials.values()))
                advance()
        return [trials[name] for name in self.files]

    def stored(self, name: str) -> Trial | None:
        """None if it is missing or damaged, and so has to be made."""
        trial: Trial = [{} for _ in range(1 + len(self.survey.sweep.pictures))]
        try:
            with self.files[name].open("rb") as file, np.load(file) as arrays:
                for key, values in arrays.items():
                    step, _, part = key.partition(".")
                    trial[int(step)][part] = values
        except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error):
            return None
        return trial

    def forget(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def _tried(self, name: str) -> Trial:
        photo, sweep, task = self.album.read(name), self.survey.sweep, self.task
        with blamed(self.model, name):
            sharp = task.read(self.model(photo.image), photo.size)
        reference = self.truth.read(name, photo.size) if self.truth else task.reference(sharp)
        trial = [task.tally(sharp, reference, None) | {"strength": np.array(Strength())}]
        trial[0]["likeness"] = likeness(photo.image)
        for stage in sweep.pictures:
            image, warp = photo.at(sweep, stage)
            blurred = stage.cause == "blur"
            where = f"at {sweep.words(stage.step)}" if blurred else f"in the {stage.cause} control"
            with blamed(self.model, f"{name} {where}"):
                predicted = task.read(self.model(image), photo.size)
            strength = photo.strength(sweep, stage.step) if blurred else Strength()
            trial.append(task.tally(predicted, reference, warp) | {"strength": np.array(strength)})
        return trial

    def _store(self, name: str, trial: Trial) -> Trial:
        arrays: dict[str, Any] = {
            f"{step}.{key}": v for step, tally in enumerate(trial) for key, v in tally.items()
        }
        np.savez_compressed(content := io.BytesIO(), **arrays)
        write_bytes(self.files[name], content.getbuffer())
        return trial

    def _answers_as_before(self) -> bool:
        """A function may have other weights by now, so it repeats a trial that found something."""
        for name in self.files:
            if (before := self.stored(name)) and before[0]["kept"].any():
                pairs = zip(before, self._tried(name), strict=True)
                return all(_alike(old[key], new[key]) for old, new in pairs for key in new)
        return False


@contextmanager
def blamed(model: Model, where: str) -> Iterator[None]:
    try:
        yield
    except Blur3dError as error:
        raise Blur3dError(f"on {where}, the model {model.name} {error}") from error.__cause__


def _light(tally: Tally) -> Tally:
    """With a checksum of the prediction in place of its picture."""
    shown = [values for key, values in sorted(tally.items()) if key.startswith(PREDICTED)]
    light = {key: values for key, values in tally.items() if not key.startswith(SHOWN)}
    return light | {"answer": np.array(zlib.crc32(b"".join(v.tobytes() for v in shown)))}


def _digest(labels: Any) -> str:
    return job_key(
        [labels.shape, zlib.crc32(labels.tobytes())] if hasattr(labels, "shape") else labels
    )


def _alike(old: np.ndarray, new: np.ndarray) -> bool:
    """A GPU's sums differ a little from run to run."""
    if old.shape != new.shape or old.dtype.kind == "U":
        return np.array_equal(old, new)
    return not old.size or np.isclose(old, new, 1e-3, 1e-6, equal_nan=True).mean() > 0.999
