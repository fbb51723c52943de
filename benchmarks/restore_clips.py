"""The clips on which `restore` is tuned and scored, each with its sharp truth.

Real clips are blurred, and all are read for scoring, by the reference data's tools/real_blur.py.
"""

import runpy
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from blur3d.io.images import read_image, read_mask
from blur3d.io.video import read_video

# name: source, frames averaged, frames apart, shrinking, frames, CRF
AVERAGED = {
    "hand": ("hand/hand.mp4", 3, 4, 2, None, None),
    "hand-full-shutter": ("hand/hand.mp4", 3, 3, 3, None, 18),
    "hand-long": ("hand/hand.mp4", 5, 7, 3, None, None),
    "hand-short": ("hand/hand.mp4", 3, 7, 2, None, 18),
    "hand-720": ("hand/hand.mp4", 5, 6, 1, None, 18),
    "lab-half-shutter": ("lab/videos/cam03.mp4", 3, 6, 4, None, None),
    "lab-long": ("lab/videos/cam02.mp4", 7, 7, 3, None, 18),
    "lab-small": ("lab/videos/cam01.mp4", 5, 8, 6, None, None),
    "lab-540": ("lab/videos/cam04.mp4", 3, 4, 2, None, 18),
    "lab-1080": ("lab/videos/cam01.mp4", 5, 5, 1, None, 18),
    "mouse": ("mouse/run.mp4", 7, 8, 1, 30, 16),
    "gait-walk": ("gait/walk.mp4", 5, 5, 2, None, 16),
    "gait-squat": ("gait/squat.mp4", 7, 7, 2, 40, 16),
}
TUNING = (
    *("phone-robot04", "handheld-walk", "mouse", "athlete", "slide", "bounce", "pair"),
    *(f"balance-cam0{number}" for number in (1, 2, 3, 4)),
    *(name for name in AVERAGED if name.startswith(("hand", "lab"))),
)
"""Five real recordings and four rendered ones. Every constant and weight was chosen on them."""
HELD_OUT = (
    *("phone-indoors02", "phone-play_ground05", "handheld-windmill", "gait-walk", "gait-squat"),
    *("helix", "spin", "flex", "ring"),
)
_PHONE_FRAMES, _PHONE_WIDTH = 30, 480


@dataclass(frozen=True)
class Clip:
    video: Path
    truth: Path
    """A video or a folder of pictures."""
    aligned: bool = True
    """False if a second camera filmed the truth."""
    masks: Path | None = None
    """Of the pixels that are scored."""

    def sharp(self) -> list[np.ndarray]:
        if self.truth.is_dir():
            return [read_image(file).pixels[..., :3] for file in sorted(self.truth.glob("*.png"))]
        return list(read_video(self.truth))

    def scored(self, number: int) -> np.ndarray | slice:
        return read_mask(self.masks / f"{number:03}.png") if self.masks else slice(None)


@cache
def tool(data: Path, name: str) -> dict:
    sys.path.append(str(data.parent / "tools"))
    return runpy.run_path(str(data.parent / f"tools/{name}.py"))


def clip(name: str, data: Path, work: Path) -> Clip:
    """Made in `work` if it has to be. NAME-sharp is the truth of NAME, as its own recording."""
    footage, (kind, _, which) = data / "footage", name.partition("-")
    made, blur = Clip(work / f"{name}.mp4", work / f"{name}.mkv"), tool(data, "real_blur")
    if name.endswith("-sharp"):
        return Clip(*[clip(name.removesuffix("-sharp"), data, work).truth] * 2)
    if name in AVERAGED:
        if not made.truth.exists():
            blur["make"](footage / AVERAGED[name][0], made.video, made.truth, *AVERAGED[name][1:])
        return made
    if kind == "phone":
        if not made.truth.exists():
            frames = list(read_video(footage / f"phone/{which}.mp4", range(_PHONE_FRAMES)))
            blur["write"](made.video, [frame[:, :_PHONE_WIDTH] for frame in frames], 30)
            blur["write"](made.truth, [frame[:, -_PHONE_WIDTH:] for frame in frames], 30)
        return made
    if kind == "handheld":
        return Clip(*(footage / f"handheld/{which}_{k}.mp4" for k in ("blur", "sharp")), False)
    if kind == "balance":
        return Clip(footage / f"balance/{which}.mp4", footage / f"balance/truth/{which}.mkv")
    capture = data / "captures" / name
    return Clip(capture / "cam00.mp4", capture / "truth/sharp", masks=capture / "truth/moving")
