"""Label images."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from blur3d.errors import Blur3dError
from blur3d.robustness.datasets.base import Labels


def read_labels(path: Path, index_of: Mapping[int, int]) -> Labels:
    """Class indices of the stored values. A palette image stores its indices, not its colours."""
    try:
        with Image.open(path) as image:
            if image.format == "JPEG":
                raise Blur3dError(f"{path} is a JPEG, which alters labels; export them as PNG")
            values = np.asarray(ImageOps.exif_transpose(image))
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        cause = getattr(error, "strerror", None) or error
        raise Blur3dError(f"cannot read the labels {path}: {cause}") from None
    if values.ndim == 3:
        if values.shape[2] > 2 and (values[..., :3] != values[..., :1]).any():
            raise Blur3dError(f"{path} holds colours; save each pixel's class number instead")
        values = values[..., 0]

    table = np.full(max(index_of) + 2, -1, np.int16)  # The last entry stands for all other values.
    table[list(index_of)] = list(index_of.values())
    indices = table[values.astype(np.int32).clip(-1, len(table) - 1)]
    if (indices < 0).any():
        raise Blur3dError(
            f"{path} holds the label {values[indices < 0][0]}, which is not in the class list; "
            "add the class, or relabel those pixels"
        )
    return indices.astype(np.uint8)
