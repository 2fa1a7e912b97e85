"""Keys are found as AWS's tools find them, and no secret goes anywhere but to its own host."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import tifffile

import starfeed
from benchmarks.harness import stores
from support.data import blobs, write_pairs
from support.network import Network
from support.outlines import noise
from support.processes import program, running, serving, starfeed_command
from support.stores import at, write_zarr

KEY, SECRET = stores.KEYS.values()
DATA = {"images": "s3://cells/images", "masks": "s3://cells/masks"}
QUERY = "?sv=1&sig=HUSH%2Fhush"


@pytest.fixture(autouse=True)
def _files(bucket):
    write_pairs(bucket, [blobs((48, 48), 0)])
    write_zarr(bucket / "a.zarr/0", noise(48, 48), (32, 32))


@pytest.fixture
def without_keys(s3, monkeypatch, tmp_path):
    """Gives the folder ~/.aws."""
    for name in (*stores.KEYS, "AWS_ENDPOINT_URL"):
        monkeypatch.delenv(name)
    (folder := tmp_path / "home/.aws").mkdir(parents=True)
    (folder / "config").write_text(f"[default]\nendpoint_url = {s3.url}\n")
    return folder


@pytest.mark.parametrize(
    "save", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")]
)
def test_a_profile(start, s3, without_keys, monkeypatch, save):
    token = "long/+=" * 200
    keys = f"[lab]\n# Mine\naws_access_key_id={KEY}\n AWS_SECRET_ACCESS_KEY = {SECRET} \n"
    keys += f"aws_session_token = {token}\n[default]\naws_access_key_id = other\n"
    (without_keys / "credentials").write_bytes(save(keys))
    settings = f"[profile lab]\nregion = eu-west-2\nendpoint_url = {s3.url}/"
    (without_keys / "config").write_bytes(save(settings))
    monkeypatch.setenv("AWS_PROFILE", "lab")
    start(DATA, [32, 32])
    assert all("/eu-west-2/s3/" in each.headers["Authorization"] for each in s3.seen)
    assert {each.headers["x-amz-security-token"] for each in s3.seen} == {token}
    monkeypatch.setenv("AWS_PROFILE", "lap")
    with pytest.raises(starfeed.DataError, match="no profile lap: correct AWS_PROFILE"):
        start(DATA, [32, 32])


def test_a_profile_without_plain_keys_is_not_taken_for_anonymous(start, s3, without_keys):
    with (without_keys / "config").open("a") as config:
        config.write("sso_session = institute\n")
    with pytest.raises(starfeed.DataError, match="export-credentials"):
        start(DATA, [32, 32])
    assert not s3.seen


def test_a_public_bucket(start, behind_proxy, bucket, monkeypatch):
    public = behind_proxy(lambda: stores.Server("s3", bucket.parent))
    start(DATA, [32, 32], s3={"endpoint": public.url})
    for name in stores.KEYS:
        monkeypatch.setenv(name, "of another store")
    start(DATA, [32, 32], s3={"endpoint": public.url, "anonymous": True})
    assert {each.headers.get("Authorization") for each in public.seen} == {None}


def test_the_server_may_name_the_region(start, s3):
    moved = stores.Reply(
        301, b"<Code>PermanentRedirect</Code>", {"x-amz-bucket-region": "ap-east-1"}
    )
    s3.fault = lambda asked, _: None if "/ap-east-1/" in asked.headers["Authorization"] else moved
    start(DATA, [32, 32])
    assert sum("/us-east-1/" in each.headers["Authorization"] for each in s3.seen) == 1


def test_a_wrong_key_is_not_shown(start, s3, monkeypatch, capfd):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "HUSH")
    with pytest.raises(starfeed.DataError, match=r"HTTP 403.*check the AWS keys") as caught:
        start(DATA, [32, 32])
    assert not any(word in f"{caught.value} {capfd.readouterr()}" for word in (KEY, "HUSH"))


def signed(web, path):
    return f"{web.place.replace('//', '//me:HUSH@')}/{path}{QUERY}"


@pytest.mark.parametrize("by_manifest", [False, True])
def test_signed_addresses_go_to_the_server_alone(start, web, tmp_path, capfd, by_manifest):
    web.fault = lambda asked, _: None if asked.path.endswith(QUERY) else stores.Reply(403)
    data = {"images": signed(web, "a.zarr/0"), "masks": signed(web, "masks/0.tif")}
    if by_manifest:
        (tmp_path / "files.csv").write_text("image,mask\n" + ",".join(data.values()))
        data = {"manifest": tmp_path / "files.csv"}
    feed = start(data, [32, 32], share_data=True)
    assert all(each.headers["Authorization"].startswith("Basic") for each in web.seen)
    starfeed.save_run(tmp_path / "run", feed)
    config = json.dumps({"data": data, "patch_size": [32, 32]}, default=str)
    (tmp_path / "config.yaml").write_text(config)
    page = tmp_path / "check.html"
    texts = [feed.setup(), feed.batch(0).sources, feed.preparation, capfd.readouterr()]
    texts += [Path(f"/proc/{feed.pid}/cmdline").read_text()]
    for words in (["check", "--json"], ["check", "--html", page], ["cache"]):
        result = starfeed_command(*words, tmp_path / "config.yaml", "--log-level=debug", check=True)
        texts += [result.stdout, result.stderr]
    files = [page, *(tmp_path / "run").iterdir(), *(tmp_path / "cache").glob("*/*/*")]
    texts += [(file, file.read_bytes()) for file in files]
    assert f"{web.place}/a.zarr/0" in str(texts[0])
    assert [text for text in texts if "hush" in str(text).lower()] == []


@pytest.mark.parametrize(
    "assignment",
    [
        "data.images={}",
        "data.images=[{!r}]",
        "data.imagse={}",
        "data.images:{}",
        "data.images=[{}",
        "data.axes={}",
        "batch_size={}",
        "s3.endpoint={}",
        "cache_dir={}",
    ],
)
def test_errors_hide_the_secrets(web, assignment):
    keys = ["data.images=a", "data.masks=b", "patch_size=[8, 8]"]
    keys.append(assignment.format(signed(web, "absent.tif")))
    result = starfeed_command("check", *(f"--set={each}" for each in keys))
    assert result.returncode == 2
    assert "hush" not in (result.stdout + result.stderr).lower()


@pytest.mark.parametrize("scheme", ["htps://", "https:/", "gs://"])
def test_an_unknown_kind_of_address(start, scheme):
    with pytest.raises(starfeed.DataError, match=f"start with {scheme} are not read") as caught:
        start({"images": f"{scheme}me:HUSH@127.0.0.1/a.tif{QUERY}", "masks": "b"}, [32, 32])
    assert "hush" not in str(caught.value).lower()


@pytest.mark.parametrize("password", ["HUSH/HUSH", "HUSH?HUSH", "HUSH#HUSH", "/HUSH", "12HUSH/"])
@pytest.mark.parametrize("key", ["data.images", "batch_size"])
def test_a_password_that_is_not_encoded(web, key, password):
    address = web.place.replace("//", f"//localhost:{password}@")
    keys = ["data.images=a", "data.masks=b", "patch_size=[8, 8]", f"{key}={address}/a.tif"]
    result = starfeed_command("check", *(f"--set={each}" for each in keys))
    assert ("%2F" if key == "data.images" else key) in (text := result.stdout + result.stderr)
    assert "hush" not in text.lower()


@pytest.mark.parametrize("row", ["./images/0.tif", "{}/images/0.tif", "moved/0.tif"])
def test_a_manifests_password_holds_for_its_rows(start, web, bucket, row):
    (bucket / "files.csv").write_text(f"image,mask\n{row.format(web.place)},masks/0.tif")
    moved = stores.Reply(302, b"", {"Location": f"{web.place}/images/0.tif"})

    def fault(asked, _):
        if "Authorization" not in asked.headers:
            return stores.Reply(401)
        return moved if "moved/0.tif" in asked.path else None

    web.fault = fault
    assert start({"manifest": signed(web, "files.csv")}, [32, 32]).image_counts["train"] == 1


def test_predict_reads_signed_addresses_and_records_no_secret(web, bucket, tmp_path):
    def fault(asked, _):
        is_signed = asked.path.endswith(QUERY) and "Authorization" in asked.headers
        return None if is_signed else stores.Reply(403)

    web.fault = fault
    (bucket / "broken.tif").write_text("no image")
    addresses = [signed(web, each) for each in ("images/0.tif", "a.zarr/0", "broken.tif")]
    result = starfeed_command("predict", *addresses, "-o", tmp_path / "out", timeout=120)
    assert "in 2 images" in result.stdout
    assert f"{web.place}/broken.tif" in result.stderr
    texts = [result.stdout, result.stderr]
    texts += [(each, each.read_bytes()) for each in tmp_path.glob("out/**/*") if each.is_file()]
    assert [text for text in texts if "hush" in str(text).lower()] == []


def test_a_model_hides_the_secrets_of_a_stack(web, bucket):
    tifffile.imwrite(bucket / "t.tif", [noise(48, 48)] * 2, ome=True, metadata={"axes": "TYX"})
    with pytest.raises(starfeed.DataError, match=f"^{web.place}/t.tif holds several images"):
        starfeed.load_model("base").predict(signed(web, "t.tif"))


@pytest.mark.parametrize("command", ["init", "train", "evaluate"])
@pytest.mark.parametrize("path", ["images/0.tif", "a.zarr"])
@pytest.mark.parametrize("query", ["", QUERY])
def test_a_command_that_needs_a_folder_hides_the_secrets(web, tmp_path, command, path, query):
    output = [] if command == "evaluate" else ["-o", tmp_path / "out"]
    result = starfeed_command(command, signed(web, path).removesuffix(QUERY) + query, *output)
    assert result.returncode == 2
    assert "hush" not in (result.stdout + result.stderr).lower()


def test_yolo_labels_at_a_signed_address(start, web, bucket):
    (bucket / "0.txt").write_text("0 0.1 0.1 0.4 0.1 0.4 0.4 0.1 0.4\n")
    web.fault = lambda asked, _: None if asked.path.endswith(QUERY) else stores.Reply(403)
    data = {"images": signed(web, "images/0.tif"), "masks": signed(web, "0.txt")}
    assert start(data, [32, 32]).batch(0).prob.max() > 0


def test_two_queries_cannot_name_two_files(start, web):
    with pytest.raises(starfeed.DataError, match="two different queries"):
        start(at(web.place, {"images": "get.tif?id=1", "masks": "get.tif?id=2"}), [32, 32])


@pytest.mark.parametrize("first", ["s3", "web"])
def test_no_secret_follows_a_redirect(start, request, behind_proxy, bucket, monkeypatch, first):
    first = request.getfixturevalue(first)
    other = behind_proxy(lambda: stores.Server("http", bucket.parent))
    first.fault = lambda asked, _: (
        stores.Reply(307, b"", {"Location": other.url + asked.path})
        if ".tif" in asked.path and "list-type" not in asked.path
        else None
    )
    # The two servers would differ in their ETags, so nothing is listed.
    monkeypatch.setenv("AWS_SESSION_TOKEN", "HUSH")
    name = (
        (lambda path: f"s3://cells/{path}") if first.place[0] == "s" else lambda p: signed(first, p)
    )
    start({"images": name("images/0.tif"), "masks": name("masks/0.tif")}, [32, 32])
    assert len(other.seen) >= 2
    assert [each for each in other.seen if "Authorization" in each.headers] == []
    assert "hush" not in str(other.seen).lower()


REDIRECTING_SERVER = """
import http.server
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        print(self.headers["Host"], flush=True)
        self.send_response(302)
        self.send_header("Location", "http://169.254.7.7:8000/a.tif")
        self.end_headers()
server = http.server.HTTPServer(("", 8000), Handler)
print("ready", flush=True)
server.serve_forever()
"""


def test_no_redirect_leads_to_a_link_local_address():
    with Network() as network:
        host = network.host()
        host.run("ip address add 169.254.7.7/32 dev lo")
        with running([*host.within, sys.executable, "-c", REDIRECTING_SERVER]) as server:
            assert server.stdout.readline() == "ready\n"
            command = [*host.within, program(), "list-images", "http://127.0.0.1:8000/a.tif"]
            assert "link-local" in subprocess.run(command, capture_output=True, text=True).stderr
            server.kill()
            assert server.stdout.read() == "127.0.0.1:8000\n"


@pytest.mark.parametrize("image", ["/etc/passwd", "http://127.0.0.1:1/a.tif", "s3://others/a.tif"])
def test_a_remote_manifest_names_only_its_own_host(start, web, bucket, image):
    (bucket / "files.csv").write_text(f"image,mask\n{image},masks/0.tif")
    with pytest.raises(starfeed.DataError, match="save the manifest on this machine"):
        start({"manifest": f"{web.place}/files.csv"}, [32, 32])


def test_a_client_cannot_name_an_address(config, web):
    with serving(config) as daemon, starfeed.connect(daemon.address) as feed:
        for keys in ({"data": {"images": web.place}}, {"s3": {"endpoint": web.url}}):
            with pytest.raises(starfeed.ConfigError, match="not part of the recipe"):
                feed.stream(**keys)
        with pytest.raises(starfeed.ConfigError, match="psf"):
            feed.stream(augment=[{"psf": {"names": [f"{web.place}/images/0.tif"]}}])
    assert not web.seen
