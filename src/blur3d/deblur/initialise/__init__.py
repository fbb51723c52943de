"""First guesses: plates, stereo and hulls."""
