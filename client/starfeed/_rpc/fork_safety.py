"""gRPC can hang or crash in a child that was forked after its use, even on a new channel."""

import os

import grpc

_FORK_HANDLERS = "GRPC_ENABLE_FORK_SUPPORT"
_grpc_pid: int | None = None


def _start_without_fork_handlers() -> None:
    """They would restart gRPC's threads, or log a line, for each worker of a DataLoader."""
    if _FORK_HANDLERS in os.environ:
        return
    os.environ[_FORK_HANDLERS] = "0"
    try:
        grpc.insecure_channel("unix:unused").close()  # gRPC reads its settings once.
    finally:
        del os.environ[_FORK_HANDLERS]


def claim_grpc() -> bool:
    """Call before any use of gRPC. False in a child that has inherited its state."""
    global _grpc_pid
    if _grpc_pid is None:
        _grpc_pid = os.getpid()
        _start_without_fork_handlers()
    return _grpc_pid == os.getpid()
