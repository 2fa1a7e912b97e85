"""gRPC calls without the client."""

import grpc

from starfeed.v1 import starfeed_pb2 as pb
from support.processes import PATIENCE


def channel_to(address):
    return grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)])


def health_of(address):
    with channel_to(address) as channel:
        answer = channel.unary_unary("/grpc.health.v1.Health/Check")(b"", timeout=PATIENCE)
    return {b"\x08\x01": "SERVING", b"\x08\x02": "NOT_SERVING"}[answer]


def exchange(address, *requests):
    with channel_to(address) as channel:
        call = channel.stream_stream(
            "/starfeed.v1.Starfeed/Stream",
            pb.StreamRequest.SerializeToString,
            pb.StreamResponse.FromString,
        )
        return list(call(iter(requests), timeout=PATIENCE))
