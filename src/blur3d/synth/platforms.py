"""The presets of `Motion`: our estimates of what is typical, not measurements.

A manifest stores a platform's name, so a change here needs a migration.
"""

from typing import Any

from blur3d.synth.noise import Noise

PLATFORMS: dict[str, dict[str, Any]] = {
    "handheld": {
        "exposure": (0.008, 0.033),
        "turn": (0.02, 2),
        "speed": (0, 1.4),
        "readout": (0.005, 0.03),
        "noise": Noise(2e-4, 1e-3),
        "heading": None,
        "wander": 25,
    },
    "car": {
        "exposure": (0.001, 0.02),
        "turn": (0.05, 0.6),
        "speed": (0, 25),
        "readout": (0.01, 0.03),
        "noise": Noise(2e-4, 1e-3),
        "pitch": 0.5,
        "roll": 0.15,
        "wander": 4,
    },
    "drone": {
        "exposure": (0.001, 0.008),
        "turn": (0.1, 3),
        "speed": (0, 15),
        "readout": (0.01, 0.03),
        "noise": Noise(3e-4, 1.5e-3),
        "heading": None,
        "wander": 8,
    },
    "legged": {
        "exposure": (0.005, 0.03),
        "turn": (0.5, 3),
        "speed": (0, 1.5),
        "readout": (0.01, 0.03),
        "noise": Noise(4e-4, 2e-3),
        "pitch": 1.5,
        "wander": 25,
    },
}
