"""One small rig, written in each layout from that layout's own definition."""

import json
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

from blur3d.io.video import write_video


@dataclass
class Studio:
    """Frame f of camera c is flat: red tells the camera and green the frame."""

    root: Path
    names: tuple[str, ...] = ("cam00", "cam01", "cam04")
    frames: int = 4
    size: tuple[int, int] = (64, 48)
    focal: float = 70.0
    poses: np.ndarray = field(init=False)

    def __post_init__(self):
        random = np.random.default_rng(0)
        self.poses = np.tile(np.eye(4), (3, 1, 1))
        self.poses[:, :3, :3] = Rotation.random(3, random).as_matrix()
        self.poses[:, :3, 3] = random.normal(0, 2, (3, 3))

    def frame(self, camera, number, size=None):
        colour = (40 + 60 * camera, 20 + 10 * number, 90)
        return np.full((*(size or self.size)[::-1], 3), colour, np.uint8)

    def shown(self, view, part=slice(None)):
        """(camera, frame) of each frame that a view gives."""
        means = (frame.mean((0, 1)) for frame in view.frames(part))
        return [(round((red - 40) / 60), round((green - 20) / 10)) for red, green, _ in means]

    def video(self, camera, frames=None, size=None, fps=25, folder="."):
        pixels = (self.frame(camera, number, size) for number in range(frames or self.frames))
        write_video(self.root / folder / f"{self.names[camera]}.mp4", pixels, fps, crf=4)

    def stamped(self, camera, stamps, rate=25, tick=Fraction(1, 600), frames=None, **context):
        """A video whose frames stand at these ticks."""
        with av.open(self.root / f"{self.names[camera]}.mp4", "w") as container:
            stream = container.add_stream("libx264", rate, {"qp": "0"})
            context |= {"width": self.size[0], "height": self.size[1], "time_base": tick}
            for name, value in context.items():
                setattr(stream.codec_context, name, value)
            for number, stamp in enumerate(stamps):
                pixels = self.frame(camera, number % 23) if frames is None else frames[number]
                frame = av.VideoFrame.from_ndarray(pixels, format="rgb24")
                frame.pts, frame.time_base = int(stamp), tick
                container.mux(stream.encode(frame))
            container.mux(stream.encode())

    def videos(self, **options):
        for camera in range(3):
            self.video(camera, **options)

    def image(self, path, pixels):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(self.root / path)

    def images(self, pattern):
        for camera, name in enumerate(self.names):
            for number in range(self.frames):
                self.image(pattern.format(name=name, frame=number), self.frame(camera, number))

    def llff(self, edit=lambda rows: rows):
        rows = []
        for pose in self.poses:
            right, down, forward, eye = pose[:3].T
            lens = (*self.size[::-1], self.focal)
            rows.append([*np.column_stack([down, right, -forward, eye, lens]).flat, 1.5, 9])
        np.save(self.root / "poses_bounds.npy", edit(np.array(rows)))

    def colmap(self, pattern="{name}.png", lens=None, folder="sparse/0", cameras=range(3)):
        width, height = self.size
        lens = lens or f"PINHOLE {width} {height} {self.focal} {self.focal} 32 24"
        lines = []
        for camera in cameras:
            inverse = np.linalg.inv(self.poses[camera])
            turn = Rotation.from_matrix(inverse[:3, :3]).as_quat(scalar_first=True)
            numbers = " ".join(map(str, [*turn, *inverse[:3, 3]]))
            lines += [f"{9 - camera} {numbers} 1 {pattern.format(name=self.names[camera])}", ""]
        model = self.root / folder
        model.mkdir(parents=True, exist_ok=True)
        (model / "cameras.txt").write_text(f"# Camera list\n1 {lens}\n")
        (model / "images.txt").write_text("# Image list\n" + "\n".join(lines) + "\n")
        (model / "points3D.txt").write_text("")
        return model

    def transforms(self, pattern="{name}.mp4", timed=False, edit=lambda document: None, **top):
        frames = [
            {
                "file_path": pattern.format(name=name, frame=number),
                "transform_matrix": (pose * (1, -1, -1, 1)).tolist(),
            }
            | ({"time": number / 25} if timed else {})
            for number in range(self.frames if "{frame" in pattern else 1)
            for name, pose in zip(self.names, self.poses, strict=True)
        ]
        lens = {"fl_x": self.focal, "fl_y": self.focal, "cx": 32, "cy": 24, "w": 64, "h": 48}
        document = {key: value for key, value in (lens | top).items() if value is not None}
        document["frames"] = frames
        edit(document)
        (self.root / "transforms.json").write_text(json.dumps(document, indent=1))


@pytest.fixture
def studio(tmp_path):
    root = tmp_path / "my capture é"
    root.mkdir()
    return Studio(root)
