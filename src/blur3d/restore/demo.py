"""The demo of `restore`: film a drawn scene with a slow shutter, and take the blur out again."""

from pathlib import Path

import numpy as np

from blur3d.io.images import write_image
from blur3d.io.outputs import Folder, guard
from blur3d.io.video import read_video, write_video
from blur3d.restore.run import restore
from blur3d.restore.synthetic import Swing, to_codes

_FRAMES, _SHUTTER, _SLOW = 10, 0.8, 4
_FILES = r"(filmed|sharp|slow-motion)\.mp4|comparison\.png"


def run(output: Path, *, overwrite: bool = False) -> Path:
    """Writes three videos, and returns a picture of one frame: filmed, restored and true."""
    scene = Swing()
    with guard(Folder(output, _FILES), job=("restore demo", scene), overwrite=overwrite) as writing:
        if not writing.done:
            (folder,), shown = writing.drafts, _FRAMES // 2
            filmed = [to_codes(scene.exposed(time, _SHUTTER)) for time in range(_FRAMES)]
            write_video(folder / "filmed.mp4", filmed, 30, crf=12)
            for name, slow in ("sharp.mp4", 1), ("slow-motion.mp4", _SLOW):
                restore(
                    folder / "filmed.mp4", writing.work / name, slow=slow, overwrite=True, show=True
                )
                (writing.work / name).replace(folder / name)
            (restored,) = read_video(folder / "sharp.mp4", [shown])
            truth = to_codes(scene.sharp(shown)[0])
            write_image(folder / "comparison.png", np.hstack([filmed[shown], restored, truth]))
    return output / "comparison.png"
