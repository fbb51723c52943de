"""The empty scene behind what moves: registration, plate, lighting and foreground."""
