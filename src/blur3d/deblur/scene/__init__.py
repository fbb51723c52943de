"""The fitted scene as users see it, and as it is stored."""
