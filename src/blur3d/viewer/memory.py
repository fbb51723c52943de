"""What a tab keeps for itself, so that it goes on after a reload or a new start of the server."""

import hashlib

import msgspec

from blur3d.deblur.scene.scene import Scene
from blur3d.viewer.measurements import Measurements, Vector


class Memory(msgspec.Struct, frozen=True):
    measurements: Measurements
    frame: float
    mode: str
    click: str
    station: str
    pose: tuple[Vector, Vector, Vector]
    """The browser's eye, target and up."""

    def as_text(self) -> str:
        return msgspec.json.encode(self).decode()

    @classmethod
    def of(cls, text: str) -> "Memory | None":
        """None if the tab has kept nothing, or something of another version."""
        try:
            return msgspec.json.decode(text, type=cls)
        except msgspec.DecodeError:
            return None


def key_of(scene: Scene) -> str:
    """Another scene, or another fit of this one, has other measurements."""
    poses = (view.world_from_camera for view in scene.cameras.values())
    parts = *poses, *(body.splats.detach().numpy() for body in scene.movers.bodies)
    return f"blur3d-{hashlib.sha256(b''.join(part.tobytes() for part in parts)).hexdigest()[:16]}"
