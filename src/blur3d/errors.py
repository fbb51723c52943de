"""The exception for mistakes that a user can mend."""

import sys


class Blur3dError(ValueError):
    """Bad input. The message is one line that names the file, the cause and the mend."""


def print_error(cause: object) -> None:
    """As one line on standard error."""
    print("blur3d:", *str(cause).split(), file=sys.stderr)
