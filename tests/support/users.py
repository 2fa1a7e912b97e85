"""A second user of this host, with a real user id."""

import contextlib
import json
import os
import subprocess

import pytest

from support.processes import IS_LINUX, PATIENCE, client, program

OTHER_USER = 65534
needs_root = pytest.mark.skipif(
    not IS_LINUX or os.geteuid() != 0, reason="only root can act as another user"
)

# It keeps the right to read any file, as the checkout may be closed to it. That right opens no
# socket, and says nothing about who it is.
AS_OTHER_USER = [
    "setpriv",
    f"--reuid={OTHER_USER}",
    f"--regid={OTHER_USER}",
    "--clear-groups",
    "--inh-caps=+dac_read_search",
    "--ambient-caps=+dac_read_search",
]

_SERVER = """
    import concurrent.futures, grpc, json, trustme
    from starfeed.v1 import starfeed_pb2 as pb

    class Recorder(grpc.GenericRpcHandler):
        def service(self, call):
            token = dict(call.invocation_metadata).get("authorization")
            print(json.dumps([call.method.split("/")[-1], token]))
            status = pb.GetStatusResponse(state="STATE_SERVING", instance="other", data={})
            status.protocol = pb.PROTOCOL_CURRENT
            return grpc.unary_unary_rpc_method_handler(lambda *_: status.SerializeToString())

    server = grpc.server(concurrent.futures.ThreadPoolExecutor(2), [Recorder()])
    if sys.argv[2] == "True":
        issued = trustme.CA().issue_cert("starfeed")
        pair = issued.private_key_pem.bytes(), issued.cert_chain_pems[0].bytes()
        port = server.add_secure_port(sys.argv[1], grpc.ssl_server_credentials([pair]))
    else:
        port = server.add_insecure_port(sys.argv[1])
    server.start()
    print(port)
    sys.stdin.read()
"""


def other_users_status(*arguments, **options):
    command = [*AS_OTHER_USER, program(), "status", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, **options)


@contextlib.contextmanager
def other_users_server(address="127.0.0.1:0", uses_tls=False):
    """A mock daemon. `calls()` ends it, and gives the method and the token of each call."""
    with client(_SERVER, address, uses_tls, within=AS_OTHER_USER) as server:
        port = server.stdout.readline().strip()
        assert port, server.stderr.read()
        server.address = address if address.startswith("unix:") else f"127.0.0.1:{port}"
        server.calls = lambda: list(map(json.loads, server.communicate()[0].splitlines()))
        yield server
