"""Blur as a training augmentation: the paper's method and its baselines, behind one interface."""

from blur3d.augment.baselines import CCMBA, MBA, CCMBADepthBlur, RandMBA
from blur3d.augment.depth_blur import DepthBlur
from blur3d.augment.transform import Transform
from blur3d.synth.shake import Shake

__all__ = ["CCMBA", "MBA", "CCMBADepthBlur", "DepthBlur", "RandMBA", "Shake", "Transform"]
