"""`--subject`: clicks in a camera's own video, carried into the fit."""

import re
from collections.abc import Sequence

import numpy as np

from blur3d.background.pixels import thumbnail_scale
from blur3d.deblur.capture import Capture, View
from blur3d.deblur.optimise.context import FitContext, FitState
from blur3d.deblur.optimise.outliner import SubjectClick
from blur3d.deblur.optimise.thumbnails import Thumbnail
from blur3d.deblur.scene.recording import Recording
from blur3d.errors import Blur3dError

_NUMBER = r"\s*(-?\d+(?:\.\d*)?)\s*"
_SLACK_PX = 4


def read_click(text: str, capture: Capture, training: Sequence[View]) -> SubjectClick:
    if not (parts := re.fullmatch(rf"(.+):\s*(\d+)\s*:{_NUMBER},{_NUMBER}", text)):
        raise Blur3dError(f"--subject is CAMERA:FRAME:U,V, such as cam01:12:310,540, not {text!r}")
    view, frame = capture.view(parts[1]), int(parts[2])
    if view not in training:
        raise Blur3dError(f"--subject {text} is in a camera that is held out; click in another")
    if view.mask_clip or capture.frame_count == 1:
        cause = "masks have chosen the subjects" if view.mask_clip else "one frame shows no motion"
        raise Blur3dError(f"--subject has no use in {capture.path}, since {cause}; leave it out")
    recording, pixel = Recording.of(view, capture.path), np.array([parts[3], parts[4]], float)
    lens, numbers = recording.lens, recording.numbers
    if frame not in numbers:
        raise Blur3dError(
            f"--subject {text} is in a frame that is not fitted; "
            f"choose one such as {numbers[np.abs(numbers - float(frame)).argmin()]}"
        )
    if not ((pixel >= -0.5) & (pixel <= (lens.width, lens.height))).all():
        raise Blur3dError(f"--subject {text} lies outside the {lens.width}×{lens.height} pixels")
    fitted = view.camera.project(np.append(lens.straightened(pixel[None]), 1))
    small = (fitted + 0.5) / thumbnail_scale((view.height, view.width)) - 0.5
    return SubjectClick(text, training.index(view), numbers.tolist().index(frame), small)


def refuse_missed(context: FitContext, state: FitState, clicks: Sequence[SubjectClick]) -> None:
    for click in clicks:
        near = Thumbnail(context, state, click.camera, click.frame).near(_SLACK_PX)
        if not near[*click.pixel[::-1].round().astype(int).clip(0, np.subtract(near.shape, 1))]:
            raise Blur3dError(
                f"nothing could be followed from --subject {click.text}; click on its trunk, in a "
                "frame in which it moves and two cameras see it, and add --overwrite"
            )
