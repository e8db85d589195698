"""Clients of the doors: one that speaks as Postfix does to a milter, and one for HTTP."""

import http.client
import json
import re
import socket
import struct
from typing import NamedTuple

from deploy.local.processes import HOST

ALL_OPTIONS = 0x1FFFFF
_BODY_CHUNK_BYTES = 65_535


def packet(command, *strings, data=b""):
    data += b"".join(it + b"\0" for it in strings)
    return struct.pack(">I", 1 + len(data)) + command + data


def offer(options=ALL_OPTIONS, version=6):
    return packet(b"O", data=struct.pack(">III", version, 0x1FF, options))


def session_packets():
    return [
        packet(b"D", b"j", b"mx.example.org", data=b"C"),
        packet(b"C", b"192.0.2.7", data=b"relay.example.net\x004\x00\x19"),
        packet(b"H", b"relay.example.net"),
    ]


def mail_packets(raw, recipients=(b"<ann@example.org>",), login=None, keeps_space=True):
    head, body = [*re.split(rb"\r?\n\r?\n", raw, maxsplit=1), b""][:2]
    fields = [it.partition(b":") for it in re.split(rb"\r?\n(?![ \t])", head.replace(b"\0", b""))]
    macros = b"i", b"4Xq1", *((b"{auth_authen}", login) if login else ())
    body = re.sub(rb"\r?\n", b"\r\n", body)
    return [
        packet(b"D", *macros, data=b"M"),
        packet(b"M", b"<sender@example.net>"),
        *(packet(b"R", it) for it in recipients),
        *(
            packet(b"L", name, (value if keeps_space else value.lstrip()).replace(b"\r\n", b"\n"))
            for name, colon, value in fields
            if colon
        ),
        *(
            packet(b"B", data=body[at : at + _BODY_CHUNK_BYTES])
            for at in range(0, len(body), _BODY_CHUNK_BYTES)
        ),
        packet(b"E"),
    ]


class Reply(NamedTuple):
    action: bytes  # c to go on, or y with an SMTP reply
    headers: dict  # that were added, from the top
    removed: list  # (name, number)


class Milter:
    """One connection. With `options=0` it waits for a reply to each packet, as old servers do."""

    def __init__(self, port, options=ALL_OPTIONS):
        self.socket = socket.create_connection((HOST, port), timeout=60)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._file, self._options = self.socket.makefile("rb"), options
        self.socket.sendall(offer(options, 6 if options else 2))
        assert self._read()[0] == b"O"
        self._send(session_packets())

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._file.close()
        self.socket.close()

    def check(self, raw, **envelope):
        *packets, end = mail_packets(raw, keeps_space=bool(self._options), **envelope)
        self._send(packets)
        return self.finish(end)

    def finish(self, packets):
        self.socket.sendall(packets)
        added, removed = [], []
        while (reply := self._read())[0] in b"im":
            name, value, _ = reply[1][4:].split(b"\0")
            if reply[0] == b"i":
                added.insert(0, (name.decode(), value.decode("ascii").strip()))
            else:
                removed.append((name.decode(), int.from_bytes(reply[1][:4])))
        return Reply(reply[0] + reply[1].rstrip(b"\0"), dict(added), removed)

    def _send(self, packets):
        for each in [b"".join(packets)] if self._options else packets:
            self.socket.sendall(each)
            if not self._options and each[4:5] != b"D":
                assert self._read() == (b"c", b"")

    def _read(self):
        if not (data := self._file.read(int.from_bytes(self._file.read(4)))):
            raise ConnectionError("the milter hung up")
        return data[:1], data[1:]


def post(port, path, body, token=None, *, method="POST", tls=None, **headers):
    """The status and the decoded answer."""
    if token:
        headers["Authorization"] = f"Bearer {token}"
    connection = (
        http.client.HTTPSConnection(HOST, port, timeout=60, context=tls)
        if tls
        else http.client.HTTPConnection(HOST, port, timeout=60)
    )
    try:
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        connection.request(method, path, json.dumps(body) if type(body) is dict else body, named)
        response = connection.getresponse()
        return response.status, json.load(response)
    finally:
        connection.close()
