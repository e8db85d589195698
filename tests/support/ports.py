"""Loopback ports of our own that behave like a server in trouble."""

import contextlib
import socket

from deploy.local.processes import HOST


@contextlib.contextmanager
def refusing_port():
    """Its address. It is bound, so nothing else can take it, and nothing listens."""
    with socket.socket() as held:
        held.bind((HOST, 0))
        yield f"{HOST}:{held.getsockname()[1]}"


@contextlib.contextmanager
def silent_port():
    """Its address. Connections succeed, and are never answered."""
    with socket.create_server((HOST, 0)) as held:
        yield f"{HOST}:{held.getsockname()[1]}"
