"""Textures in linear light: lettered faces, mottled colour and scikit-image's free photographs."""

import cv2
import numpy as np
from jaxtyping import Float
from skimage import data

from blur3d.colour import to_linear

Faces = Float[np.ndarray, "faces height width 3"]
Colour = tuple[float, float, float]

_FACE_COLOURS = (
    (240, 140, 30),
    (60, 170, 90),
    (215, 50, 50),
    (150, 80, 190),
    (30, 160, 170),
    (40, 100, 220),
)


def photograph(name: str, width: int = 64) -> Faces:
    picture = getattr(data, name)()
    height = round(width * picture.shape[0] / picture.shape[1])
    return to_linear(cv2.resize(picture, (width, height), interpolation=cv2.INTER_AREA) / 255)[None]


def mottled(
    dark: Colour, light: Colour, cells: tuple[int, int], random: np.random.Generator
) -> Faces:
    """Tiles of chance shades with a grain, which never repeat and so cannot confuse stereo."""
    columns, rows = cells
    tiles = np.kron(random.random((rows, columns)), np.ones((4, 4)))
    shade = 0.7 * tiles + 0.3 * random.random(tiles.shape)
    return to_linear(np.add(dark, shade[..., None] * np.subtract(light, dark)))[None]


def lettered(letters: str, side: int = 64) -> Faces:
    """A toy block: six framed letters, which blur makes illegible."""
    faces = np.empty((6, side, side, 3), np.uint8)
    white = (250, 250, 245)
    for face, letter, colour in zip(faces, letters, _FACE_COLOURS, strict=True):
        face[:] = white
        face[5:-5, 5:-5] = colour
        (width, height), _ = cv2.getTextSize(letter, cv2.FONT_HERSHEY_SIMPLEX, 1.7, 5)
        corner = ((side - width) // 2, (side + height) // 2 - 5)
        cv2.putText(face, letter, corner, cv2.FONT_HERSHEY_SIMPLEX, 1.7, white, 5, cv2.LINE_AA)
    return to_linear(faces / 255)


def chequered(dark: Colour, light: Colour) -> Faces:
    squares = np.kron(np.indices((3, 3)).sum(0) % 2, np.ones((10, 10)))
    return to_linear(np.add(dark, squares[..., None] * np.subtract(light, dark)))[None]
