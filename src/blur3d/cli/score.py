"""`blur3d score`."""

from pathlib import Path
from typing import Annotated

import tyro

from blur3d.cli._options import Input, Overwrite


def main(
    scene: Annotated[Input, tyro.conf.arg(metavar="SCENE")],
    truth: Annotated[Input, tyro.conf.arg(metavar="TRUTH")],
    output: Annotated[Path | None, tyro.conf.arg(aliases=["-o"])] = None,
    camera: str | None = None,
    lpips: bool = False,
    lpips_weights: Path | None = None,
    overwrite: Overwrite = False,
) -> None:
    """Score a fitted scene's pictures and motion against the truth.

    Args:
        scene: The folder that `blur3d fit` wrote.
        truth: A truth folder; or the capture, whose held-out cameras serve if it has none.
        output: A JSON file for the scores.
        camera: The camera that the truth shows. Default: the held-out one.
        lpips: Add LPIPS. The first use downloads VGG-16 (550 MB) from Hugging Face.
        lpips_weights: A local model.safetensors of timm/vgg16.tv_in1k instead.
    """
    from blur3d.deblur.outputs.guard import guard_scene
    from blur3d.deblur.outputs.scores import describe_score, score_json
    from blur3d.deblur.scene.scene import Scene
    from blur3d.deblur.scoring import load_lpips
    from blur3d.deblur.scoring.score import score
    from blur3d.io.files import write_json

    fitted = Scene.load(scene)
    inputs = [truth, *filter(None, [lpips_weights])]
    outputs = filter(None, [output])
    with guard_scene(*outputs, scene=fitted, inputs=inputs, overwrite=overwrite) as writing:
        distance = load_lpips(lpips_weights) if lpips or lpips_weights else None
        result = score(fitted, truth, camera, lpips=distance, show=True)
        print(describe_score(result, fitted))
        if result.images and distance is None:
            print("--lpips adds LPIPS, after a download of 550 MB.")
        for draft in writing.drafts:
            write_json(draft, score_json(result))
