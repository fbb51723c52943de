"""Writes reference.md from the source's signatures and docstrings: `make reference`."""

import ast
import inspect
import os
from collections.abc import Iterator
from dataclasses import MISSING, fields, is_dataclass
from functools import cached_property
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from textwrap import dedent
from typing import Any, Literal, get_args, get_origin

import tyro
from docstring_parser import DocstringStyle, parse

from blur3d.cli import command_named, command_names

PAGE = Path(__file__).with_suffix(".md")
MODULES = (
    "blur3d",
    "blur3d.augment",
    "blur3d.augment.albumentations",
    "blur3d.augment.torchvision",
    "blur3d.augment.ultralytics",
    "blur3d.augment.openmmlab",
    "blur3d.jobs.clips",
    "blur3d.shutter",
    "blur3d.restore",
    "blur3d.measure",
    "blur3d.deblur",
    "blur3d.viewer",
    "blur3d.robustness",
)
_LONGEST_DEFAULT = 45

Option = tuple[str, str, str]
"""A flag with its choices, its default and its help."""


def page() -> str:
    lines = [
        "# Reference",
        "",
        "`make reference` writes this page from the source.",
        "",
        "## Commands",
    ]
    for name in command_names():
        main = command_named(name)
        lines += ["", f"### `blur3d {name}`", "", _summary(main), ""]
        lines += ["| option | default | |", "| --- | --- | --- |"]
        lines += ["| `{}` | {} | {} |".format(*map(_cell, option)) for option in options(name)]
    seen: list[object] = []
    for module in map(import_module, MODULES):
        lines += ["", f"## `{module.__name__}`", "", _summary(module)]
        for name, thing in _public(module):
            if not any(thing is other for other in seen):
                seen.append(thing)
                lines += _entry(name, thing)
    return "\n".join(lines) + "\n"


def options(command: str) -> Iterator[Option]:
    main = command_named(command)
    helps = _arguments(main)
    for name, given in inspect.signature(main, eval_str=True).parameters.items():
        yield from _options(name, given.annotation, given.default, helps.get(name, ""))


def _options(name: str, kind: Any, default: Any, words: str) -> Iterator[Option]:
    marks = getattr(kind, "__metadata__", ())
    kind = kind.__origin__ if marks else kind
    if is_dataclass(kind):
        helps = _field_helps(kind)
        for field in fields(kind):
            yield from _options(field.name, field.type, field.default, helps.get(field.name, ""))
        return
    if tyro.conf.Suppress in marks:
        return
    flag = f"--{'no-' * (default is True)}{name.replace('_', '-')}"
    for mark in marks:
        flag = ", ".join([*(getattr(mark, "aliases", None) or ()), flag])
        words = words or getattr(mark, "help", None) or ""
    flag = name.upper() if tyro.conf.Positional in marks else flag
    literals = (each for each in (kind, *get_args(kind)) if get_origin(each) is Literal)
    choices = "|".join(str(choice) for literal in literals for choice in get_args(literal))
    if default in (MISSING, inspect.Parameter.empty):
        shown = "required"
    elif isinstance(default, bool | None) or default == ():
        shown = ""
    else:
        shown = f"`{' '.join(map(str, default)) if isinstance(default, tuple) else default}`"
    yield (
        f"{flag} {choices}".strip(),
        shown,
        f"Do not: {words[:1].lower()}{words[1:]}" if default is True else words,
    )


def _field_helps(kind: Any) -> dict[str, str]:
    """The string under each field, or else its line in the class's docstring."""
    helps: dict[str, str] = {}
    for base in filter(is_dataclass, reversed(kind.__mro__)):
        helps |= _arguments(base)
        for field, below in pairwise(ast.parse(dedent(inspect.getsource(base))).body[0].body):
            if isinstance(field, ast.AnnAssign) and isinstance(below, ast.Expr):
                helps[ast.unparse(field.target)] = _line(ast.literal_eval(below.value))
    return helps


def _public(module: Any) -> list[tuple[str, Any]]:
    own = [n for n, v in vars(module).items() if getattr(v, "__module__", None) == module.__name__]
    names = getattr(module, "__all__", own)
    things = (
        (name, getattr(module, name)) for name in sorted(names, key=str.lower) if name[0] != "_"
    )
    return [(name, thing) for name, thing in things if callable(thing)]


def _entry(name: str, thing: Any) -> list[str]:
    lines = ["", f"### `{name}`", "", f"`{name}{_signature(thing)}`", "", _summary(thing)]
    helps = _field_helps(thing) if is_dataclass(thing) else _arguments(thing)
    items = [f"- `{argument}`: {words}" for argument, words in helps.items()]
    bases = [b for b in reversed(getattr(thing, "__mro__", ())) if b is thing or is_dataclass(b)]
    for member, value in {k: v for base in bases for k, v in vars(base).items()}.items():
        if member[0] != "_" and isinstance(value, property | cached_property):
            items.append(f"- `.{member}`: {_summary(value)}".removesuffix(": "))
        elif member[0] != "_" and (
            inspect.isfunction(value) or isinstance(value, classmethod | staticmethod)
        ):
            method = getattr(thing, member)
            items.append(
                f"- `.{member}{_signature(method)}`: {_summary(method)}".removesuffix(": ")
            )
    return lines + ["", *items] * bool(items)


def _signature(thing: Any) -> str:
    """Names and defaults. Types would differ from one Python to the next."""
    if inspect.isclass(thing) and issubclass(thing, Exception):
        return "(message)"
    parts, kinds = [], inspect.Parameter
    for name, given in inspect.signature(thing).parameters.items():
        if name == "self" or name[0] == "_":
            continue
        if given.kind == kinds.KEYWORD_ONLY and not any(part[0] == "*" for part in parts):
            parts.append("*")
        stars = {kinds.VAR_POSITIONAL: "*", kinds.VAR_KEYWORD: "**"}.get(given.kind, "")
        default = (
            f"{given.default:.4g}" if isinstance(given.default, float) else repr(given.default)
        )
        default = "…" if len(default) > _LONGEST_DEFAULT or "<" in default else default
        parts.append(stars + name + f"={default}" * (given.default is not kinds.empty))
    return f"({', '.join(parts)})"


def _summary(thing: Any) -> str:
    text = _line(inspect.cleandoc(thing.__doc__ or "").partition("\n\n")[0])
    is_automatic = text.startswith(f"{getattr(thing, '__name__', '')}(")
    return "" if is_automatic else text


def _arguments(thing: Any) -> dict[str, str]:
    found = parse(thing.__doc__ or "", DocstringStyle.GOOGLE).params
    return {each.arg_name: _line(each.description or "") for each in found}


def _line(text: str) -> str:
    return " ".join(text.split())


def _cell(text: str) -> str:
    return text.replace("|", r"\|")


if __name__ == "__main__":
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
    PAGE.write_text(page(), encoding="utf-8")
