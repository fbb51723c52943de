"""The joints in OpenPose's JSON, which names none. They have the names that Pose2Sim gives them."""

import numpy as np
from jaxtyping import Float


def _pairs(joints: str) -> list[str]:
    return [side + joint for joint in joints.split() for side in "LR"]


def _sides(sides: str, joints: str) -> list[str]:
    return [side + joint for side in sides for joint in joints.split()]


_COCO = ["Nose", *_pairs("Eye Ear Shoulder Elbow Wrist Hip Knee Ankle")]
_HALPE = [*_COCO, "Head", "Neck", "Hip", *_pairs("BigToe SmallToe Heel")]
_FEET = _sides("LR", "BigToe SmallToe Heel")
_TOP = ["Nose", "Neck", *_sides("RL", "Shoulder Elbow Wrist")]
_REST = [*_sides("RL", "Hip Knee Ankle"), "REye", "LEye", "REar", "LEar"]
_BODY_25, _BODY_25B = [*_TOP, "CHip", *_REST, *_FEET], [*_COCO, "Neck", "Head", *_FEET]
_BY_COUNT = {17: _COCO, 18: _TOP + _REST, 26: _HALPE, 68: _HALPE, 133: _COCO + _FEET, 136: _HALPE}


def joint_names(poses: Float[np.ndarray, "pose joint 2"]) -> list[str]:
    """By their number. Of a whole-body model, only the body's are named, which come first.

    OpenPose has two orders of 25, which are told apart by the joints that lie between two others.

    >>> joint_names(np.zeros((1, 26, 2)))[15:20], joint_names(np.zeros((1, 2, 2)))
    (['LAnkle', 'RAnkle', 'Head', 'Neck', 'Hip'], ['keypoint0', 'keypoint1'])
    """

    def off_middle(*triples: tuple[int, int, int]) -> float:
        middles, lefts, rights = poses[:, np.transpose(triples)].swapaxes(0, 1)
        gaps = np.linalg.norm(middles - (lefts + rights) / 2, axis=-1)
        return float(np.median(gaps[np.isfinite(gaps)])) if np.isfinite(gaps).any() else np.inf

    if (count := poses.shape[1]) == len(_BODY_25):
        is_b = off_middle((0, 1, 2), (17, 5, 6)) < off_middle((1, 2, 5), (8, 9, 12))
        return _BODY_25B if is_b else _BODY_25
    return _BY_COUNT.get(count) or [f"keypoint{number}" for number in range(count)]
