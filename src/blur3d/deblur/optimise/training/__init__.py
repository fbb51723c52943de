"""Gradient descent on the objective."""
