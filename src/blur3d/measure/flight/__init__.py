"""Free flights and bounces in a path."""
