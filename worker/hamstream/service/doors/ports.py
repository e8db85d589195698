"""The doors' listening sockets. This imports no kernel, so that a start fails early."""

import socket

from hamstream.errors import Stop
from hamstream.settings import DoorSettings, Settings


def listening(name: str, door: DoorSettings, shared: bool = False) -> list[socket.socket]:
    """One for each address of the door's host."""
    try:
        found = socket.getaddrinfo(door.host, door.port, type=socket.SOCK_STREAM)
        addresses = dict.fromkeys((family, address) for family, *_, address in found)
        return [socket.create_server(it, family=kind, reuse_port=shared) for kind, it in addresses]
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or str(error)
        raise Stop(
            f"cannot listen on {door.host}:{door.port} ({cause.partition(' (while')[0]})",
            f"change {name}.host or {name}.port",
        ) from None


def check_doors(settings: Settings) -> None:
    """Processes share a port with any others that allow it, so first see that it is free."""
    doors = {"milter": settings.milter, "http": settings.http}
    for each in [it for name, door in doors.items() if door.port for it in listening(name, door)]:
        each.close()
    if settings.http.port:
        settings.http.token()
        settings.http.tls_context()
