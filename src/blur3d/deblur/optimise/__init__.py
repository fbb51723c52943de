"""Fitting the bodies to the footage. `training.objective` states what is minimised."""
