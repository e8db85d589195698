"""Serves /metrics, /healthz and /readyz from a thread, out of memory alone."""

import socket
import threading
from collections.abc import Callable, Iterable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Protocol

from prometheus_client import Metric, generate_latest
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4

from hamstream.errors import Stop
from hamstream.ops.health import Health
from hamstream.settings import MetricsSettings


class Metrics(Protocol):
    def collect(self) -> Iterable[Metric]: ...


def serve_http(settings: MetricsSettings, metrics: Metrics, health: Callable[[], Health]) -> int:
    """Returns the port, which the system chooses if the setting is 0."""

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            path, status, kind = self.path.partition("?")[0], 200, "text/plain; charset=utf-8"
            if path == "/metrics":
                body, kind = generate_latest(metrics), CONTENT_TYPE_PLAIN_0_0_4
            elif path in ("/healthz", "/readyz"):
                faults = health().stalled if path == "/healthz" else health().unready
                status, body = 503 if faults else 200, "\n".join([*(faults or ["ok"]), ""]).encode()
            else:
                status, body = 404, b"try /metrics, /healthz or /readyz\n"
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *arguments: object) -> None:
            pass

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET

        def handle_error(self, request: object, client_address: object) -> None:
            """A client that hangs up is no fault of ours."""

    try:
        server = Server((settings.host, settings.port), Handler)
    except OSError as error:
        raise Stop(
            f"cannot listen on {settings.host}:{settings.port} ({error.strerror}); "
            "set HAMSTREAM_METRICS_PORT to a free port, or to 0 for any"
        ) from None
    threading.Thread(target=server.serve_forever, args=(5,), daemon=True).start()
    return server.server_port
