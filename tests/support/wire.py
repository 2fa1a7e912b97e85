"""gRPC without the client, or without the daemon."""

import contextlib
import itertools
from concurrent.futures import ThreadPoolExecutor

import grpc

from starfeed._rpc.versions import METADATA
from starfeed.v1 import starfeed_pb2 as pb
from support.processes import PATIENCE


def channel_to(address, certificate=None):
    """With the path of the certificate that a daemon has made, it uses TLS."""
    options = [("grpc.enable_http_proxy", 0)]
    if certificate is None:
        return grpc.insecure_channel(address, options)
    options.append(("grpc.ssl_target_name_override", "starfeed"))
    credentials = grpc.ssl_channel_credentials(certificate.read_bytes())
    return grpc.secure_channel(address, credentials, options)


def health_of(address, service=b"", certificate=None):
    request = b"\x0a%c%b" % (len(service), service)
    with channel_to(address, certificate) as channel:
        answer = channel.unary_unary("/grpc.health.v1.Health/Check")(request, timeout=PATIENCE)
    return {b"\x08\x01": "SERVING", b"\x08\x02": "NOT_SERVING"}[answer]


def exchange(address, *requests, metadata=METADATA):
    with channel_to(address) as channel:
        call = channel.stream_stream(
            "/starfeed.v1.Starfeed/Stream",
            pb.StreamRequest.SerializeToString,
            pb.StreamResponse.FromString,
        )
        return list(call(iter(requests), PATIENCE, metadata))


@contextlib.contextmanager
def scripted_daemon(responses, states=(), **status_fields):
    """Reports the states in turn and then serves, and gives every stream the responses.

    None among them waits for a request.
    """
    states = itertools.chain(states, itertools.repeat("STATE_SERVING"))
    status_fields = {"protocol": pb.PROTOCOL_CURRENT} | status_fields

    def status(*_):
        answer = pb.GetStatusResponse(state=next(states), activity="busy", **status_fields)
        return answer.SerializeToString()

    def stream(requests, _):
        for response in responses:
            if response is None:
                next(requests)
            else:
                yield response.SerializeToString()

    handlers = {
        "GetStatus": grpc.unary_unary_rpc_method_handler(status),
        "Stream": grpc.stream_stream_rpc_method_handler(stream),
    }
    with ThreadPoolExecutor(8) as threads:
        service = grpc.method_handlers_generic_handler("starfeed.v1.Starfeed", handlers)
        server = grpc.server(threads, [service])
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        try:
            yield f"127.0.0.1:{port}"
        finally:
            server.stop(None).wait()
