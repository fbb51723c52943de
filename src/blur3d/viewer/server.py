"""A viser server that only this machine's own pages can reach."""

import re
from functools import partial
from unittest.mock import patch

import viser
from websockets.asyncio import server as sockets

HOST = "127.0.0.1"
_OWN_PAGES = re.compile(r"https?://(127\.0\.0\.1|localhost)(:\d+)?")


class LocalServer(viser.ViserServer):
    def __init__(self, port: int) -> None:
        # Any website may open a socket to 127.0.0.1, and viser has no setting to refuse it.
        with patch.object(sockets, "serve", partial(sockets.serve, origins=[_OWN_PAGES])):
            super().__init__(HOST, port, label="blur3d", verbose=False)
        self.gui.configure_theme(dark_mode=True, show_logo=False, show_share_button=False)
        self.gui.main_panel.dock_right()

    def request_share_url(self, verbose: bool = True) -> None:
        """Refuses: viser lets any client ask for a public tunnel, with or without the button."""
