"""The restoring network: its definition and trainer in PyTorch, and a runtime that needs none."""

from pathlib import Path

WEIGHTS = Path(__file__).with_name("weights.safetensors")
