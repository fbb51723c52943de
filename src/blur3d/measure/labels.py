"""Users' names for points, as each format can hold them."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from itertools import count

from blur3d.measure.point_table import as_text

_LONGEST_C3D_LABEL = 64


def labels_in(suffix: str, names: Sequence[str]) -> list[str]:
    """Distinct names stay distinct, and one that the format can hold stays as it is.

    >>> labels_in(".trc", ["left hand", "left_hand"]), labels_in(".c3d", ["épaule", "肩"])
    (['left_hand_2', 'left_hand'], ['epaule', 'u80a9'])
    """
    spell: Callable[[str], str] = {".trc": _one_word, ".c3d": _ascii}.get(suffix, str)
    taken, labels = {name for name in names if spell(name) == name}, []
    for name in names:
        label = spell(name)
        if label != name and label in taken:
            numbered = (f"{label[: _LONGEST_C3D_LABEL - 5]}_{number}" for number in count(2))
            label = next(each for each in numbered if each not in taken)
        taken.add(label)
        labels.append(label)
    return labels


def describe_labels(suffix: str, names: Sequence[str]) -> str:
    """A sentence on the names that a format changes, after a blank. Empty if there are none."""
    labels = zip(names, labels_in(suffix, names), strict=True)
    changed = [f"{name} is {label}" for name, label in labels if name != label]
    return f" In it, {', '.join(changed)}." if changed else ""


def _one_word(name: str) -> str:
    return as_text(re.sub(r"\s", "_", name))


def _ascii(name: str) -> str:
    bare = "".join(c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
    coded = re.sub(r"[^ -~]", lambda found: f"u{ord(found[0]):04x}", bare)
    return coded[:_LONGEST_C3D_LABEL].strip() or "_"
