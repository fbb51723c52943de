"""Finding each body, and its pose in every frame."""
