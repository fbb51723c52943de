"""What each camera shows by itself: tracks of balls, silhouettes, features and sound."""
