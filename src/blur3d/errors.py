"""The exception for mistakes that a user can mend."""


class Blur3dError(ValueError):
    """Bad input. The message is one line that names the file, the cause and the mend."""
