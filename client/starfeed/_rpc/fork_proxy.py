"""gRPC channels for a forked child, which may not use gRPC: a fresh process makes its calls.

A channel is a socket, over which a socket for each call is passed. Towards the proxy go the call's
method, timeout and metadata, the requests, and None. Back come the responses, and then a status.
Shared memory does not pass through here.
"""

import contextlib
import os
import queue
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from multiprocessing.connection import Connection
from typing import Any

import grpc

from starfeed._rpc.auth import Tls

_Serialize = Callable[[Any], bytes]
_Parse = Callable[[bytes], Any]
_Options = Sequence[tuple[str, Any]]


def open_channel(address: str, options: _Options, tls: Tls | None) -> Any:
    if tls:
        return grpc.secure_channel(address, tls.credentials(), options)
    return grpc.insecure_channel(address, options)


def _branch(parent: socket.socket) -> socket.socket:
    ours, theirs = socket.socketpair()
    with theirs, contextlib.suppress(OSError):  # Its user then finds it closed.
        socket.send_fds(parent, [b"!"], [theirs.fileno()])
    return ours


def _hang_up(end: socket.socket) -> None:
    with contextlib.suppress(OSError), end:
        end.shutdown(socket.SHUT_RDWR)


class _Call:
    """As much of a call of gRPC's as is used."""

    def __init__(self, end: socket.socket, messages: Iterable[Any], parse: _Parse) -> None:
        self._socket = end
        self._proxy = Connection(os.dup(end.fileno()))
        self._parse = parse
        self._status = (grpc.StatusCode.UNAVAILABLE, "the proxy process has ended")
        threading.Thread(target=self._send, args=(messages,), name="starfeed", daemon=True).start()

    def _send(self, messages: Iterable[Any]) -> None:
        with contextlib.suppress(OSError):
            for message in messages:
                self._proxy.send(message)

    def __iter__(self) -> "_Call":
        return self

    def __next__(self) -> Any:
        with contextlib.suppress(EOFError, OSError):
            if isinstance(answer := self._proxy.recv(), bytes):
                return self._parse(answer)
            self._status = answer
        self.cancel()
        raise StopIteration if self._status[0] == grpc.StatusCode.OK else _Failure(*self._status)

    def cancel(self) -> None:
        _hang_up(self._socket)


class _Failure(grpc.RpcError):
    def code(self) -> Any:
        return self.args[0]

    def details(self) -> Any:
        return self.args[1]


class _Channel:
    """As much of `grpc.Channel` as a Channel uses."""

    def __init__(self, end: socket.socket) -> None:
        self._socket = end

    def stream_stream(self, method: str, serialize: _Serialize, parse: _Parse) -> Any:
        def call(requests: Iterable[Any], **options: Any) -> _Call:
            def messages() -> Iterator[Any]:
                yield method, options
                yield from map(serialize, requests)
                yield None

            return _Call(_branch(self._socket), messages(), parse)

        return call

    def unary_stream(self, method: str, serialize: _Serialize, parse: _Parse) -> Any:
        call = self.stream_stream(method, serialize, parse)
        return lambda request, **options: call([request], **options)

    def unary_unary(self, method: str, serialize: _Serialize, parse: _Parse) -> Any:
        start = self.unary_stream(method, serialize, parse)

        def call(request: Any, **options: Any) -> Any:
            responses = start(request, **options)
            try:
                return next(responses)
            finally:
                responses.cancel()

        return call

    def close(self) -> None:
        _hang_up(self._socket)


class ForkProxy:
    def __init__(self) -> None:
        self._control, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-c", f"import {__name__} as r; r.main()"],
                stdin=theirs.fileno(),
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                start_new_session=True,  # Ctrl-C is for the client.
            )
        self._control.recv(1)  # Its start is not a daemon's silence.

    def channel(self, address: str, options: _Options, tls: Tls | None) -> _Channel:
        end = _branch(self._control)
        with contextlib.suppress(OSError), Connection(os.dup(end.fileno())) as proxy:
            proxy.send((address, options, tls))
        return _Channel(end)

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


def _pass_call(channel: Any, file: int) -> None:
    client = Connection(file)
    requests: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
    with contextlib.suppress(EOFError, OSError, ValueError), contextlib.ExitStack() as at_end:
        method, options = client.recv()
        call = channel.stream_stream(method)(iter(requests.get, None), **options)
        at_end.callback(requests.put, None)
        at_end.callback(call.cancel)
        threading.Thread(target=_pass_responses, args=(call, client), daemon=True).start()
        while True:
            requests.put(client.recv())


def _serve_branches(parent: socket.socket, serve: Callable[[int], None]) -> None:
    while files := socket.recv_fds(parent, 1, 1)[1]:
        threading.Thread(target=serve, args=files, daemon=True).start()


def _pass_channel(file: int) -> None:
    with contextlib.suppress(EOFError, OSError), socket.socket(fileno=file) as end:
        with Connection(os.dup(file)) as client:
            arguments = client.recv()
        with open_channel(*arguments) as channel:
            _serve_branches(end, lambda call: _pass_call(channel, call))


def main() -> None:
    with contextlib.suppress(OSError), socket.socket(fileno=0) as control:
        control.send(b"!")
        _serve_branches(control, _pass_channel)
    os._exit(0)  # The client is gone, and calls may be in progress.
