"""Real S3 and web servers on loopback, and a proxy that adds delay and faults."""

import contextlib
import dataclasses
import http.client
import http.server
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

RCLONE = Path(__file__).parents[2] / "build/s3/bin/rclone"
KEYS = {"AWS_ACCESS_KEY_ID": "KEYOFTHETESTS", "AWS_SECRET_ACCESS_KEY": "secret/of+the/tests"}
_START_SECONDS = 60


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def await_port(port: int, process: subprocess.Popen[bytes]) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.02)
    raise RuntimeError(f"{process.args!r} did not start")


class Server:
    """rclone serves the folder. Under `s3`, each folder within it is a bucket."""

    def __init__(self, kind: str, folder: Path, *flags: str) -> None:
        self.port = free_port()
        self._command = [str(RCLONE), "serve", kind, str(folder), f"--addr=127.0.0.1:{self.port}"]
        self._command += ["--config=/dev/null", "--dir-cache-time=0", "--quiet", *flags]
        self.start()

    def start(self) -> None:
        self._process = subprocess.Popen(self._command, stderr=subprocess.DEVNULL)
        await_port(self.port, self._process)

    def close(self) -> None:
        self._process.kill()
        self._process.wait()


def s3_server(folder: Path, *flags: str) -> Server:
    return Server("s3", folder, "--auth-key=" + ",".join(KEYS.values()), *flags)


@dataclasses.dataclass
class Reply:
    status: int
    body: bytes = b""
    headers: dict[str, str] = dataclasses.field(default_factory=dict)
    """Without a Content-Length, the body's is sent. An empty header is left out."""


@dataclasses.dataclass
class Exchange:
    path: str
    headers: dict[str, str]
    size: int = 0


Fault = Callable[[Exchange, Reply], Reply | None]


class Proxy(http.server.ThreadingHTTPServer):
    """`fault` may replace each of the server's replies. `seen` has all requests."""

    request_queue_size = 256

    def __init__(self, port: int, delay: float = 0) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream, self.delay = port, delay
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.fault: Fault = lambda exchange, reply: None
        self.seen: list[Exchange] = []

    def is_first(self, exchange: Exchange) -> bool:
        """Whether no other request has had its path."""
        return sum(each.path == exchange.path for each in self.seen) == 1

    def bytes_sent(self) -> int:
        return sum(each.size for each in self.seen)

    def handle_error(self, request: object, client_address: object) -> None:
        """A client that hangs up is no error, nor is a server that is down."""


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Proxy

    def do_GET(self) -> None:
        self.server.seen.append(exchange := Exchange(self.path, dict(self.headers)))
        time.sleep(self.server.delay)
        with contextlib.closing(
            http.client.HTTPConnection("127.0.0.1", self.server.upstream)
        ) as to:
            to.request("GET", self.path, headers=exchange.headers)
            answer = to.getresponse()
            headers = {k.title(): v for k, v in answer.getheaders() if k != "Transfer-Encoding"}
            reply = Reply(answer.status, answer.read(), headers)
        reply = self.server.fault(exchange, reply) or reply
        headers = {"Content-Length": str(len(reply.body))} | reply.headers
        self.close_connection = headers["Content-Length"] != str(len(reply.body))
        exchange.size = len(reply.body)
        self.send_response_only(reply.status)
        for name, value in headers.items():
            if value:
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply.body)


@contextlib.contextmanager
def proxy_for(port: int, delay: float = 0) -> Iterator[Proxy]:
    with Proxy(port, delay) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
