"""Logging in to an IMAP account, always over TLS with a verified certificate.

No message repeats the URL as it was typed, or the password.
"""

import contextlib
import re
import ssl
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from imapclient import IMAPClient, SocketTimeout, exceptions  # type: ignore[import-untyped]

from hamstream.errors import BadUsage, Stop

_PORTS = {"imaps": 993, "imap": 143}
_CONNECT_SECONDS = 10
_READ_SECONDS = 60
_CONTROL = re.compile(r"[\0-\x1f\x7f]")


class Account(NamedTuple):
    scheme: str
    user: str
    host: str
    port: int

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        port = "" if self.port == _PORTS[self.scheme] else f":{self.port}"
        return f"{self.scheme}://{self.user}@{host}{port}"


def parse_url(url: str) -> tuple[Account, str]:
    """The account, and the folder or "" for all."""
    if re.match(r"\w+://[^/]*:[^/]*@|\w+://[^/@]*(@[^/@]*)?:\d*[^\d/].*@", url, re.DOTALL):
        raise BadUsage(
            "an IMAP URL must not hold a password, which other users of this host can see there",
            "type it when asked, or give --password-file",
        )
    with contextlib.suppress(ValueError):
        parts = urlsplit(url.replace("#", "%23").replace("?", "%3F"))
        user, folder = unquote(parts.username or ""), unquote(parts.path).strip("/")
        if user and parts.hostname and not _CONTROL.search(user + folder):
            port = parts.port or _PORTS[parts.scheme]
            return Account(parts.scheme, user, parts.hostname, port), folder
    raise BadUsage("an IMAP URL is imaps://USER@HOST[:PORT][/FOLDER], or imap:// for STARTTLS")


def verifying_context(ca_file: str | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        reason = "expected PEM certificates" if isinstance(error, ssl.SSLError) else error.strerror
        raise BadUsage(f"cannot load --ca-file {ca_file}: {reason}") from None


class Login:
    def __init__(
        self, account: Account, password: str, tls: ssl.SSLContext, timeout_seconds: float
    ) -> None:
        if not password or _CONTROL.search(password):
            raise BadUsage("the IMAP password must be one line, and not empty")
        self.account, self._password, self._tls = account, password, tls
        limits = (_CONNECT_SECONDS, _READ_SECONDS)
        self._timeout = SocketTimeout(*(min(it, timeout_seconds or it) for it in limits))

    @contextlib.contextmanager
    def connected(self) -> Iterator[IMAPClient]:
        """A client that is logged in. Its failures within the block become Stop."""
        scheme, _, host, port = self.account
        with self._failures_explained(), contextlib.ExitStack() as stack:
            tls = self._tls if scheme == "imaps" else None
            client = IMAPClient(host, port, ssl=bool(tls), ssl_context=tls, timeout=self._timeout)
            stack.callback(_hang_up, client)
            if not tls:
                client.starttls(self._tls)
            self._log_in(client)
            yield client
            with contextlib.suppress(exceptions.IMAPClientError, OSError):
                client.logout()

    def _log_in(self, client: IMAPClient) -> None:
        if client.has_capability("AUTH=PLAIN"):  # unlike LOGIN, it takes more than ASCII
            client.plain_login(self.account.user, self._password)
        elif (self.account.user + self._password).isascii():
            client.login(self.account.user, self._password)
        else:
            raise Stop(f"{self.account}: the server takes only ASCII in a name and a password")

    @contextlib.contextmanager
    def _failures_explained(self) -> Iterator[None]:
        try:
            yield
        # The library reports some answers that it cannot parse as ValueError, and fails
        # with MemoryError if a server announces an absurd size.
        except (exceptions.IMAPClientError, OSError, ValueError, MemoryError) as error:
            problem, remedy = self._explain(error)
            raise Stop(f"{self.account}: {problem}", remedy) from None

    def _explain(self, error: Exception) -> tuple[str, str | None]:
        schemes = "imaps:// is for a port that starts with TLS, and imap:// for STARTTLS"
        words = str(getattr(error, "strerror", None) or error).replace(self._password, "…")[:300]
        if isinstance(error, ssl.SSLCertVerificationError):
            remedy = "use the host name that it bears, and give a private CA as --ca-file"
            return f"the server's certificate is not trusted ({error.verify_message})", remedy
        if isinstance(error, ssl.SSLError):
            return f"TLS failed ({error.reason})", schemes
        if isinstance(error, exceptions.CapabilityError):
            return "the server offers no STARTTLS, so the password was not sent", "try imaps://"
        if isinstance(error, TimeoutError):
            return "the server did not answer in time", f"check the port: {schemes}"
        if isinstance(error, exceptions.LoginError):
            # Only a response code is shown, since the rest may repeat what we sent.
            code = re.search(r"\[[A-Z]+\]", words)
            remedy = "check the user and the password; large providers need an app password"
            return f"the login failed{f' {code[0]}' if code else ''}", remedy
        return words or "the server's answer makes no sense", None


def _hang_up(client: IMAPClient) -> None:
    with contextlib.suppress(OSError):
        client.shutdown()
