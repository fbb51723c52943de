"""First poses and clocks, from a ball, from the plates or from a person."""
