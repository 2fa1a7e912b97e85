"""gRPC can hang or crash in a child that was forked after its use, even on a new channel."""

import os

_grpc_pid: int | None = None


def claim_grpc() -> bool:
    """Call before any use of gRPC. False in a child that has inherited its state."""
    global _grpc_pid
    if _grpc_pid is None:
        _grpc_pid = os.getpid()
    return _grpc_pid == os.getpid()
