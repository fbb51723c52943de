"""The command line. Each public module here is a command, whose `main` tyro turns into options."""

import gc
import io
import logging
import pkgutil
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module

import tyro

from blur3d.errors import Blur3dError, print_error
from blur3d.extras import needs

_EXTRAS = {
    **dict.fromkeys(["calibrate", "demo", "export", "fit", "inspect"], "deblur"),
    **dict.fromkeys(["motion", "render", "score"], "deblur"),
    **dict.fromkeys(["evaluate", "experiment", "train"], "experiments"),
    "tolerance": "tolerance",
    "train-restorer": "torchvision",
    "view": "viewer",
}
"""What a command needs as a whole. Options and file formats name their own extras."""


@contextmanager
def _quiet_kernels() -> Iterator[None]:
    """A command tells only a terminal that it is compiling."""
    log = logging.getLogger("blur3d.compiling")
    before, log.disabled = log.disabled, not sys.stderr.isatty()
    try:
        yield
    finally:
        log.disabled = before


def command_names() -> list[str]:
    modules = (each.name for each in pkgutil.iter_modules(__path__) if each.name[0] != "_")
    return [module.replace("_", "-") for module in modules]


def command_named(name: str) -> Callable[..., int | None]:
    return import_module(f"{__name__}.{name.replace('-', '_')}").main


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs one command and returns its exit status."""
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    names = command_names()
    warnings.filterwarnings("ignore", module="PIL")  # We set our own limits, and report faults.
    gc.set_threshold(50_000)  # By default, collecting takes a quarter of a large import's time.
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # A file's name may be in any encoding.
    try:
        if arguments and arguments[0] in names:
            name, *options = arguments
            command = command_named(name)
            with _quiet_kernels(), needs(_EXTRAS.get(name, "all")):
                return tyro.cli(command, args=options, prog=f"blur3d {name}") or 0
        tyro.extras.subcommand_cli_from_dict(
            {name: command_named(name) for name in names},
            args=arguments or ["--help"],
            prog="blur3d",
            description="Motion blur from 3D geometry: add it, or take it away.",
        )
    except BrokenPipeError:  # As under `| head`.
        return 141
    except (Blur3dError, OSError) as error:
        print_error(error)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
