"""Adding blur: sharp image + depth + camera path."""
