"""Linking blobs from frame to frame into objects."""

from dataclasses import dataclass, field

import numpy as np
from scipy.sparse.csgraph import connected_components

from blur3d.deblur.fitting.blobs import Blob

MOST_OBJECTS = 8
_LONGEST_GAP = 8
"""Frames for which an object may be out of sight and still be the same."""


@dataclass
class Chain:
    blobs: dict[int, list[Blob]] = field(default_factory=dict)

    def centre(self, frame: int) -> np.ndarray:
        blobs = self.blobs[frame]
        return np.average([b.centre for b in blobs], axis=0, weights=[b.radius**3 for b in blobs])

    def radius(self, frame: int) -> float:
        return max(blob.radius for blob in self.blobs[frame])

    @property
    def bulk(self) -> float:
        return sum(self.radius(frame) ** 2 for frame in self.blobs)

    def surprise(self, blob: Blob, frame: int) -> float:
        """How far the blob is from where the object should be; above 1 is too far."""
        last, *earlier = sorted(self.blobs, key=lambda known: abs(known - frame))[:2]
        gap, radius = abs(frame - last), self.radius(last)
        if gap > _LONGEST_GAP:
            return np.inf
        expected, slack = self.centre(last), 6 * radius
        for before in earlier:
            velocity = (self.centre(last) - self.centre(before)) / (last - before)
            expected = expected + velocity * (frame - last) / 2
            slack = 2.5 * radius + 1.5 * gap * float(np.linalg.norm(velocity))
        unlike = abs(np.log(blob.radius / radius))
        return float(np.linalg.norm(blob.centre - expected)) / slack + 0.3 * unlike


def _clusters(blobs: list[Blob]) -> list[list[Blob]]:
    touching = np.array([[a.touches(b) for b in blobs] for a in blobs]).reshape(
        len(blobs), len(blobs)
    )
    count, labels = connected_components(touching)
    return [
        [blob for blob, label in zip(blobs, labels, strict=True) if label == i]
        for i in range(count)
    ]


def link(found: list[list[Blob]]) -> list[Chain]:
    """Follows blobs both ways from the frame in which the objects stand most clearly apart."""
    start = int(
        np.argmax([sum(max(b.radius for b in c) for c in _clusters(blobs)) for blobs in found])
    )
    chains: list[Chain] = []
    for frame in [*range(start, len(found)), *range(start - 1, -1, -1)]:
        free, taken = list(found[frame]), []
        chains.sort(key=lambda chain: -chain.bulk)
        offers = [(chain.surprise(blob, frame), chain, blob) for chain in chains for blob in free]
        # A long chain chooses first among good matches, so that a stray one cannot take its object.
        offers.sort(key=lambda offer: offer[0] + 1 / len(offer[1].blobs))
        for surprise, chain, blob in offers:
            if surprise < 1 and frame not in chain.blobs and blob in free:
                chain.blobs[frame] = [blob]
                free.remove(blob)
                taken.append(chain)
        for cluster in _clusters(free):
            owners = [
                c for c in taken if any(a.touches(b) for a in cluster for b in c.blobs[frame])
            ]
            if owners:
                nearest = min(
                    owners, key=lambda c: np.linalg.norm(c.centre(frame) - cluster[0].centre)
                )
                nearest.blobs[frame] += cluster
            else:
                chains.append(Chain({frame: cluster}))
    return chains


def distinct(chains: list[Chain], fewest: int) -> list[Chain]:
    """Merges chains that stay in touch, as the ends of a long object do, and drops brief ones."""
    kept: list[Chain] = []
    for chain in sorted(chains, key=lambda chain: -chain.bulk):
        for other in kept:
            shared = chain.blobs.keys() & other.blobs.keys()
            joined = [len(_clusters(chain.blobs[f] + other.blobs[f])) == 1 for f in shared]
            if sum(joined) > 0.6 * len(shared):
                for frame, blobs in chain.blobs.items():
                    other.blobs[frame] = other.blobs.get(frame, []) + blobs
                break
        else:
            kept.append(chain)
    steady = [c for c in kept if len(c.blobs) >= max(fewest, np.ptp(list(c.blobs)) / 3)]
    return steady[:MOST_OBJECTS]
