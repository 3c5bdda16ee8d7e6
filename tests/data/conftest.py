import socket

import pytest


@pytest.fixture
def closed_port(monkeypatch):
    """A mirror on this machine that refuses every connection."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}"
