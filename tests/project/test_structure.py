"""The layers hold, and what is public is documented."""

import graphlib
import re
import shutil
import subprocess

import griffe
import pytest

import starfeed
from support.data import ROOT
from support.manual import PAGES
from support.processes import starfeed_command

MODULES = ["", ".jax", ".keras", ".ray", ".stardist", ".tensorflow", ".torch"]
# Users get these from a function, so their constructors are private.
NOT_CONSTRUCTED = {"Feed", "Stream", "Cluster", "Model"}


@pytest.mark.parametrize(
    ("file", "header", "words"),
    [
        ("kernels/cpu/deep/er/a.h", "kernels/base/shape.h", None),
        ("kernels/cpu/deep/er/a.h", "kernels/targets/stardist/rays.h", "may not use"),
        ("kernels/opencl/a.cc", "kernels/opencl/stardist/star_table.h", "may not use"),
        ("kernels/base/a.h", "../plan/geometry.h", "may not use"),
        ("kernels/loose.h", "kernels/base/shape.h", "is in no layer"),
    ],
)
def test_the_check_of_layers(tmp_path, file, header, words):
    shutil.copytree(ROOT / "cmake", tmp_path / "cmake")
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text(f'#include "{header}"\n')
    command = ["cmake", f"-DLAYERS={ROOT}/build/layers.cmake", "-P", "cmake/check_layers.cmake"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == bool(words)
    assert (words or "") in " ".join(result.stderr.split())


def test_no_modules_include_each_other():
    """A module is a header with its source."""
    order = graphlib.TopologicalSorter()
    files = [each for name in ("kernels", "server") for each in (ROOT / name).rglob("*.[ch]*")]
    for file in files:
        module = str(file.relative_to(ROOT).with_suffix(""))
        used = re.findall(r'#include "((?:kernels|server)/.*)\.h"', file.read_text())
        order.add(module, *set(used) - {module})
    assert "server/pipeline/pipeline" in order.static_order()  # It raises for a cycle.


def exports():
    """Read from the source, so that it needs no framework."""
    package = griffe.load("starfeed", search_paths=[ROOT / "client"])
    for module in (package[suffix[1:]] if suffix else package for suffix in MODULES):
        yield from ((f"{module.path}.{name}", module[name]) for name in module.exports)


def public_functions():
    for _, member in exports():
        if member.is_function:
            yield member, member
            continue
        for name, inner in member.all_members.items():
            if inner.is_function and not name.startswith("_"):
                yield inner, inner
            elif name == "__init__" and inner.lineno and member.name not in NOT_CONSTRUCTED:
                yield member, inner


def test_every_public_function_documents_its_arguments_and_its_result():
    for owner, function in public_functions():
        text = owner.docstring.value if owner.docstring else ""
        names = {parameter.name for parameter in function.parameters} - {"self"}
        assert text, owner.path
        assert names <= set(re.findall(r"\w+", text)), owner.path
        assert str(function.returns) == "None" or "Returns" in text, owner.path


def code_in(*pages):
    """What the pages show as code, in blocks or within a line."""
    text = "".join((ROOT / page).read_text() for page in pages)
    return " ".join(re.findall(r"```.*?```|`[^`]+`", text, re.DOTALL))


def test_every_public_python_name_is_in_the_manual():
    shown = set(re.findall(r"\w+", code_in(*PAGES)))
    paths = []
    for path, member in exports():
        members = member.all_members if member.is_class else ()
        paths += [path, *(f"{path}.{name}" for name in members if not name.startswith("_"))]
    assert [path for path in paths if path.rpartition(".")[2] not in shown] == []


def test_every_public_cpp_name_is_in_the_manual():
    header = (ROOT / "client/cpp/include/starfeed/client.h").read_text()
    private = r"//.*|#.*|\bprivate:(?s:.*?)^\};|^class \w+;|std::[\w:]+|\w+_t\b"
    names = set(re.findall(r"\b[A-Za-z]\w+", re.sub(private, "", header, flags=re.MULTILINE)))
    keywords = "bool class const enum explicit false namespace noexcept operator public struct"
    shown = set(re.findall(r"\w+", code_in("docs/cpp.md")))
    assert names - shown - set(keywords.split()) == set()


def test_every_command_is_in_the_manual_and_every_flag_in_its_help():
    listed = starfeed_command("--help").stdout.split("Subcommands:")[1]
    commands = re.findall(r"^  (\w+)", listed, re.MULTILINE)
    assert "serve" in commands
    shown = code_in(*PAGES)
    for command in commands:
        assert f"starfeed {command}" in shown
        # Each entry's description follows on its line, or on the next.
        entries = re.findall(
            r"^  (\S.*(?:\n {4,}.*)*)", starfeed_command(command, "-h").stdout, re.M
        )
        assert entries
        assert [entry for entry in entries if not re.search(r"\S\s{2,}\S|^.{27} \w", entry)] == []


def test_the_version_is_the_same_everywhere():
    for file in ("pyproject.toml", "packaging/conda/recipe.yaml"):
        found = re.search(r'^ *version[ =:"]+([\d.]+)', (ROOT / file).read_text(), re.MULTILINE)
        assert found[1] == starfeed.__version__, file
