"""How a video's planes stand for colours."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange, Interpolation, VideoReformatter
from jaxtyping import Float32, UInt8

from blur3d.colour import HLG, PQ, SRGB, SRGB_FROM_BT2020, Curve

Picture = Float32[np.ndarray, "height width 3"]

# Without these flags libswscale truncates, which darkens every frame by about one level.
EXACT = Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT

# The numbers of ITU-T H.273.
BT709, _BT601, BT2020, SRGB_TRANSFER = 1, 6, 9, 13
_CURVES = {16: PQ, 18: HLG}
_RED_AND_BLUE_IN_LUMA = {
    BT709: (0.2126, 0.0722),
    4: (0.30, 0.11),
    5: (0.299, 0.114),
    _BT601: (0.299, 0.114),
    7: (0.212, 0.087),
    BT2020: (0.2627, 0.0593),
}


@dataclass(frozen=True)
class Coding:
    """A planar pixel format that holds the video's values unchanged, and its colour tags."""

    model: str
    """ "yuv", "gbr" or "gray"."""
    chroma: str
    """ "420", "422" or "444"."""
    bit_depth: int
    matrix: int
    primaries: int
    transfer: int
    range: int
    assumed_matrix: int
    """The tagged matrix, or the one that players take for an untagged video of this size."""
    siting: str = "unspecified"
    """Where halved chroma stands among the pixels, by FFmpeg's name."""

    @classmethod
    def of(cls, frame: av.VideoFrame) -> "Coding":
        layout = frame.format
        rgb = layout.is_rgb or layout.has_palette
        model = "gbr" if rgb else "gray" if len(layout.components) < 3 else "yuv"
        halved = layout.chroma_width(4) < 4, layout.chroma_height(4) < 4
        chroma = "420" if all(halved) else "422" if halved[0] else "444"
        bits = max(component.bits for component in layout.components)
        depth = next((depth for depth in (8, 10, 12) if bits <= depth), 16)
        matrix, assumed = frame.colorspace, frame.colorspace
        if assumed not in _RED_AND_BLUE_IN_LUMA:
            hd = max(frame.width, frame.height) >= 1280 or min(frame.width, frame.height) > 576
            assumed = BT2020 if frame.color_primaries == BT2020 else BT709 if hd else _BT601
        full = (model != "yuv" and frame.color_range != ColorRange.MPEG) or "yuvj" in layout.name
        levels = int(ColorRange.JPEG if full else frame.color_range)
        tags = 0 if rgb else matrix, frame.color_primaries, frame.color_trc
        coding = cls(model, chroma, depth, *tags, levels, assumed)
        return coding if chroma == "444" else replace(coding, siting=coding._siting(frame))

    @classmethod
    def of_pictures(cls, grey: bool, bit_depth: int) -> "Coding":
        """sRGB, as image files hold it."""
        model, matrix = ("gray", BT709) if grey else ("gbr", 0)
        return cls(model, "444", bit_depth, matrix, BT709, SRGB_TRANSFER, ColorRange.JPEG, BT709)

    def for_players(self) -> "Coding":
        """What all players take in place of pictures' own coding."""
        depth, tags = min(self.bit_depth, 10), (BT709, self.primaries, self.transfer)
        return Coding("yuv", "420", depth, *tags, ColorRange.MPEG, BT709, "center")

    @property
    def curve(self) -> Curve:
        """Ordinary video counts as sRGB, which is how screens and PNG exports show it."""
        return _CURVES.get(self.transfer, SRGB)

    @property
    def pixel_format(self) -> str:
        return self._format(self.chroma)

    def in_srgb_primaries(self, light: Picture) -> Picture:
        return light @ SRGB_FROM_BT2020.T if self.primaries == BT2020 else light

    def tag(self, target: av.VideoFrame | av.VideoCodecContext) -> None:
        target.colorspace, target.color_range = self.matrix, self.range
        target.color_primaries, target.color_trc = self.primaries, self.transfer

    def planar(self, frame: av.VideoFrame, size: tuple[int, int]) -> av.VideoFrame:
        """The frame in `pixel_format`, which it mostly is already."""
        return self._converted(frame, self.pixel_format, size)

    def from_pixels(self, pixels: np.ndarray) -> av.VideoFrame:
        """A planar frame from H×W×C grey or RGB, of no more bits or channels than this coding."""
        frame = av.VideoFrame(pixels.shape[1], pixels.shape[0], self.pixel_format)
        self.tag(frame)
        gain = np.uint16((2**self.bit_depth - 1) // np.iinfo(pixels.dtype).max)
        for plane, channel in zip(self._planes(frame), (1, 2, 0), strict=False):
            plane[:] = pixels[..., channel % pixels.shape[2]] * gain
        return frame

    def from_rgb(self, rgb: Picture) -> av.VideoFrame:
        """The inverse of `rgb`."""
        black = av.VideoFrame(rgb.shape[1], rgb.shape[0], self.pixel_format)
        for plane, code in zip(self._planes(black), self._codes_from_rgb[:, 3], strict=False):
            plane[:] = code
        return self.changed(black, rgb)

    def rgb(self, frame: av.VideoFrame) -> Picture:
        """Coded RGB in 0..1, from a planar frame."""
        whole = self._converted(frame, self._format("444"), (frame.width, frame.height))
        codes = cv2.merge(self._planes(whole)).astype(np.float32)
        if self.model == "gray":
            codes = np.repeat(codes[..., None], 3, -1)
        rgb = cv2.transform(codes, self._rgb_from_codes)
        return rgb.clip(0, 1, out=rgb)

    def rgb8(self, frame: av.VideoFrame) -> UInt8[np.ndarray, "height width 3"]:
        """`rgb` in 8 bits, and faster."""
        frame.colorspace = self.assumed_matrix if self.model == "yuv" else frame.colorspace
        return (
            VideoReformatter()
            .reformat(
                frame,
                format="rgb24",
                interpolation=EXACT,
                src_color_range=self.range,
                dst_color_range=ColorRange.JPEG,
                threads=1,
            )
            .to_ndarray()
        )

    def changed(self, frame: av.VideoFrame, change: Picture | None) -> av.VideoFrame:
        """A copy of a planar frame, with a difference in coded RGB added to its own planes."""
        result = av.VideoFrame(frame.width, frame.height, self.pixel_format)
        self.tag(result)
        for target, source in zip(self._planes(result), self._planes(frame), strict=True):
            target[:] = source
        if change is None:
            return result
        if change.shape != (frame.height, frame.width, 3) or not np.isfinite(change).all():
            raise ValueError("a change must be finite, and of the stored frame's size")
        steps = cv2.split(cv2.transform(change, self._codes_from_rgb[:3, :3]))
        for plane, step in zip(self._planes(result), steps, strict=False):
            if plane.shape != step.shape:
                down, across = (1 + (n > m) for n, m in zip(step.shape, plane.shape, strict=True))
                step = np.pad(step, ((0, -len(step) % down), (0, -step.shape[1] % across)), "edge")
                step = cv2.resize(step, plane.shape[::-1], interpolation=cv2.INTER_AREA)
            plane[:] = np.rint(plane + step).clip(0, 2**self.bit_depth - 1)
        return result

    def replaced(self, frame: av.VideoFrame, rgb: Picture) -> av.VideoFrame:
        """A copy of a planar frame that shows other coded RGB, but for changes under half a code.

        `changed` keeps all that `rgb` misses, such as values above white. Under a blur, that would
        stay as a sharp trace.
        """
        result, rgb = self.changed(frame, None), rgb.clip(0, 1)
        apart = cv2.absdiff(rgb, self.rgb(frame)) > 0.5 / (2**self.bit_depth - 1)
        differs = (apart[..., 0] | apart[..., 1] | apart[..., 2]).astype(np.float32)
        codes = cv2.split(cv2.transform(rgb, self._codes_from_rgb[:3]))
        for plane, code in zip(self._planes(result), codes, strict=False):
            new = np.rint(self._sited(code, plane.shape)).clip(0, 2**self.bit_depth - 1)
            np.copyto(plane, new, "unsafe", where=self._sited(differs, plane.shape) > 0)
        return result

    def _sited(self, values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """A plane at the size of halved chroma, sampled where that stands among the pixels."""
        if values.shape == shape:
            return values
        on, between = np.array([1, 2, 1]) / 4, np.array([0, 1, 1]) / 2
        across = between if self.siting == "center" else on
        down = np.ones(1) if self.chroma == "422" else on if self.siting == "topleft" else between
        smooth = cv2.sepFilter2D(values, -1, across, down, borderType=cv2.BORDER_REPLICATE)
        return smooth[:: 1 if self.chroma == "422" else 2, ::2]

    def _siting(self, frame: av.VideoFrame) -> str:
        """PyAV hides this tag but obeys it, so ramps in a frame's corner show where chroma lies."""
        corner = self._converted(frame, "yuv420p", (16, 16))
        corner.make_writable()
        eight_bits = replace(self, bit_depth=8)
        _, across, down = eight_bits._planes(corner)
        down[:], across[:] = 16 * np.indices((8, 8))
        _, across, down = eight_bits._planes(self._converted(corner, "yuv444p", (16, 16)))
        return "center" if across[6, 6] < 46 else "left" if down[6, 6] < 46 else "topleft"

    def _format(self, chroma: str) -> str:
        name = {"yuv": f"yuv{chroma}p", "gbr": "gbrp", "gray": "gray"}[self.model]
        return name if self.bit_depth == 8 else f"{name}{self.bit_depth}le"

    def _converted(self, frame: av.VideoFrame, name: str, size: tuple[int, int]) -> av.VideoFrame:
        if (frame.format.name.replace("yuvj", "yuv"), (frame.width, frame.height)) == (name, size):
            return frame
        return VideoReformatter().reformat(
            frame,
            *size,
            name,
            interpolation=EXACT,
            src_color_range=self.range,
            dst_color_range=self.range,
            threads=1,
        )

    def _planes(self, frame: av.VideoFrame) -> list[np.ndarray]:
        dtype = np.uint8 if self.bit_depth == 8 else np.uint16
        return [
            np.frombuffer(cast(bytes, plane), dtype).reshape(plane.height, -1)[:, : plane.width]
            for plane in frame.planes
        ]

    @cached_property
    def _codes_from_rgb(self) -> np.ndarray:
        """A 4×4 affine map to the values of the three planes."""
        red, blue = _RED_AND_BLUE_IN_LUMA[self.assumed_matrix]
        luma, unit = np.array([red, 1 - red - blue, blue]), 2 ** (self.bit_depth - 8)
        full = self.range == ColorRange.JPEG
        black, white, swing = (
            (0, *[256 * unit - 1] * 2) if full else np.array([16, 219, 224]) * unit
        )
        r, g, b = np.eye(3)
        if self.model == "gbr":
            rows = [[*white * axis, black] for axis in (g, b, r)]
        else:
            differences = (b - luma) / (2 - 2 * blue), (r - luma) / (2 - 2 * red)
            rows = [[*white * luma, black], *([*swing * d, 128 * unit] for d in differences)]
        return np.array([*rows, [0, 0, 0, 1]])

    @cached_property
    def _rgb_from_codes(self) -> np.ndarray:
        affine = np.linalg.inv(self._codes_from_rgb)[:3]
        if self.model == "gray":
            affine[:, 3] += affine[:, 1:3].sum(1) * 2 ** (self.bit_depth - 1)
            affine[:, 1:3] = 0
        return affine
