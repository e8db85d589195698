"""A TCP relay in front of a test's Redis, which can lose or delay a learner's write.

Setting `port` sends new connections to another Redis, and leaves the open ones where they are.
"""

import contextlib
import socket
import threading

from deploy.local.servers import HOST

_APPLIED = b":1\r\n"


class Relay:
    def __init__(self, port):
        self.port = port
        self._listener = socket.create_server((HOST, 0))
        self.url = f"redis://{HOST}:{self._listener.getsockname()[1]}/0"
        self.replies_to_lose = 0
        self.replies = []  # of Redis, to each write
        self.holding = threading.Event()
        self._passing = threading.Event()
        self._passing.set()

    def __enter__(self):
        _in_thread(self._accept)
        return self

    def __exit__(self, *error):
        self.release()
        _hang_up(self._listener)

    def hold_writes(self):
        self._passing.clear()

    def release(self):
        self._passing.set()

    def _accept(self):
        while True:
            _in_thread(self._serve, self._listener.accept()[0])

    def _serve(self, client):
        with client, socket.create_connection((HOST, self.port)) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            writing = threading.Event()
            _in_thread(self._pass_requests, client, server, writing)
            try:
                self._pass_replies(client, server, writing)
            finally:
                _hang_up(client)

    def _pass_requests(self, client, server, writing):
        try:
            while data := client.recv(1 << 16):
                if b"EVALSHA" in data[:32] and b":head\r\n" in data[:300]:
                    writing.set()
                    if not self._passing.is_set():
                        self.holding.set()
                        self._passing.wait()
                server.sendall(data)
        finally:
            server.shutdown(socket.SHUT_WR)

    def _pass_replies(self, client, server, writing):
        while data := server.recv(1 << 16):
            if writing.is_set():
                writing.clear()
                self.replies.append(data)
                if data == _APPLIED and self.replies_to_lose > 0:
                    self.replies_to_lose -= 1
                    return
            client.sendall(data)


def _hang_up(end):
    with contextlib.suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
    end.close()


def _in_thread(work, *arguments):
    def until_hung_up():
        with contextlib.suppress(OSError):
            work(*arguments)

    threading.Thread(target=until_hung_up, daemon=True).start()
