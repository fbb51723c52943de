"""OpenCV's codecs, which keep the 16-bit and float colour that Pillow cannot, in RGB order."""

import cv2
import numpy as np


def decode(data: bytes) -> np.ndarray:
    """OpenCV tells the format from the content."""
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise ValueError("its pixels cannot be decoded")
    return _swap_red_and_blue(pixels)


def encode(pixels: np.ndarray, suffix: str, *options: int) -> bytes:
    done, data = cv2.imencode(suffix, _swap_red_and_blue(pixels), options)
    if not done:
        raise ValueError(f"{pixels.dtype} of shape {pixels.shape} cannot be encoded as {suffix}")
    return data.tobytes()


def _swap_red_and_blue(pixels: np.ndarray) -> np.ndarray:
    code = {3: cv2.COLOR_BGR2RGB, 4: cv2.COLOR_BGRA2RGBA}.get(np.atleast_3d(pixels).shape[2])
    return pixels if code is None else cv2.cvtColor(pixels, code)
