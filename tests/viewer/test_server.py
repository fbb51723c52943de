from unittest.mock import patch

import psutil
import pytest
import viser
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from blur3d.cli import main


def test_it_listens_on_this_machine_only(viewer):
    port = viewer.server.get_port()
    sockets = psutil.Process().net_connections()
    assert {each.laddr.ip for each in sockets if each.laddr.port == port} == {"127.0.0.1"}


def test_only_its_own_page_may_connect(viewer):
    address = viewer.url.replace("http", "ws")
    options = {"subprotocols": [f"viser-v{viser.__version__}"], "proxy": None}
    with connect(address, origin=viewer.url, **options) as own:
        assert own.recv(timeout=30)
    for origin in ("https://example.org", "http://localhost.example.org"):
        with pytest.raises(InvalidStatus, match="403"):
            connect(address, origin=origin, **options)


def test_no_tunnel_is_ever_opened(viewer):
    with patch("viser._viser.ViserTunnel", side_effect=AssertionError("a tunnel was opened")):
        assert viewer.server.request_share_url() is None


def test_a_folder_that_is_no_scene(tmp_path, capsys):
    assert main(["view", str(tmp_path), "--no-browser"]) == 1
    assert str(tmp_path) in capsys.readouterr().err
