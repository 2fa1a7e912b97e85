"""Opens a page in headless Chromium."""

import html.parser
import shutil
import subprocess
import tempfile

import pytest

# For its slash, that is a folder and a file.
SCRIPT_PATH = "<script>alert(1)</script>.tif"


class Page(html.parser.HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.elements, self.texts = [], []
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.append(text)

    def all(self, wanted):
        return [attributes for tag, attributes in self.elements if tag == wanted]


def opened(file):
    """The document as the browser has built it."""
    if not shutil.which("chromium"):
        pytest.skip("Chromium is absent: ./run test-full installs it")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        command = ["chromium", "--headless", "--no-sandbox", "--disable-gpu", "--dump-dom"]
        command += [f"--user-data-dir={profile}", "--host-resolver-rules=MAP * ~NOTFOUND"]
        command += ["--disable-background-networking", "--no-proxy-server", file.as_uri()]
        result = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)
    return Page(result.stdout)


def parsed(file):
    return Page(file.read_text())


READERS = [parsed, pytest.param(opened, marks=pytest.mark.slow)]


def with_script_name(data):
    """Renames write_pairs' 0.tif, and returns a `data` section under which it has that name."""
    for folder in data.values():
        for file in list(folder.iterdir()):
            moved = folder / (SCRIPT_PATH if file.name == "0.tif" else f"plain/{file.name}")
            moved.parent.mkdir(exist_ok=True)
            file.rename(moved)
    return {key: f"{folder}/*/*.tif" for key, folder in data.items()}


def assert_is_inert(page):
    assert not page.all("script")
    assert all(image["src"].startswith("data:image/jpeg;base64,") for image in page.all("img"))
    assert not [name for _, own in page.elements for name in own if name.startswith(("on", "href"))]
