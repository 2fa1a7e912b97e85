"""A gRPC channel for a forked child, which may not use gRPC: a fresh process makes its calls.

Each call has a socket of its own. Towards the relay go the method and timeout, the requests, and
None. Back come the responses, and then a status. Shared memory does not pass through here.
"""

import contextlib
import json
import os
import queue
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from multiprocessing.connection import Connection
from types import SimpleNamespace
from typing import Any

import grpc

_Serialize = Callable[[Any], bytes]
_Parse = Callable[[bytes], Any]


class _Call(grpc.RpcError):
    """As gRPC's own: the responses, their future, and the error that ends them."""

    def __init__(self, end: socket.socket, messages: Iterable[Any], parse: _Parse) -> None:
        self._socket = end
        self._relay = Connection(os.dup(end.fileno()))
        self._parse = parse
        self._status = (grpc.StatusCode.UNAVAILABLE, "the relay process has ended")
        threading.Thread(target=self._send, args=(messages,), name="starfeed", daemon=True).start()

    def _send(self, messages: Iterable[Any]) -> None:
        with contextlib.suppress(OSError):
            for message in messages:
                self._relay.send(message)

    def __iter__(self) -> "_Call":
        return self

    def __next__(self) -> Any:
        with contextlib.suppress(EOFError, OSError):
            if isinstance(answer := self._relay.recv(), bytes):
                return self._parse(answer)
            self._status = answer
        self.cancel()
        raise StopIteration if self.code() == grpc.StatusCode.OK else self

    def result(self, timeout: float) -> Any:
        if not self._relay.poll(timeout):
            raise grpc.FutureTimeoutError
        response = next(self)
        self.cancel()
        return response

    def code(self) -> grpc.StatusCode:
        return self._status[0]

    def details(self) -> str:
        return self._status[1]

    def cancel(self) -> None:
        with contextlib.suppress(OSError), self._socket:
            self._socket.shutdown(socket.SHUT_RDWR)


class RelayChannel:
    """As much of `grpc.Channel` as a Link uses."""

    def __init__(self, address: str, options: Sequence[tuple[str, Any]]) -> None:
        self._control, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [
                    sys.executable,
                    "-c",
                    f"import {__name__} as r; r.main()",
                    json.dumps([address, options]),
                ],
                stdin=theirs.fileno(),
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                start_new_session=True,  # Ctrl-C is for the client.
            )

    def stream_stream(self, method: str, serialize: _Serialize, parse: _Parse) -> Any:
        def call(requests: Iterable[Any], timeout: float | None = None) -> _Call:
            def messages() -> Iterator[Any]:
                yield method, timeout
                yield from map(serialize, requests)
                yield None

            ours, theirs = socket.socketpair()
            with theirs, contextlib.suppress(OSError):  # The call then finds its socket closed.
                socket.send_fds(self._control, [b"!"], [theirs.fileno()])
            return _Call(ours, messages(), parse)

        return call

    def unary_stream(self, method: str, serialize: _Serialize, parse: _Parse) -> Any:
        call = self.stream_stream(method, serialize, parse)
        return lambda request, timeout=None: call([request], timeout)

    def unary_unary(self, method: str, serialize: _Serialize, parse: _Parse) -> Any:
        return SimpleNamespace(future=self.unary_stream(method, serialize, parse))

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._control.close()


def _pass_responses(call: Any, client: Connection) -> None:
    with contextlib.suppress(OSError):
        with contextlib.suppress(grpc.RpcError):
            for response in call:
                client.send(response)
        client.send((call.code(), call.details()))


def _pass_call(channel: Any, client: Connection) -> None:
    requests: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
    with contextlib.suppress(EOFError, OSError), contextlib.ExitStack() as at_end:
        method, timeout = client.recv()
        call = channel.stream_stream(method)(iter(requests.get, None), timeout=timeout)
        at_end.callback(requests.put, None)
        at_end.callback(call.cancel)
        threading.Thread(target=_pass_responses, args=(call, client), daemon=True).start()
        while True:
            requests.put(client.recv())


def main() -> None:
    address, options = json.loads(sys.argv[1])
    channel = grpc.insecure_channel(address, [tuple(option) for option in options])
    control = socket.socket(fileno=0)
    while files := socket.recv_fds(control, 1, 1)[1]:
        arguments = (channel, Connection(files[0]))
        threading.Thread(target=_pass_call, args=arguments, daemon=True).start()
    os._exit(0)  # The client is gone, and calls may be in progress.
