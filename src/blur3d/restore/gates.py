"""Gates: how much of a change to use in each cell, as sigmoid(Σ weight · cue + constant).

The weights are in gates.json, which benchmarks/restore_gates.py fits to sharp truth.
"""

import json
from pathlib import Path

import numpy as np
from scipy.special import expit

from blur3d.background.pixels import Plane, downsample, gaussian

Cues = dict[str, Plane]

FILE = Path(__file__).with_name("gates.json")
WEIGHTS: dict[str, dict[str, float]] = json.loads(FILE.read_bytes())
CELL_PX = 4
"""Cues have one value for each square of this side."""


def gate(name: str, cues: Cues) -> Plane:
    weights = WEIGHTS[name]
    terms = [weights[cue] * cues[cue] for cue in weights if cue != "constant"]
    return expit(np.sum(terms, axis=0) + np.float32(weights["constant"]))


def pooled(plane: Plane, cells: float) -> Plane:
    """The mean over about this many cells around each. It is never 0, so that it can divide."""
    return gaussian(downsample(plane, CELL_PX), cells) + np.float32(1e-10)
