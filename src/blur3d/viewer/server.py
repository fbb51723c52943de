"""A viser server that only this machine's own pages can reach, and that page.js can call."""

import json
import re
import secrets
import warnings
from collections.abc import Callable
from http import HTTPStatus
from importlib.resources import files
from typing import Any
from unittest.mock import patch
from urllib.parse import unquote

import viser
from viser._messages import RunJavascriptMessage
from websockets.asyncio import server as sockets
from websockets.http11 import Request, Response

HOST = "127.0.0.1"
_OWN_PAGES = re.compile(r"https?://(127\.0\.0\.1|localhost)(:\d+)?")
_CALLS = "/blur3d/"

Listener = Callable[[str, str], None]
"""Takes a call's name and its text."""


class LocalServer(viser.ViserServer):
    def __init__(self, port: int, title: str) -> None:
        self._listeners: dict[str, tuple[int, Listener]] = {}
        serve = sockets.serve

        def guarded(*arguments: Any, process_request: Any, **options: Any) -> sockets.serve:
            """Any website may open a socket to 127.0.0.1, and viser has no setting to refuse it."""
            return serve(
                *arguments,
                origins=[_OWN_PAGES],
                process_request=lambda *asked: self._answer(*asked) or process_request(*asked),
                **options,
            )

        with patch.object(sockets, "serve", guarded):
            super().__init__(HOST, port, label="blur3d", verbose=False)
        # A tab may close while its picture is being rendered.
        warnings.filterwarnings("ignore", r"Queued a \w+ on a closed connection")
        self.gui.configure_theme(dark_mode=True, show_logo=False, show_share_button=False)
        self.gui.main_panel.dock_right()
        self._script = f"document.title = {json.dumps(title)};\n"
        self._script += (files(__package__) / "page.js").read_text()

    def listen(self, client: viser.ClientHandle, listener: Listener) -> None:
        """Starts page.js in a tab, with an address to call that no other page can guess."""
        token, clients = secrets.token_hex(16), self.get_clients()
        self._listeners = {key: each for key, each in self._listeners.items() if each[0] in clients}
        self._listeners[token] = client.client_id, listener
        client._websock_connection.queue_message(RunJavascriptMessage(self._script))
        tell(client, "start", f"{_CALLS}{token}/")

    def request_share_url(self, verbose: bool = True) -> None:
        """Refuses: viser lets any client ask for a public tunnel, with or without the button."""

    def _answer(self, connection: sockets.ServerConnection, request: Request) -> Response | None:
        if not request.path.startswith(_CALLS):
            return None
        token, _, call = request.path.removeprefix(_CALLS).partition("/")
        if found := self._listeners.get(token):
            name, _, text = call.partition("?")
            found[1](name, unquote(text))
        return connection.respond(HTTPStatus.OK, "")


def tell(client: viser.ClientHandle, function: str, *arguments: object) -> None:
    """Calls one of page.js's functions in a tab."""
    source = f"window.blur3d.{function}(...{json.dumps(arguments)})"
    client._websock_connection.queue_message(RunJavascriptMessage(source))
