import json
import re

from support.data import ROOT

PAGES = ["README.md", *sorted(f"docs/{page.name}" for page in ROOT.glob("docs/*.md"))]


def code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


# test_manual.py finds the calls of these two, so give them their arguments as literal text.
def script_of(page, language, before_each=""):
    """All of the page's blocks in that language, for a test that runs them."""
    return "".join(f"{before_each}\n{code}" for code in code_blocks(page, language))


def block(page, words):
    """The one Python or shell block with these words, for a test that runs it."""
    (found,) = (code for code in code_blocks(page, "(?:python|sh)") if words in code)
    return found


def step_names():
    schema = json.loads((ROOT / "config/starfeed.schema.json").read_text())
    return schema["properties"]["augment"]["items"]["anyOf"][0]["enum"]
