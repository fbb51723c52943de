"""Says what to install when a part of blur3d needs more than the plain install."""

from collections.abc import Iterator
from contextlib import contextmanager

from blur3d.errors import Blur3dError


class MissingExtra(Blur3dError, ImportError):
    """An optional dependency is not installed."""


@contextmanager
def needs(extra: str) -> Iterator[None]:
    """Goes around imports, or a function, that only work with this extra of pyproject.toml."""
    try:
        yield
    except ModuleNotFoundError as error:
        module = (error.name or "blur3d").partition(".")[0]
        if module == "blur3d":
            raise
        # The command names a folder: blur3d is not on PyPI, where the name may be anyone's.
        raise MissingExtra(
            f'this needs {module}, which is not installed; run pip install ".[{extra}]" in your '
            "clone of blur3d"
        ) from None
