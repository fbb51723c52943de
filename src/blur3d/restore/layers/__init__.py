"""What moves before a fixed camera, as a layer over the plate, fitted through the blur."""
