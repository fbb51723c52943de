"""The delays of the board's cameras, without a fit: python benchmarks/board_clocks.py DATA

The chessboard's corners are found in each frame, near where the truth has them. What no place in
3D can explain of them is then fitted by a delay for each camera, and a smooth error of its lens.
"""

import sys
from pathlib import Path

import cv2
import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import least_squares

from blur3d.deblur import Viewpoint, load_capture

_SEARCH_PX = 5


def found_corners(frame: np.ndarray, guesses: np.ndarray) -> np.ndarray:
    """NaN where none is near."""
    found, grey = np.full_like(guesses, np.nan), cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)
    inside = ((guesses > 12) & (guesses < np.array(grey.shape[::-1]) - 12)).all(axis=1)
    if inside.any():
        start, window = guesses[inside].astype(np.float32), (_SEARCH_PX,) * 2
        ends = cv2.cornerSubPix(grey, start.copy(), window, (-1, -1), (3, 30, 0.01))
        moved = np.linalg.norm(ends - start, axis=1, keepdims=True)
        found[inside] = np.where((moved > 0) & (moved < _SEARCH_PX), ends, np.nan)
    return found


def equations(
    views: list[Viewpoint], place: np.ndarray, velocity: np.ndarray, seen: np.ndarray
) -> np.ndarray:
    """For one corner: the terms of each camera, a delay first, and last the pixels' misses."""
    slopes, terms, misses = [], [], []
    for view, pixel in zip(views, seen, strict=True):
        own, *beside = view.project(place + np.r_[np.zeros((1, 3)), 1e-4 * np.eye(3)])[0]
        slopes.append((beside - own).T / 1e-4)
        u = (2 * own - (view.width, view.height)) / view.width
        terms.append(np.c_[-slopes[-1] @ velocity, np.kron(np.eye(2), [1, *u, u @ u])])
        misses.extend(pixel - own)
    known = np.isfinite(misses)
    slope, rows = np.vstack(slopes)[known], np.c_[block_diag(*terms), misses][known]
    return rows - slope @ np.linalg.pinv(slope) @ rows


def delays(rows: np.ndarray, cameras: int) -> np.ndarray:
    def misses(terms: np.ndarray) -> np.ndarray:
        return np.r_[rows[:, :-1] @ terms - rows[:, -1], 0.01 * terms]

    best = least_squares(misses, np.zeros(rows.shape[1] - 1), loss="soft_l1", f_scale=0.3)
    own = best.x.reshape(cameras, -1)[:, 0]
    return own - np.median(own)


def main(data: str) -> None:
    capture = load_capture(folder := Path(data, "footage/board"))
    table = np.genfromtxt(folder / "truth/corners.csv", delimiter=",", skip_header=1)
    places = np.full((capture.frame_count, 12, 3), np.nan)
    places[(table[:, 0] - table[0, 0]).astype(int), table[:, 2].astype(int)] = table[:, 3:6]
    views = [Viewpoint(v.camera, v.world_from_camera, v.width, v.height) for v in capture.views]
    seen = np.array(
        [
            list(map(found_corners, source.frames(), view.project(places)[0]))
            for source, view in zip(capture.views, views, strict=True)
        ]
    )
    velocities = np.gradient(places, axis=0)
    usable = np.isfinite(velocities[..., 0]) & (np.isfinite(seen[..., 0]).sum(axis=0) >= 3)
    rows = [equations(views, places[*i], velocities[*i], seen[:, *i]) for i in np.argwhere(usable)]
    half = len(rows) // 2
    for name, part in ("all", rows), ("first half", rows[:half]), ("second half", rows[half:]):
        print(f"{name}: frames late,", delays(np.vstack(part), len(views)).round(2))


if __name__ == "__main__":
    main(*sys.argv[1:])
