"""What a scene is made of, in the normalised world and with time counted in frames."""
