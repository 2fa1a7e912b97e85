"""What the tests of several daemons share."""

import json
import urllib.request

import trustme
from prometheus_client.parser import text_string_to_metric_families

from support.data import batch_bytes
from support.processes import PATIENCE, eventually

TOKEN = "a-token-for-the-tests-0123456789"


class Authority:
    def __init__(self, folder):
        self._folder = folder
        self._issuer = trustme.CA()
        folder.mkdir(exist_ok=True)
        self.ca = str(folder / "ca.pem")
        self._issuer.cert_pem.write_to_path(self.ca)

    def identity(self, name, **options):
        """As the daemon's `tls` and the client's take it."""
        issued = self._issuer.issue_cert(name, **options)
        files = {key: str(self._folder / f"{name}.{key}") for key in ("certificate", "key")}
        issued.cert_chain_pems[0].write_to_path(files["certificate"])
        issued.private_key_pem.write_to_path(files["key"])
        return files | {"ca": self.ca}


class Reader:
    """Takes a stream's batches, and holds each against one healthy daemon's."""

    def __init__(self, stream, healthy, **recipe):
        self.stream = stream
        self._expected = healthy.stream(**recipe)

    def take(self, count=1):
        for _ in range(count):
            assert batch_bytes(next(self.stream)) == batch_bytes(next(self._expected))

    def until(self, condition):
        eventually(lambda: self.take(5) or condition())

    def until_served_by(self, *addresses):
        before = self.stream.daemons
        self.until(lambda: all(self.stream.daemons.get(a, 0) > before.get(a, 0) for a in addresses))


def metrics_url(daemon):
    """Of a daemon with --log-format=json."""
    messages = (json.loads(line)["message"] for line in daemon.stderr)
    return next(text.split()[-1] for text in messages if text.startswith("metrics at "))


def scrape(url, **headers):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(urllib.request.Request(url, headers=headers), timeout=PATIENCE) as page:
        families = text_string_to_metric_families(page.read().decode())
    return {
        ":".join([sample.name.removeprefix("starfeed_"), *sample.labels.values()]): sample.value
        for family in families
        for sample in family.samples
    }
