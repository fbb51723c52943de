"""A viser server that only this machine's own pages can reach."""

import json
import re
import warnings
from functools import partial
from importlib.resources import files
from unittest.mock import patch

import viser
from viser._messages import RunJavascriptMessage
from websockets.asyncio import server as sockets

HOST = "127.0.0.1"
_OWN_PAGES = re.compile(r"https?://(127\.0\.0\.1|localhost)(:\d+)?")


class LocalServer(viser.ViserServer):
    def __init__(self, port: int, title: str) -> None:
        # Any website may open a socket to 127.0.0.1, and viser has no setting to refuse it.
        with patch.object(sockets, "serve", partial(sockets.serve, origins=[_OWN_PAGES])):
            super().__init__(HOST, port, label="blur3d", verbose=False)
        # A tab may close while its picture is being rendered.
        warnings.filterwarnings("ignore", r"Queued a \w+ on a closed connection")
        self.gui.configure_theme(dark_mode=True, show_logo=False, show_share_button=False)
        self.gui.main_panel.dock_right()
        script = (
            f"const title = {json.dumps(title)};\n{(files(__package__) / 'page.js').read_text()}"
        )
        self._websock_server.queue_message(RunJavascriptMessage(script))

    def request_share_url(self, verbose: bool = True) -> None:
        """Refuses: viser lets any client ask for a public tunnel, with or without the button."""
