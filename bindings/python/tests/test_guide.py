"""Runs the Python in the manual, so that what readers copy works."""

import re
import shutil

import pytest
from support import MODELS, ROOT


@pytest.mark.parametrize("page", ["python.md", "from-litert.md"])
def test_the_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(MODELS, tmp_path, dirs_exist_ok=True)
    shutil.copytree(ROOT / "examples/digits", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    examples = re.findall(
        r"^```python\n(.*?)^```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE
    )
    assert examples
    exec("".join(examples), {})  # noqa: S102
