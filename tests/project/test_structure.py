"""The layers hold, and the public functions say how they are used."""

import re
import shutil
import subprocess

import griffe
import pytest

import starfeed
from compatibility.surface import MODULES, NOT_CONSTRUCTED
from support.data import ROOT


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


def public_functions():
    package = griffe.load("starfeed", search_paths=[ROOT / "client"])
    for module in (package[suffix[1:]] if suffix else package for suffix in MODULES):
        for member in (module[name] for name in module.exports):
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


def test_the_version_is_the_same_everywhere():
    for file in ("pyproject.toml", "packaging/conda/recipe.yaml"):
        found = re.search(r'^ *version[ =:"]+([\d.]+)', (ROOT / file).read_text(), re.MULTILINE)
        assert found[1] == starfeed.__version__, file
