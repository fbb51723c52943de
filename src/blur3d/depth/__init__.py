"""Where depth comes from: files, a network or a flat ground."""
