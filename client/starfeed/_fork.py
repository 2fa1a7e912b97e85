"""gRPC can hang or crash in a child that was forked after its use, even on a new channel."""

import os

from starfeed._errors import Error

_grpc_pid: int | None = None


def claim_grpc() -> None:
    """Call before any use of gRPC. Raises in a child that has inherited its state."""
    global _grpc_pid
    if _grpc_pid is None:
        _grpc_pid = os.getpid()
    elif _grpc_pid != os.getpid():
        raise Error(
            "Starfeed cannot be used in a process that was forked after its parent used it. "
            "Stream in the main process, since the daemon already works in parallel "
            '(num_workers=0 for a DataLoader), or start workers with the "spawn" method and '
            "call starfeed.connect(feed.address) in each."
        )
