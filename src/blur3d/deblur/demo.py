"""The deblurring demo: film a thrown block, fit it, and show a view that the fit never saw."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from blur3d.deblur.capture import load_capture
from blur3d.deblur.outputs.clip import render
from blur3d.deblur.outputs.motion import write_motion
from blur3d.deblur.outputs.options import RenderOptions
from blur3d.deblur.outputs.plot import draw_speeds
from blur3d.deblur.pipeline.options import FitOptions
from blur3d.deblur.pipeline.run import fit
from blur3d.deblur.scene.scene import Scene
from blur3d.deblur.scene.storage import identity
from blur3d.deblur.scoring import Truth, psnr, read_truth
from blur3d.deblur.synthetic import Stage, make_capture
from blur3d.io.outputs import guard
from blur3d.measure.plot import save_figure

_CAMERA = "cam00"


def run(
    output: Path, stage: Stage | None = None, effort: float = 1.0, *, overwrite: bool = False
) -> Path:
    """Writes capture/, scene/, motion.csv, slow-motion.mp4 and the picture that it returns."""
    options, slow = FitOptions((_CAMERA,), effort=effort), RenderOptions(_CAMERA, slow=8, scale=2)
    capture = make_capture(output / "capture", stage, overwrite=overwrite, show=True)
    scene = fit(capture, output / "scene", options, overwrite=overwrite, show=True)
    write_motion(scene, output / "motion.csv", overwrite=overwrite)
    render(scene, output / "slow-motion.mp4", slow, overwrite=overwrite, show=True)
    with guard(output / "comparison.png", job=identity(scene), overwrite=overwrite) as writing:
        if not writing.done:
            draw_comparison(scene, capture, writing.drafts[0])
    return output / "comparison.png"


def draw_comparison(scene: Scene, capture: Path, path: Path) -> None:
    """The held-out camera's blurred frame, the sharp render of it, and the speed."""
    truth, frame = read_truth(capture), len(scene.frames) // 3
    (blurred,) = load_capture(capture).view(_CAMERA).frames(slice(frame, frame + 1))
    sharp, moving = truth.frame(frame)
    assert moving is not None
    rendered = scene.render(_CAMERA, scene.times[frame]).colour
    figure = Figure((13, 3.6), dpi=100, layout="constrained")
    *panels, plot = figure.subplots(1, 3)
    pictures = {"a held-out camera filmed": blurred, "rendered from the others": rendered}
    for axes, (title, picture) in zip(panels, pictures.items(), strict=True):
        axes.imshow(picture, interpolation="lanczos")
        score = f"{psnr(picture[moving], sharp[moving]):.1f} dB PSNR on the block"
        axes.set(title=title, xlabel=score, xticks=[], yticks=[])
    _draw_true_speed(plot, scene, truth)
    save_figure(figure, path)


def _draw_true_speed(axes: Axes, scene: Scene, truth: Truth) -> None:
    speeds = np.linalg.norm(truth.tracks[0].velocities, axis=1)
    axes.plot(scene.times, speeds, "k.", label="truth", zorder=3)
    draw_speeds(axes, scene)
    axes.set(title="recovered speed", ylabel="metres a second")
