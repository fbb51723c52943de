"""The restoring network: its definition and trainer in PyTorch, and a runtime that needs none."""

from pathlib import Path

WEIGHTS = Path(__file__).with_name("weights.safetensors")

TAPS = 1, 3
"""A box blur is undone by its slope at odd multiples of half its length, so these are looked at."""
SHOWN_CONTEXT = 12
"""How many channels of the motion's context the restorer sees."""
CONTRAST, CHANGE_UNIT = 6, 0.02
"""They bring the differences that go in, and the change that comes out, to a size of about 1."""
