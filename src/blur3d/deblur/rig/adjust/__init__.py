"""The bundle adjustment, the kinds of evidence that it takes, and its uncertainty."""
