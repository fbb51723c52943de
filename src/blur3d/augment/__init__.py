"""Blur as a training augmentation: in a camera's units, the paper's method, and its baselines."""

from blur3d.augment.baselines import CCMBA, MBA, CCMBADepthBlur, RandMBA
from blur3d.augment.depth_blur import DepthBlur
from blur3d.augment.labelled import Labelled
from blur3d.augment.motion_blur import MotionBlur
from blur3d.augment.moving_objects import MovingObjects
from blur3d.augment.transform import Transform
from blur3d.synth.motion import Move
from blur3d.synth.shake import Shake

__all__ = [
    "CCMBA",
    "MBA",
    "CCMBADepthBlur",
    "DepthBlur",
    "Labelled",
    "MotionBlur",
    "Move",
    "MovingObjects",
    "RandMBA",
    "Shake",
    "Transform",
]
