"""The loop that serves every open tab."""

import threading
import time
from pathlib import Path

import viser

from blur3d.deblur.markers import Marker
from blur3d.deblur.scene.scene import Scene
from blur3d.errors import Blur3dError
from blur3d.viewer.footage import CaptureFrames
from blur3d.viewer.memory import key_of
from blur3d.viewer.page import Page
from blur3d.viewer.server import HOST, LocalServer, tell
from blur3d.viewer.stations import Stations

_POLL_S = 0.02


class Viewer:
    """Serves a scene on this machine, at `port` or the next free one. 0 means any.

    `capture` is where its videos are, if they have moved far from it.
    """

    def __init__(self, scene: Scene, port: int = 8080, capture: Path | str | None = None) -> None:
        if not 0 <= port <= 65535:
            raise Blur3dError(f"--port lies between 0 and 65535, not {port}")
        self.scene, self._stations, self._key = scene, Stations(scene), key_of(scene)
        self._footage = CaptureFrames.find(scene, None if capture is None else Path(capture))
        self._centres = [Marker(scene, number) for number in range(len(scene.objects))]
        name = scene.files[0].parent.name if scene.files else "scene"
        self.server = LocalServer(port, f"{name} – blur3d")
        self._stations.make_home(self.server.initial_camera)
        self.url = f"http://{HOST}:{self.server.get_port()}"
        self.pages: dict[int, Page] = {}
        self._stopped = threading.Event()

    def run(self) -> None:
        """Renders on the calling thread, until `stop` or Ctrl-C."""
        try:
            while not self._stopped.is_set():
                self._stopped.wait(0 if self._update() else _POLL_S)
        finally:
            self.server.stop()

    def stop(self) -> None:
        self._stopped.set()

    def _update(self) -> bool:
        self.pages = {
            key: self.pages.get(key) or self._open(client)
            for key, client in self.server.get_clients().items()
        }
        return sum(page.update(time.monotonic()) for page in self.pages.values()) > 0

    def _open(self, client: viser.ClientHandle) -> Page:
        page = Page(client, self._stations, self._footage, self._centres, self._key)
        self.server.listen(client, page.hear)
        tell(client, "recall", self._key)
        return page
