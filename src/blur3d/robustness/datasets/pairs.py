"""Real blur: GoPro's and REDS's pairs of a blurred and a sharp frame."""

from dataclasses import dataclass
from pathlib import Path

from blur3d.errors import Blur3dError
from blur3d.robustness.datasets.base import Rgb, matched, read_rgb


@dataclass(frozen=True)
class Pair:
    name: str
    blurred: Path
    sharp: Path

    def read(self) -> tuple[Rgb, Rgb]:
        """The blurred and the sharp image."""
        blurred, sharp = read_rgb(self.blurred), read_rgb(self.sharp)
        if blurred.shape != sharp.shape:
            raise Blur3dError(f"{self.blurred} and {self.sharp} differ in size; a pair must not")
        return blurred, sharp


def find_pairs(root: Path) -> list[Pair]:
    """The pairs under `root`: GoPro's `blur` and `sharp`, or REDS's `X_blur` and `X_sharp`.

    A whole data set gives its `test` split, or else its `val` split.
    """
    folder = next((root / name for name in ("test", "val") if (root / name).is_dir()), root)
    pairs = [
        Pair(blurred.relative_to(root).as_posix(), blurred, sharp)
        for blurs in sorted([*folder.glob("**/blur/"), *folder.glob("**/*_blur/")])
        if (sharps := blurs.with_name(blurs.name.removesuffix("blur") + "sharp")).is_dir()
        or blurs.name == "blur"
        for blurred, sharp in matched(blurs, sharps)
    ]
    if not pairs:
        raise Blur3dError(
            f"{folder} holds no blurred and sharp pairs; expected SEQUENCE/{{blur,sharp}} (GoPro) "
            "or SPLIT_{blur,sharp}/CLIP (REDS)"
        )
    return pairs
