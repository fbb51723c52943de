"""`blur3d view`."""

from pathlib import Path

from blur3d.cli._options import Input


def main(scene: Input, port: int = 8080, browser: bool = True, capture: Path | None = None) -> None:
    """Look at a fitted scene in the browser, check it against the videos, and measure in it.

    Args:
        scene: The folder that `blur3d fit` wrote.
        port: The port on 127.0.0.1. If it is taken, the next free one serves.
        browser: Open the page in the default browser.
        capture: Where the videos are now, if they are not found near the scene.
    """
    import threading
    import webbrowser

    from blur3d.deblur.scene.scene import Scene
    from blur3d.viewer import Viewer

    viewer = Viewer(Scene.load(scene), port, capture)
    print(f"Showing {scene} at {viewer.url}. Ctrl-C stops.", flush=True)
    if browser:
        threading.Thread(target=webbrowser.open, args=[viewer.url], daemon=True).start()
    viewer.run()
