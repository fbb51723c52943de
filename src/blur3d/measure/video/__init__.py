"""Paths and speeds in one video, fitted to its blur."""
