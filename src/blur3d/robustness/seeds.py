"""Randomness that belongs to a file, whatever the order in which files are met."""

import hashlib

import numpy as np


def named_rng(*names: object) -> np.random.Generator:
    """The same numbers for the same names, in every run."""
    text = "\0".join(map(str, names)).encode(errors="surrogateescape")
    return np.random.default_rng(list(hashlib.sha256(text).digest()))
