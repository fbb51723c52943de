"""What the readers share: YAML as calibration tools write it, and errors that name the file."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import Any
from zipfile import BadZipFile

import yaml

from blur3d.errors import Blur3dError
from blur3d.io.calibration.value import Undecided

_MAX_BYTES = 100_000_000
_FAULTS = (TypeError, ValueError, AttributeError, IndexError, RecursionError, OverflowError)


def parse_yaml(text: str) -> Any:
    """The first document, as text, lists and maps. OpenCV's first line, %YAML:1.0, is not YAML."""
    text = re.sub(r"\A\s*%YAML.*", "", text).replace("\xa0", " ").expandtabs(4)
    return next(yaml.load_all(text, yaml.BaseLoader), None)  # ROS echoes one for each message.


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns whatever a parser raises into one line that names the file."""
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise ValueError(f"it is over the limit of {_MAX_BYTES:,} bytes")
        yield
        return
    except Undecided as error:
        raise Undecided(f"cannot use the calibration {path}: {error}") from None
    except KeyError as error:
        raise Blur3dError(f"{path} is a calibration without {error}") from None
    except json.JSONDecodeError as error:
        cause = f"it is not valid JSON: {error}"
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        cause = f"it is not valid YAML: line {line}: {error.problem}"
    except (
        *_FAULTS,
        OSError,
        EOFError,
        BadZipFile,
        yaml.YAMLError,
        SyntaxError,
        TokenError,
    ) as error:
        cause = getattr(error, "strerror", None) or " ".join(str(error).split())
    raise Blur3dError(
        cause if str(path) in cause else f"cannot read the calibration {path}: {cause}"
    )
