"""One mail, as the milter gets it piece by piece."""

import re
from collections import Counter

from hamstream.mail.mime.limits import MAX_MAIL_BYTES
from hamstream.mail.records import MAX_NAME_CHARS
from hamstream.service.doors.answerer import ASSURED_BYTES, Answerer, Held
from hamstream.service.doors.envelope import Envelope

MAX_RECIPIENTS = 10_000
MAX_REMOVED_HEADERS = 1000  # each costs the mail server a pass over all headers
_ONE_OF_OUR_MARKS = re.compile(rb"(x-spam-flag|x-hamstream-[!-~]{0,1000})[ \t]*\0", re.I)


class IncomingMail:
    def __init__(self, answerer: Answerer) -> None:
        self.envelope = Envelope()
        self._held = Held(answerer)
        self._head, self._body = bytearray(), bytearray()
        self._forged: list[bytes] = []
        self._is_cut = False

    def add_recipient(self, recipient: bytes) -> None:
        if len(self.envelope.recipients) < MAX_RECIPIENTS and len(recipient) <= MAX_NAME_CHARS:
            self.envelope.recipients.append(recipient)

    def add_header(self, header: bytes, has_space: bool) -> None:
        """Its name and its value, each with a zero byte after it."""
        if forged := _ONE_OF_OUR_MARKS.match(header):
            if len(self._forged) < MAX_REMOVED_HEADERS:
                self._forged.append(forged[1].lower())
        elif self._hold(header, self._head):
            self._head += header.replace(b"\0", b":" if has_space else b": ", 1)

    def add_body(self, piece: bytes) -> None:
        if self._hold(piece, self._body):
            self._body += piece

    def forged_headers(self) -> list[tuple[bytes, int]]:
        """By name and number. The last comes first, so that its removal renumbers no other."""
        counts = Counter(self._forged) if self._forged else {}
        return [(name, number) for name, count in counts.items() for number in range(count, 0, -1)]

    def take_raw(self, first_header: bytes) -> bytes:
        """The whole message, without the forged headers. This can be called once."""
        head = self._head.replace(b"\r\n", b"\n").replace(b"\0", b"\n").replace(b"\n", b"\r\n")
        body, self._body = self._body, bytearray()
        return b"".join([first_header, head, b"\r\n", body])

    def release(self) -> None:
        self._held.release()
        self._head, self._body, self.envelope.recipients = bytearray(), bytearray(), []

    def _hold(self, data: bytes, part: bytearray) -> bool:
        """Whether to keep these bytes. With no room for all of a mail, its start is judged."""
        if len(part) >= ASSURED_BYTES and (self._is_cut or self._held.size > MAX_MAIL_BYTES):
            return False
        self._is_cut = not self._held.add(len(data), len(part))
        return not self._is_cut
