"""A whole fit: its options, the order of its stages, its checkpoints and its findings."""
