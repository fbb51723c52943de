"""The points of a scene's objects that a pose estimator's keypoints mean.

The cameras' confident detections are triangulated in each frame. The frames in which they agree
best each offer a point of the body, and the one that stays nearest to all of them is taken.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from pathlib import Path

import numpy as np
from jaxtyping import Float

from blur3d.deblur.markers import picking
from blur3d.deblur.markers.camera_video import CameraVideo
from blur3d.deblur.markers.marker import Marker
from blur3d.deblur.scene.scene import Scene
from blur3d.errors import Blur3dError
from blur3d.measure.keypoints import Individual, by_camera, point_names, read_keypoints

_OFFERS = 5
_SAME = 0.1
"""Two cameras see one individual if their rays meet within this share of its size."""
_STRAY = 0.03
"""A ray that misses the others by this share of the individual's size counts half."""


@dataclass(frozen=True, eq=False)
class _Seen:
    """An individual in one camera, in each of the scene's frames."""

    video: CameraVideo
    individual: Individual
    pixels: Float[np.ndarray, "frame joint 2"]
    """In the fitted view. NaN where it is not confidently seen."""

    @classmethod
    def of(cls, video: CameraVideo, individual: Individual) -> "_Seen":
        numbers, counts = video.recording.numbers, np.arange(len(video.scene.frames))
        own = (numbers[0] <= individual.frames) & (individual.frames <= numbers[-1])
        pixels = np.full((len(counts), len(individual.joints), 2), np.nan)
        for joint, recorded in enumerate(individual.pixels[own].swapaxes(0, 1)):
            if (sure := np.isfinite(recorded[:, 0])).any():
                fitted = video.fitted(recorded[sure])
                times = video.counts(individual.frames[own][sure], fitted)
                near = np.abs(times - counts[:, None]).min(axis=1) <= 0.5
                for axis in range(2):
                    pixels[near, joint, axis] = np.interp(counts[near], times, fitted[:, axis])
        return cls(video, individual, pixels)

    @cached_property
    def size(self) -> float:
        """Across the picture, in pixels."""
        spans = np.fmax.reduce(self.pixels, axis=1) - np.fmin.reduce(self.pixels, axis=1)
        return max(float(np.nanmedian(np.hypot(*spans.T))), self.video.view.height / 4)


def read_joints(scene: Scene, path: Path) -> tuple[list[Marker], list[str]]:
    """The keypoints that can be followed, and for each other one the reason."""
    files = by_camera(path, [*scene.cameras])
    seen = [
        _Seen.of(CameraVideo(scene, camera), individual)
        for camera, file in files.items()
        for individual in read_keypoints(file)
    ]
    if not (seen := [each for each in seen if np.isfinite(each.pixels).any()]):
        raise Blur3dError(
            f"{path} has no keypoint in the frames that were fitted; is it this take's?"
        )
    groups = [group for group in _grouped(seen) if len(group) > 1 or len(files) == 1]
    if not groups:
        raise Blur3dError(f"the cameras' keypoints in {path} do not meet; are they of this take?")
    picks = [[_pick(scene, g, joint) for joint in range(g[0].pixels.shape[1])] for g in groups]
    movers = [(group, own) for group, own in zip(groups, picks, strict=True) if any(own)]
    if not movers:
        raise Blur3dError(f"nothing that moves is at the keypoints of {path}; is it this take's?")
    markers, refusals = [], []
    names = point_names([group[0].individual for group, _ in movers])
    for own_names, (group, own) in zip(names, movers, strict=True):
        for joint, (name, pick) in enumerate(zip(own_names, own, strict=True)):
            if pick:
                markers.append(Marker(scene, pick.number, name, pick.offset))
            elif any(np.isfinite(each.pixels[:, joint]).any() for each in group):
                refusals.append(f"{path}: nothing that moves is where the cameras saw {name}")
    return markers, refusals


def _grouped(seen: Sequence[_Seen]) -> list[list[_Seen]]:
    """Each individual's views, joined from the pairs whose rays meet best."""
    groups, pairs = {each: [each] for each in seen}, []
    for first, second in combinations(seen, 2):
        if (
            first.video.name != second.video.name
            and first.individual.joints == second.individual.joints
        ):
            misses = _triangulated([first, second], slice(None))[1]
            if np.isfinite(misses).any() and (miss := np.nanmedian(misses)) < _SAME:
                pairs.append((miss, first, second))
    for _, first, second in sorted(pairs, key=lambda pair: pair[0]):
        joined = groups[first] + groups[second]
        if len({each.video.name for each in joined}) == len(joined):
            groups |= dict.fromkeys(joined, joined)
    return list({id(group): group for group in groups.values()}.values())


def _triangulated(group: Sequence[_Seen], joints: int | slice) -> tuple[np.ndarray, np.ndarray]:
    """The places nearest to the rays, and each view's miss as a share of the individual's size.

    Both are NaN where fewer than two views see the joint.
    """
    views = [each.video.view for each in group]
    pixels = np.array([e.pixels[:, joints] for e in group])
    weights = (sure := np.isfinite(pixels[..., 0])) * 1.0
    rays = np.array([v.directions(np.nan_to_num(p)) for v, p in zip(views, pixels, strict=True)])
    rays /= np.linalg.norm(rays, axis=-1, keepdims=True)
    across = np.eye(3) - rays[..., None] * rays[..., None, :]
    pulls = np.einsum("c...ij,cj->c...i", across, [v.position for v in views])
    sizes = [e.size for e in group]
    for _ in range(5):
        matrices = np.einsum("c...,c...ij->...ij", weights, across)
        sides = np.einsum("c...,c...i->...i", weights, pulls)
        places = np.einsum("...ij,...j->...i", np.linalg.pinv(matrices), sides)
        gaps = np.array([view.project(places)[0] for view in views]) - pixels
        misses = (np.linalg.norm(gaps, axis=-1).T / sizes).T
        weights = sure / (1 + (np.nan_to_num(misses) / _STRAY) ** 2)
    is_known = sure.sum(axis=0) > 1
    return np.where(is_known[..., None], places, np.nan), np.where(is_known, misses, np.nan)


def _pick(scene: Scene, group: Sequence[_Seen], joint: int) -> picking.Pick | None:
    """A joint that only one camera ever sees is taken to lie on the surface there."""
    places, misses = _triangulated(group, joint)
    if np.isfinite(places).any():
        votes = np.nansum(1 / (1 + (misses / _STRAY) ** 2), axis=0)
        best = [count for count in np.argsort(-votes, kind="stable")[:_OFFERS] if votes[count]]
        offers = [picking.at_place(scene, places[count], float(count)) for count in best]
    else:
        clicks = [(e, n) for e in group for n in np.flatnonzero(np.isfinite(e.pixels[:, joint, 0]))]
        offers = [
            picking.at_pixel(scene, each.video.view, each.pixels[count, joint], float(count))
            for each, count in clicks[:: len(clicks) // _OFFERS + 1]
        ]

    def votes_for(pick: picking.Pick) -> float:
        moving = Marker(scene, pick.number, offset=pick.offset).moving
        path, frames = moving.position(moving.times), list(moving.body.frames)
        gaps = [(e.video.view.project(path)[0] - e.pixels[frames, joint]) / e.size for e in group]
        return float(np.nansum(1 / (1 + np.sum(np.square(gaps), axis=-1) / _STRAY**2)))

    return max(filter(None, offers), key=votes_for, default=None)
