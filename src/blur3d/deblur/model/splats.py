"""Gaussian splats, each a 4×4 matrix.

Its first three rows map the unit ball to the splat: three axes, each one deviation long, and the
centre. The last row is the square root of its linear RGB, and its opacity.
"""

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

Splats = Float[Tensor, "splat 4 4"]

AXES, CENTRE, TONES, OPACITY = np.s_[:, :3, :3], np.s_[:, :3, 3], np.s_[:, 3, :3], np.s_[:, 3, 3]


def round_splats(
    centres: Float[Tensor, "splat 3"], deviation: float, tones: Tensor, opacity: Tensor | float
) -> Splats:
    splats = torch.zeros(len(centres), 4, 4)
    splats[AXES], splats[CENTRE] = deviation * torch.eye(3), centres
    splats[TONES], splats[OPACITY] = tones, opacity
    return splats


def halves(splats: Splats) -> Splats:
    """Each splat cut across its longest axis: all the first halves, then all the second."""
    directions, lengths, _ = torch.linalg.svd(splats[AXES])
    cut = splats.clone()
    cut[AXES] = directions * (lengths * lengths.new_tensor([0.7, 1, 1]))[:, None]
    step = torch.zeros_like(cut)
    step[CENTRE] = 0.6 * lengths[:, :1] * directions[..., 0]
    return torch.cat([cut + step, cut - step])
