"""The fit: its checks, the order of its stages, and the scene that it makes."""

import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import astuple, replace
from functools import cached_property, partial
from pathlib import Path

import cv2
import numpy as np
import torch
from threadpoolctl import threadpool_limits

from blur3d.deblur.capture import Capture, View
from blur3d.deblur.capture.rig import coincident_cameras
from blur3d.deblur.model.blur import MODELS
from blur3d.deblur.model.movers import Movers
from blur3d.deblur.model.world import World
from blur3d.deblur.optimise.background import fit_background
from blur3d.deblur.optimise.context import FitContext, FitState
from blur3d.deblur.optimise.footage import Footage
from blur3d.deblur.optimise.judging import judged
from blur3d.deblur.optimise.poster import POSTER_WEIGHTS
from blur3d.deblur.optimise.specks import with_specks
from blur3d.deblur.optimise.stages import STAGES
from blur3d.deblur.pipeline import findings
from blur3d.deblur.pipeline.checkpoint import RIG, Checkpoint, claim
from blur3d.deblur.pipeline.options import FitOptions
from blur3d.deblur.rig import open_capture, refine_on_plates
from blur3d.deblur.scene.moving_object import Clock
from blur3d.deblur.scene.recording import Recording
from blur3d.deblur.scene.scene import Scene
from blur3d.deblur.viewpoint import Viewpoint
from blur3d.errors import Blur3dError
from blur3d.progress import progress
from blur3d.threads import spread

MAX_FRAMES = 3000
MAX_RIG_PIXELS = 200_000_000
"""In one frame of all training cameras."""
_LAST = len(STAGES) + 2
"""Stage 1 is the background, then come `STAGES`, and last the fit is judged."""
_FIRST_SHUTTER = 0.6


def fit(
    capture: Capture | Path | str,
    output: Path | str | None = None,
    options: FitOptions | None = None,
    *,
    overwrite: bool = False,
    show: bool = False,
    rig: str | None = None,
) -> Scene:
    """Fits a sharp scene to a capture.

    Args:
        capture: A folder, which is calibrated first if it has no poses, or a `Capture`.
        output: Where the scene is saved, and the checkpoints from which a killed fit resumes.
        options: The defaults suit every capture.
        overwrite: Whether another fit in `output` may be replaced. It stays until this one ends.
        show: Whether to show progress on standard error.
        rig: The calibration that `open_capture` found for a `Capture`, to keep with the scene.

    Raises:
        Blur3dError: Also if most of what moves is left unexplained. The scene is saved even so.
    """
    if not isinstance(capture, Capture):
        capture, rig = open_capture(capture, kept=Path(output, RIG) if output else None, show=show)
    job = _Job(capture, options or FitOptions(), show)
    with tempfile.TemporaryDirectory() as spare, _serial_libraries():
        folder = Path(output or Path(spare, "scene"))
        with claim(folder, capture, job.training, job.options, rig, overwrite, show) as checkpoint:
            scene = job.run(checkpoint)
    findings.refuse_junk(scene, folder if output else None)
    return scene


class _Job:
    def __init__(self, capture: Capture, options: FitOptions, show: bool):
        self.capture, self.options, self.show = capture, options, show
        self._progress = partial(progress, show=show)
        names = *capture.held_out, *options.hold_out
        self.held_out = tuple(dict.fromkeys(capture.view(name).name for name in names))
        self.training = [view for view in capture.views if view.name not in self.held_out]
        self.names = [view.name for view in self.training]
        _check_size(capture, self.training)
        self.device = _device(options.device)
        self.cameras = {
            v.name: Viewpoint(v.camera, v.world_from_camera, v.width, v.height)
            for v in capture.views
        }
        self.world = World.of_rig([self.cameras[name] for name in self.names])
        self.stated = [self.world.normalised(self.cameras[name]) for name in self.names]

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
            scene = checkpoint.save(self._background(), 1)
        if done <= 1:
            scene = self._stored(scene, self._first_estimate(scene))
        elif not scene.plates:  # Format 1 stored none.
            scene = self._stored(scene, self._estimate(scene))
        for number, stage in enumerate(STAGES, start=2):
            if number > done and self.capture.frame_count > 1 and (number == 2 or scene.objects):
                with self._progress(stage.title, 100) as advance:
                    context = self._context(scene, number, advance)
                    estimate = stage.run(context, self._estimate(scene))
                scene = checkpoint.save(self._stored(scene, estimate), number)
        return checkpoint.finish(self._judged(scene), _LAST)

    @cached_property
    def footages(self) -> list[Footage]:
        total = sum(len(view.instants) for view in self.training)
        with self._progress("Reading frames", total) as advance:
            return spread(lambda view: Footage(view, len(self.names), advance), self.training)

    @cached_property
    def given(self) -> list[Viewpoint]:
        """The training cameras, corrected where their plates show them to be wrong."""
        return refine_on_plates(self.stated, [footage.first_plate for footage in self.footages])

    def _background(self) -> Scene:
        capture, options = self.capture, self.options
        plates, valid = [each.plate for each in self.footages], [v.valid for v in self.training]
        found = fit_background(
            self.given, plates, valid, options.effort, options.seed, self.device, self._progress
        )
        return Scene(
            self.cameras,
            self.held_out,
            Clock(capture.frame_numbers, capture.fps),
            self.world,
            found.backdrop,
            Movers.none(MODELS[options.blur](), len(self.names)),
            found.gains,
            plates=dict(zip(self.names, plates, strict=True)),
            occluders=dict(zip(self.names, found.occluders, strict=True)),
        )

    def _first_estimate(self, scene: Scene) -> FitState:
        """Of a scene that may hold another blur model's fit, only the background is used."""
        context, blur = self._context(scene, 1, lambda: None), MODELS[self.options.blur]()
        stated = [view.exposure for view in self.training if view.exposure]
        if blur.shutter.requires_grad:
            blur.shutter.data.fill_(np.median(stated or _FIRST_SHUTTER * context.interval))
        readouts = torch.tensor([view.readout for view in self.training], dtype=torch.float32)
        movers = Movers(blur, torch.zeros(len(self.names)), context.exposures, readouts)
        return FitState(movers, self.given, torch.tensor(scene.gains))

    def _context(self, scene: Scene, stage: int, advance: Callable[..., None]) -> FitContext:
        """Each stage has its own random numbers, so it does not matter where a fit resumed."""
        for name, footage in zip(self.names, self.footages, strict=True):
            footage.disparity = scene.occluders[name].astype(np.float32)
            footage.plate = scene.plates[name] if stage > 1 else footage.first_plate
        options, shown = self.options, [0.0]

        def report(share: float, note: str = "") -> None:
            before, shown[0] = shown[0], min(shown[0] + 100 * share, 100)
            advance(int(shown[0]) - int(before), note)

        return FitContext(
            self.footages,
            self.given,
            self.capture.frame_count,
            np.random.default_rng([options.seed, stage]),
            options.effort,
            self.device,
            POSTER_WEIGHTS | dict.fromkeys(options.without, 0.0),
            report,
        )

    def _estimate(self, scene: Scene) -> FitState:
        views = [self.world.normalised(scene.cameras[name]) for name in self.names]
        return FitState(scene.movers, views, torch.tensor(scene.gains)).to(torch.device("cpu"))

    def _stored(self, scene: Scene, estimate: FitState) -> Scene:
        """A camera that needed no correction keeps the very numbers that the capture gave."""
        capture, cameras = self.capture, dict(self.cameras)
        for name, view, stated in zip(self.names, estimate.views, self.stated, strict=True):
            if not np.array_equal(view.world_from_camera, stated.world_from_camera):
                cameras[name] = self.world.original(view)
        return replace(
            scene,
            cameras=cameras,
            movers=estimate.movers,
            gains=estimate.gains.numpy(),
            capture=capture.path,
            outside=capture.outside,
            plates={footage.name: footage.plate for footage in self.footages},
            recordings={view.name: Recording.of(view, capture.path) for view in capture.views},
            unit=capture.unit,
            scale_error=capture.scale_error,
        )

    def _judged(self, scene: Scene) -> Scene:
        if self.capture.frame_count > 1:
            with self._progress("Checking the fit", 100) as advance:
                context = self._context(scene, _LAST, advance)
                estimate, errors = judged(context, self._estimate(scene))
            capture = replace(self.capture, views=tuple(self.training))
            estimate, specks = with_specks(context, estimate, capture, self.world, self.show)
            if specks == len(estimate.movers.bodies) > 0:
                errors = {}  # No look was fitted.
            named = {self.names[camera]: astuple(error) for camera, error in errors.items()}
            scene = replace(scene, movers=estimate.movers, errors=named)
        return replace(scene, notes=(*self.capture.notes, *findings.sentences(scene, self.capture)))


def _check_size(capture: Capture, training: Sequence[View]) -> None:
    positions = np.array([view.world_from_camera[:3, 3] for view in training]).reshape(-1, 3)
    if len(np.unique(positions, axis=0)) < 2:
        raise Blur3dError(f"{capture.path} has fewer than two cameras left to fit; hold out fewer")
    if capture.frame_count > 1 and (
        pairs := coincident_cameras({v.name: v.world_from_camera for v in training})
    ):
        raise Blur3dError(
            f"in {capture.path}, {' and '.join(pairs[0])} have the same pose, so they would count "
            "as two views and give no depth; mend the calibration, or hold one out"
        )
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
def _serial_libraries() -> Iterator[None]:
    """The kernels use all cores. Other threads would only spin beside them."""
    threads = torch.get_num_threads(), cv2.getNumThreads()
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    try:
        with threadpool_limits(1):
            yield
    finally:
        torch.set_num_threads(threads[0])
        cv2.setNumThreads(threads[1])
