"""One thread's time for a detector's pipeline at 640×640, and the wait before the first image."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import tyro
from workload import cpu_ms, load_scene

from blur3d import MotionBlur, MovingObjects

IMAGES = 20
FIRST_CALL = """
import time, numpy as np, blur3d
blur3d.MotionBlur(motion={motion}, p=1)(np.zeros((64, 64, 3), np.uint8), {depth})
print(time.process_time())
"""


def pipelines(scene: Path | None) -> None:
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
    import albumentations as A

    from blur3d.augment.albumentations import Blur, with_camera

    image, depth, camera = load_scene(scene).resized(1280, 720)
    corners = np.random.default_rng(0).uniform(0, 600, (10, 2))
    sample = {"image": image, "bboxes": np.c_[corners, corners + 100, np.zeros(10)]}
    steps = {"no blur": A.NoOp()}
    for low, high in (3, 15), (15, 15), (31, 31):
        steps[f"albumentations, {low} to {high} px"] = A.MotionBlur((low, high), p=1)
        steps[f"MotionBlur, {low} to {high} px"] = Blur(MotionBlur((low, high), 1))
    steps["MotionBlur, drone"] = steps["MotionBlur, drone, with depth"] = Blur(
        MotionBlur(motion="drone", p=1)
    )
    steps["MotionBlur, half of the boxes move"] = Blur(MotionBlur(p=1, objects=MovingObjects()))

    def run(pipeline: A.Compose, data: dict) -> None:
        pipeline.set_random_seed(0)
        for _ in range(IMAGES):
            pipeline(**data)

    for name, step in steps.items():
        around = A.RandomResizedCrop((640, 640)), A.HorizontalFlip(), step, A.Normalize()
        pipeline = A.Compose(around, A.BboxParams("pascal_voc"), None, {"depth": "mask"})
        data = sample | ({"depth": with_camera(depth, camera)} if "depth" in name else {})
        print(f"{name:36}{cpu_ms(partial(run, pipeline, data), 0.3) / IMAGES:7.1f} ms")


def first_calls() -> None:
    """From the interpreter's start, with an empty cache and then with a full one."""
    for motion, depth in (
        ("None", "None"),
        ("'drone'", "None"),
        ("'drone'", "np.full((64, 64), 9.0)"),
    ):
        with tempfile.TemporaryDirectory() as cache:
            code = FIRST_CALL.format(motion=motion, depth=depth)
            start = partial(subprocess.check_output, env=os.environ | {"NUMBA_CACHE_DIR": cache})
            cold, warm = (float(start([sys.executable, "-c", code])) for _ in range(2))
        print(f"motion={motion}, depth={depth != 'None'}: {cold:.1f} CPU-s, then {warm:.1f}")


def main(scene: Path | None = None) -> None:
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    cv2.setNumThreads(1)
    pipelines(scene)
    first_calls()


if __name__ == "__main__":
    tyro.cli(main)
