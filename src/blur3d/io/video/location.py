"""Recognising a place in text."""

import re

_DEGREES = r"(?<![\d.:])\d{1,3}[.,]\d{4,}"
_PLACE = re.compile(
    "|".join(
        (
            rf"{_DEGREES}\D{{1,30}}{_DEGREES}",
            r"[+-]\d{2,6}(\.\d+)?[+-]\d{3,7}(\.\d+)?[-+/]",  # ISO 6709
            r"(?i:(?<![a-z])(gps|gnss|lat|lon|lng|(gps)?(lati|longi?t?i)tude))\W{0,4}[-+NSEW]? ?\d",
            r"(?i:\b(geo:|home ?\())[-+]?\d",
            r"\$G[A-Z]{4},",  # NMEA
            r"\d ?(°|º|deg\b)[\d\s.,'\"′″]*[NS]\b",
            r"\b[NS][: ]?\d[\d°'\". ]+[,; ]+[EW][: ]?\d",
            r"\d[.,]\d+ ?[NS]\W+\d+[.,]\d+ ?[EW]\b",
        )
    )
)
_NAME = re.compile(r"location|gps|geo|xyz|loci|latitude|longitude|coordinates", re.IGNORECASE)


def tells_location(text: str | bytes) -> bool:
    """Whether it holds coordinates, in any of the ways in which cameras and people write them.

    >>> tells_location("GPS (2.295, 48.858, 19)"), tells_location("Take 2, 1/250 s at 29.97 fps")
    (True, False)
    """
    return bool(_PLACE.search(text if isinstance(text, str) else text.decode(errors="replace")))


def is_location_tag(name: str, value: str) -> bool:
    return bool(_NAME.search(name)) or tells_location(value)
