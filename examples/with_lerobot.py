"""Blur the frame stacks of a LeRobot data set: `python with_lerobot.py FOLDER`."""

import sys

from lerobot.datasets.lerobot_dataset import LeRobotDataset

from blur3d import Motion, MotionBlur

CAMERA, FPS = "observation.images.wrist", 30

blur = MotionBlur(motion=Motion(exposure=1 / 60, turn=(0.5, 3), fov=70), p=1, fps=FPS)
dataset = LeRobotDataset(
    "local/arm",
    root=sys.argv[1],
    delta_timestamps={CAMERA: [-2 / FPS, -1 / FPS, 0]},
    image_transforms=blur.clip,  # Each (T, C, H, W) stack gets one evolving motion.
)
print(tuple(dataset[2][CAMERA].shape))
