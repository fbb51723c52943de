"""The loop that serves every open tab."""

import threading
import time

from blur3d.deblur.scene.scene import Scene
from blur3d.errors import Blur3dError
from blur3d.viewer.overlays import Speeds
from blur3d.viewer.page import Page
from blur3d.viewer.server import HOST, LocalServer

_POLL_S = 0.02


class Viewer:
    """Serves a scene on this machine, at `port` or the next free one. 0 means any."""

    def __init__(self, scene: Scene, port: int = 8080) -> None:
        if not 0 <= port <= 65535:
            raise Blur3dError(f"--port lies between 0 and 65535, not {port}")
        self.scene, self.speeds = scene, Speeds.of(scene)
        self.server = LocalServer(port)
        self.url = f"http://{HOST}:{self.server.get_port()}"
        self.pages: dict[int, Page] = {}
        self._stopped = threading.Event()

    def run(self) -> None:
        """Renders on the calling thread, until `stop` or Ctrl-C."""
        try:
            while not self._stopped.is_set():
                self.pages = {
                    key: self.pages.get(key) or Page(client, self.scene, self.speeds)
                    for key, client in self.server.get_clients().items()
                }
                drawn = [page.update(time.monotonic()) for page in self.pages.values()]
                self._stopped.wait(0 if any(drawn) else _POLL_S)
        finally:
            self.server.stop()

    def stop(self) -> None:
        self._stopped.set()
