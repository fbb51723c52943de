"""The fit: its checks, the order of its stages, and the scene that it makes."""

import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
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
from blur3d.deblur.optimise.context import FitContext, FitState
from blur3d.deblur.optimise.evaluation import evaluate
from blur3d.deblur.optimise.floor import with_floor
from blur3d.deblur.optimise.frames import FrameStore, Image
from blur3d.deblur.optimise.outliner import Outliner
from blur3d.deblur.optimise.plates import is_in_static_field, unoccluded
from blur3d.deblur.optimise.small_balls import with_small_balls
from blur3d.deblur.optimise.static_field import fit_background
from blur3d.deblur.optimise.tracking.detection import find_bodies
from blur3d.deblur.optimise.training.kernel_losses import KERNEL_WEIGHTS
from blur3d.deblur.pipeline import findings
from blur3d.deblur.pipeline.checkpoint import RIG, FitCheckpoint, claim
from blur3d.deblur.pipeline.clicks import read_click, refuse_missed
from blur3d.deblur.pipeline.options import FitOptions
from blur3d.deblur.pipeline.progress import FitProgress, fit_progress
from blur3d.deblur.pipeline.stages import REFINING, trainable
from blur3d.deblur.rig import open_capture, refine_on_plates
from blur3d.deblur.scene.moving_object import Clock
from blur3d.deblur.scene.recording import Recording
from blur3d.deblur.scene.scene import Scene
from blur3d.deblur.viewpoint import Viewpoint
from blur3d.devices import choose_device
from blur3d.errors import Blur3dError
from blur3d.threads import spread

MAX_FRAMES = 3000
MAX_RIG_PIXELS = 200_000_000
"""In one frame of all training cameras."""
_BACKGROUND, _TRACKING, _LAST = 1, 2, len(REFINING) + 3
"""The stages' numbers. `REFINING` follows tracking, and last the fit is evaluated."""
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
    job = _Job(capture, options or FitOptions())
    with tempfile.TemporaryDirectory() as spare, _serial_libraries():
        folder = Path(output or Path(spare, "scene"))
        with claim(folder, capture, job.training, job.options, rig, overwrite, show) as checkpoint:
            if checkpoint.stages and show:
                print(f"{folder} {_resumption(checkpoint.stages)}", file=sys.stderr)
            with fit_progress(checkpoint.stages, show and checkpoint.stages < _LAST) as bar:
                scene = job.run(checkpoint, bar)
    findings.refuse_junk(scene, folder if output else None)
    return scene


def _resumption(done: int) -> str:
    return "is fitted already" if done >= _LAST else f"resumes after stage {done} of {_LAST}"


class _Job:
    def __init__(self, capture: Capture, options: FitOptions):
        self.capture, self.options = capture, options
        names = *capture.held_out, *options.hold_out
        self.held_out = tuple(dict.fromkeys(capture.view(name).name for name in names))
        self.training = [view for view in capture.views if view.name not in self.held_out]
        self.names = [view.name for view in self.training]
        _check_size(capture, self.training)
        self.clicks = [read_click(text, capture, self.training) for text in options.subjects]
        self.device = choose_device(options.device, cuda_only=True)
        self.cameras = {
            v.name: Viewpoint(v.camera, v.world_from_camera, v.width, v.height)
            for v in capture.views
        }
        self.world = World.of_rig([self.cameras[name] for name in self.names])
        self.stated = [self.world.normalised(self.cameras[name]) for name in self.names]

    def run(self, checkpoint: FitCheckpoint, bar: FitProgress) -> Scene:
        scene, done = checkpoint.scene, checkpoint.stages
        if scene and done >= _LAST:
            checkpoint.discard()
            return scene
        self._read(bar.stage(0))
        if scene is None:
            plates = [store.plate for store in self.stores]
            scene = checkpoint.save(self._background(plates, bar.stage(_BACKGROUND)), _BACKGROUND)
        scene = scene if done > _BACKGROUND else replace(scene, notes=())
        state = self._state(scene) if done > _BACKGROUND else self._first_state(scene)
        if self.capture.frame_count == 1:
            return checkpoint.finish(self._with_notes(self._stored(scene, state)), _LAST)
        if done < _TRACKING or checkpoint.lacks_small_balls:
            context = self._context(scene, _TRACKING, bar)
            if done < _TRACKING:
                scene, state = self._tracked(context.part(0.8), scene, state)
            capture = replace(self.capture, views=tuple(self.training))
            state = with_small_balls(context, state, capture, self.world)
            scene = checkpoint.save(self._stored(scene, state), max(done, _TRACKING))
        for number, stage in enumerate(REFINING, start=_TRACKING + 1):
            if number > done and trainable(state := self._state(scene)):
                state = stage(self._context(scene, number, bar), state)
                scene = checkpoint.save(self._stored(scene, state), number)
        state = self._state(scene)
        are_balls = state.bodies and not trainable(state)  # Their pictures are only sketches.
        state, errors = evaluate(self._context(scene, _LAST, bar), state)
        named = {} if are_balls else {self.names[camera]: own for camera, own in errors.items()}
        scene = replace(self._stored(scene, state), errors=named)
        if not any(each.any() for each in scene.occluders.values()):
            up = (scene.up if self.capture.up is None else self.capture.up) @ self.world.rotation
            scene = replace(scene, backdrop=with_floor(scene.backdrop, state, up))
        return checkpoint.finish(self._with_notes(scene), _LAST)

    def _read(self, advance: Callable[[float], None]) -> None:
        """Stores the frames, and corrects the cameras that their plates show to be wrong."""
        step = partial(advance, 1 / sum(len(view.instants) for view in self.training))
        self.stores = spread(lambda view: FrameStore(view, len(self.names), step), self.training)
        self.given = refine_on_plates(self.stated, [store.plate for store in self.stores])

    def _tracked(
        self, context: FitContext, scene: Scene, state: FitState
    ) -> tuple[Scene, FitState]:
        """The static field is fitted again if it holds a part of a subject."""
        outliner = Outliner(self.stores, self.clicks)
        state = find_bodies(replace(context, outliner=outliner), state)
        refuse_missed(unoccluded(context, state), state, self.clicks)
        if is_in_static_field(context, state):
            scene = self._background(state.plates, lambda _: None)
        if outliner.failure and any(body.bends for body in state.bodies):
            scene = replace(scene, notes=(findings.without_outlines(outliner.failure),))
        return scene, state

    def _background(self, plates: Sequence[Image], advance: Callable[[float], None]) -> Scene:
        capture, options = self.capture, self.options
        valid = [view.valid for view in self.training]
        found = fit_background(
            self.given, plates, valid, options.effort, options.seed, self.device, advance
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

    def _first_state(self, scene: Scene) -> FitState:
        """Of a scene that may hold another blur model's fit, only the background is used."""
        context, blur = self._context(scene, _BACKGROUND), MODELS[self.options.blur]()
        stated = [view.exposure for view in self.training if view.exposure]
        if blur.shutter.requires_grad:
            blur.shutter.data.fill_(np.median(stated or _FIRST_SHUTTER * context.interval))
        readouts = torch.tensor([view.readout for view in self.training], dtype=torch.float32)
        movers = Movers(blur, torch.zeros(len(self.names)), context.exposures, readouts)
        plates = [store.plate for store in self.stores]
        return FitState(movers, self.given, torch.tensor(scene.gains), plates)

    def _context(self, scene: Scene, stage: int, bar: FitProgress | None = None) -> FitContext:
        """Each stage has its own random numbers, so it does not matter where a fit resumed."""
        return FitContext(
            self.stores,
            self.given,
            [scene.occluders[name].astype(np.float32) for name in self.names],
            self.capture.frame_count,
            np.random.default_rng([self.options.seed, stage]),
            self.options.effort,
            self.device,
            KERNEL_WEIGHTS | dict.fromkeys(self.options.without, 0.0),
            bar.stage(stage) if bar else lambda _: None,
        )

    def _state(self, scene: Scene) -> FitState:
        """Format 1 stored no plates."""
        views = [self.world.normalised(scene.cameras[name]) for name in self.names]
        plates = [scene.plates.get(store.name, store.plate) for store in self.stores]
        return FitState(scene.movers, views, torch.tensor(scene.gains), plates).copy()

    def _stored(self, scene: Scene, state: FitState) -> Scene:
        """A camera that needed no correction keeps the very numbers that the capture gave."""
        capture, cameras = self.capture, dict(self.cameras)
        for name, view, stated in zip(self.names, state.views, self.stated, strict=True):
            if not np.array_equal(view.world_from_camera, stated.world_from_camera):
                cameras[name] = self.world.original(view)
        return replace(
            scene,
            cameras=cameras,
            movers=state.movers,
            gains=state.gains.numpy(),
            capture=capture.path,
            outside=capture.outside,
            plates=dict(zip(self.names, state.plates, strict=True)),
            recordings={view.name: Recording.of(view, capture.path) for view in capture.views},
            unit=capture.unit,
            scale_error=capture.scale_error,
        )

    def _with_notes(self, scene: Scene) -> Scene:
        notes = *self.capture.notes, *scene.notes, *findings.sentences(scene, self.capture)
        return replace(scene, notes=tuple(dict.fromkeys(notes)))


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
