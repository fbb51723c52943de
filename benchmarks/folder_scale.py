"""The time and peak memory of `blur3d blur` on folders of more and more small images."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import tyro


def main(counts: tuple[int, ...] = (1000, 100_000)) -> None:
    pixels = np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8)
    png = cv2.imencode(".png", pixels)[1].tobytes()
    for count in counts:
        with tempfile.TemporaryDirectory() as name:
            source = Path(name, "in")
            source.mkdir()
            for index in range(count):
                (source / f"{index:06}.png").write_bytes(png)
            command = [sys.executable, "-m", "blur3d", "blur", source, "-o", Path(name, "out")]
            for run in "first run", "rerun":
                start = time.perf_counter()
                job = subprocess.Popen([*command, "--depth", "ground"], stdout=subprocess.DEVNULL)
                _, status, usage = os.wait4(job.pid, 0)
                if status:
                    raise SystemExit("The job failed.")
                seconds, peak_mb = time.perf_counter() - start, usage.ru_maxrss / 1024
                print(f"{count:,} images, {run}: {seconds:.1f} s, {peak_mb:.0f} MB")


if __name__ == "__main__":
    tyro.cli(main)
