"""The fit: its checks, its stages, and what it tells the user."""

import math
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import torch

from blur3d.deblur.capture import Capture, View, load_capture
from blur3d.deblur.fitting import background, findings, objects
from blur3d.deblur.fitting.batches import Evidence
from blur3d.deblur.fitting.bench import Bench
from blur3d.deblur.fitting.blobs import Witnesses
from blur3d.deblur.fitting.checkpoint import Checkpoint, claim
from blur3d.deblur.fitting.footage import Footage
from blur3d.deblur.fitting.options import FitOptions
from blur3d.deblur.fitting.priors import POSTER_WEIGHTS
from blur3d.deblur.fitting.remainder import fit_remainders
from blur3d.deblur.fitting.stages import STAGES
from blur3d.deblur.fitting.tracking import Track, find_tracks
from blur3d.deblur.model.blur import MODELS
from blur3d.deblur.model.movers import Movers
from blur3d.deblur.model.world import World
from blur3d.deblur.scene.moving_object import Clock
from blur3d.deblur.scene.scene import Scene
from blur3d.deblur.start import stereo
from blur3d.deblur.viewpoint import Viewpoint
from blur3d.errors import Blur3dError
from blur3d.progress import progress

MAX_FRAMES = 3000
MAX_RIG_PIXELS = 200_000_000
"""In one frame of all training cameras."""
_LAST = len(STAGES) + 2
"""Stage 1 is the static field, then come `STAGES`, and last all other motion."""


def fit(
    capture: Capture | Path | str,
    output: Path | str | None = None,
    options: FitOptions | None = None,
    *,
    overwrite: bool = False,
    show: bool = False,
) -> Scene:
    """Fits a sharp scene to a capture.

    Args:
        capture: A folder, or what `load_capture` made of one.
        output: Where the scene is saved, and the checkpoints from which a killed fit resumes.
        options: The defaults suit every capture.
        overwrite: Whether another fit in `output` may be replaced. It stays until this one ends.
        show: Whether to show progress on standard error.
    """
    capture = capture if isinstance(capture, Capture) else load_capture(capture)
    job = _Job(capture, options or FitOptions(), show)
    with tempfile.TemporaryDirectory() as spare, _serial_torch():
        folder = Path(output or Path(spare, "scene"))
        with claim(folder, capture, job.training, job.options, overwrite, show) as checkpoint:
            return job.run(checkpoint)


class _Job:
    def __init__(self, capture: Capture, options: FitOptions, show: bool):
        self.capture, self.options, self.show = capture, options, show
        self._progress = partial(progress, show=show)
        names = *capture.held_out, *options.hold_out
        self.held_out = tuple(dict.fromkeys(capture.view(name).name for name in names))
        self.training = [view for view in capture.views if view.name not in self.held_out]
        _check_size(capture, self.training)
        self.device = _device(options.device)
        self.cameras = {
            v.name: Viewpoint(v.camera, v.world_from_camera, v.width, v.height)
            for v in capture.views
        }
        self.world = World.of_rig([self.cameras[view.name] for view in self.training])

    def run(self, checkpoint: Checkpoint) -> Scene:
        scene, done = checkpoint.scene, checkpoint.stages
        if done and self.show:
            state = (
                "is fitted already" if done >= _LAST else f"resumes after stage {done} of {_LAST}"
            )
            print(f"{checkpoint.folder} {state}", file=sys.stderr)
        if scene and done >= _LAST:
            checkpoint.discard()
            return scene
        if scene is None:
            checkpoint.save(scene := self._static(), 1)
        if done <= 1:
            scene = replace(scene, movers=self._no_movers())
        scene = replace(scene, capture=self.capture.path, outside=self.capture.outside)
        stray, misfits = 0.0, []
        if self.capture.frame_count > 1:
            self.backdrop, self.footage.gains = scene.backdrop, scene.gains
            movers, bench = (
                self._objects(scene, done, checkpoint),
                self._bench(_LAST, lambda _: None),
            )
            with self._progress("Other motion", self.capture.frame_count) as advance:
                movers, stray = fit_remainders(bench, self.witnesses, movers, advance)
            scene, misfits = replace(scene, movers=movers), objects.misfits(bench, movers)
        notes = *self.capture.notes, *findings.sentences(scene, stray, misfits)
        return checkpoint.finish(replace(scene, notes=notes), _LAST)

    def _objects(self, scene: Scene, done: int, checkpoint: Checkpoint) -> Movers:
        movers, (tracks, delays) = scene.movers, self.tracking
        if done <= 1:
            movers = replace(movers, delays=torch.tensor(delays, dtype=torch.float32))
        for number, stage in enumerate(STAGES, start=2):
            if number > done and (steps := stage.steps(tracks, movers, self.options.effort)):
                with self._progress(stage.title, steps) as advance:
                    movers = stage.run(self._bench(number, _with_psnr(advance, steps)), movers)
                checkpoint.save(replace(scene, movers=movers), number)
        return movers

    @cached_property
    def footage(self) -> Footage:
        views = [self.world.normalised(self.cameras[view.name]) for view in self.training]
        with self._progress("Reading frames", len(views) * self.capture.frame_count) as advance:
            return Footage(self.training, views, advance)

    @cached_property
    def evidence(self) -> Evidence:
        disparity = np.zeros(self.footage.valid.shape, np.float32)
        for camera, view in enumerate(self.footage.views):
            disparity[camera, : view.height, : view.width] = self.backdrop.render(view)[1].numpy()
        return Evidence(self.footage, disparity)

    @cached_property
    def witnesses(self) -> Witnesses:
        pairs = zip(self.evidence.disparity, self.footage.views, strict=True)
        return Witnesses(
            self.footage, [image[: view.height, : view.width] for image, view in pairs]
        )

    @cached_property
    def tracking(self) -> tuple[list[Track], np.ndarray]:
        witnesses = self.witnesses
        with self._progress("Finding objects", self.capture.frame_count) as advance:
            return find_tracks(witnesses, self.options.seed, advance)

    def _static(self) -> Scene:
        footage, options = self.footage, self.options
        plates = [footage.plate(camera) for camera in range(len(footage.views))]
        with self._progress("Matching views", stereo.steps(len(plates))) as advance:
            maps = stereo.depth_maps(footage.views, plates, options.seed, advance)
        footage.gains = stereo.brightness(maps).astype(np.float32)
        steps, rng = background.steps(options.effort), np.random.default_rng([options.seed, 1])
        with self._progress("Fitting the background", steps) as advance:
            report = _with_psnr(advance, steps)
            field = background.fit_backdrop(footage, maps, options.effort, self.device, rng, report)
        clock = Clock(self.capture.frame_numbers, self.capture.fps)
        parts = self.cameras, self.held_out, clock, self.world, field, self._no_movers()
        return Scene(*parts, footage.gains, capture=self.capture.path)

    def _no_movers(self) -> Movers:
        return Movers(MODELS[self.options.blur](), torch.zeros(len(self.training)))

    def _bench(self, stage: int, report: Callable[[float], None]) -> Bench:
        """Each stage has its own random numbers, so it does not matter where a fit resumed."""
        options, tracks = self.options, self.tracking[0]
        weights = POSTER_WEIGHTS | dict.fromkeys(options.without, 0.0)
        rng = np.random.default_rng([options.seed, stage])
        return Bench(self.evidence, self.device, rng, report, options.effort, weights, tracks)


def _with_psnr(advance: Callable[..., None], steps: int) -> Callable[[float], None]:
    """Reports a step with the PSNR of the recent batches. Steps beyond `steps` only update that."""
    mean, left = math.nan, steps

    def report(error: float) -> None:
        nonlocal mean, left
        mean = error if math.isnan(mean) else 0.9 * mean + 0.1 * error
        left -= 1
        advance(int(left >= 0), f"{-10 * math.log10(mean + 1e-12):.1f} dB")

    return report


def _check_size(capture: Capture, training: Sequence[View]) -> None:
    positions = np.array([view.world_from_camera[:3, 3] for view in training]).reshape(-1, 3)
    if len(np.unique(positions, axis=0)) < 2:
        raise Blur3dError(f"{capture.path} has fewer than two cameras left to fit; hold out fewer")
    if capture.frame_count > MAX_FRAMES:
        raise Blur3dError(
            f"{capture.path} has {capture.frame_count} frames; "
            f"choose up to {MAX_FRAMES} with --frames"
        )
    pixels = len(training) * max(v.width for v in training) * max(v.height for v in training)
    if pixels > MAX_RIG_PIXELS:
        raise Blur3dError(
            f"{capture.path} has {pixels // 10**6} megapixels in a frame of all cameras; "
            f"come under {MAX_RIG_PIXELS // 10**6} with --scale"
        )


def _device(name: str) -> torch.device:
    kind, _, number = name.partition(":")
    if name != "cpu" and (kind != "cuda" or not (number or "0").isdecimal()):
        raise Blur3dError(f"--device is cpu, cuda or cuda:N, not {name!r}")
    if kind == "cuda" and int(number or 0) >= torch.cuda.device_count():
        raise Blur3dError(f"PyTorch finds no GPU for --device {name}; leave it out to use the CPU")
    return torch.device(name)


@contextmanager
def _serial_torch() -> Iterator[None]:
    """The kernels use all cores. PyTorch's threads would only spin beside them."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
