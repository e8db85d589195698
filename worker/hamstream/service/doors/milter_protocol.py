"""The part of Sendmail's milter protocol that we use. It does no I/O.

A packet is its length in four bytes, a command of one letter, and data. The mail server first
offers options, and we choose to reply to nothing but the end of each message.
"""

import functools
import struct
from collections.abc import Iterator

MAX_PACKET_BYTES = 1 << 20

# Commands of the mail server.
NEGOTIATE, MACROS, CONNECT, HELO, MAIL, RECIPIENT, DATA, UNKNOWN = b"ODCHMRTU"
HEADER, END_OF_HEADERS, BODY, END_OF_MESSAGE, ABORT, QUIT, NEXT_CLIENT = b"LNBEAQK"

_VERSION = 6
_ADD_HEADERS, _CHANGE_HEADERS = 0x01, 0x10
_NOT_SENT = 0x40 | 0x100 | 0x200  # END_OF_HEADERS, UNKNOWN and DATA
_KEEP_SPACE = 0x100000  # after a header's colon
_NO_REPLY = {
    HEADER: 0x80,
    CONNECT: 0x1000,
    HELO: 0x2000,
    MAIL: 0x4000,
    RECIPIENT: 0x8000,
    DATA: 0x10000,
    UNKNOWN: 0x20000,
    END_OF_HEADERS: 0x40000,
    BODY: 0x80000,
}
_NUMBER = struct.Struct(">I")
_OPTIONS = struct.Struct(">III")


class ProtocolError(Exception):
    """The other side is no mail server, or one that we cannot work with."""


class PacketReader:
    def __init__(self) -> None:
        self._rest = b""

    def read(self, data: bytes) -> Iterator[tuple[int, bytes]]:
        """The command and data of each packet that is now complete."""
        data, at, length_at = self._rest + data, 0, _NUMBER.unpack_from
        size = len(data)
        while at + 4 <= size:
            (length,) = length_at(data, at)
            if not 0 < length <= MAX_PACKET_BYTES:
                raise ProtocolError("a packet is empty, or larger than 1 MiB")
            if (end := at + 4 + length) > size:
                break
            yield data[at + 4], data[at + 5 : end]
            at = end
        self._rest = data[at:]


class Options:
    """What we choose of the mail server's offer. Its `reply` says so."""

    def __init__(self, offer: bytes) -> None:
        if len(offer) < _OPTIONS.size:
            raise ProtocolError("its offer of options is cut short")
        version, actions, offered = _OPTIONS.unpack_from(offer)
        needed = _ADD_HEADERS | _CHANGE_HEADERS
        if actions & needed != needed:
            raise ProtocolError("it does not let a milter add and remove headers")
        chosen = offered & (_NOT_SENT | _KEEP_SPACE | sum(_NO_REPLY.values()))
        self.reply = packet(b"O", _OPTIONS.pack(min(version, _VERSION), needed, chosen))
        self.replied_to = {command for command, flag in _NO_REPLY.items() if not chosen & flag}
        self.keeps_space = bool(chosen & _KEEP_SPACE)

    def insert_header(self, name: bytes, value: bytes) -> bytes:
        """Above all others."""
        return packet(b"i", b"\0\0\0\0%b\0%b%b\0" % (name, b" " * self.keeps_space, value))


options_of = functools.lru_cache(maxsize=4)(Options)


def packet(command: bytes, data: bytes = b"") -> bytes:
    return _NUMBER.pack(1 + len(data)) + command + data


CONTINUE = packet(b"c")


def remove_header(name: bytes, number: int) -> bytes:
    """`number` counts the headers of this name, from 1."""
    return packet(b"m", _NUMBER.pack(number) + name + b"\0\0")


def reject(reply: str) -> bytes:
    return packet(b"y", reply.encode() + b"\0")


def first_string(data: bytes) -> bytes:
    return data.partition(b"\0")[0]


def macros_of(data: bytes) -> dict[bytes, bytes]:
    """Without the braces around their names."""
    strings = data[1:].split(b"\0")
    return {name.strip(b"{}"): it for name, it in zip(strings[::2], strings[1::2], strict=False)}


def client_of(data: bytes) -> tuple[bytes, bytes]:
    """The host name and the address in a CONNECT packet."""
    name, _, rest = data.partition(b"\0")
    return name, first_string(rest[3:]) if rest[:1] in (b"4", b"6") else b""
