"""Training one model: its examples, its loss and the loop."""
