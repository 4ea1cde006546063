import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from serin.compare import inputs
from serin.compare.agreement import judge_output
from serin.compare.runtimes import CompareError
from support import floats, load, path


def compare(*arguments):
    command = [sys.executable, "-m", "serin", "compare", "--rounds", "1", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_the_command_prints_a_row_and_draws_a_bar(tmp_path):
    done = compare(path("digits"), "--chart", tmp_path / "speed.svg")
    assert done.returncode == 0, done.stderr
    name, outputs, *figures = (cell.strip() for cell in done.stdout.splitlines()[2].strip("|").split("|"))
    assert (name, outputs, len(figures)) == ("`digits`", "agree", 5)
    assert float(figures[0]) > 0
    assert "digits" in ElementTree.parse(tmp_path / "speed.svg").getroot().itertext()


def test_a_model_that_does_not_run_fails_the_command():
    done = compare(path("missing"), path("absent"))
    assert done.returncode == 1
    assert "Unheard" in done.stderr and "absent.tflite" in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("model", "ours", "theirs", "spread", "agrees"),
    [
        ("fixed", floats(1.00001, np.nan, np.inf), floats(1, np.nan, np.inf), 0, True),
        ("fixed", floats(1.01), floats(1), 0, False),
        ("fixed", floats(1.01), floats(1), 0.01, True),
        ("fixed", floats(np.nan), floats(1), 9, False),
        ("fixed", floats([1]), floats(1), 9, False),
        ("quantized", np.int8([127]), np.int8([126]), 0, True),
        ("quantized", np.int8([127]), np.int8([-128]), 3, False),
        ("fixed", np.int64([2**60]), np.int64([2**60 + 1]), 0, False),
        ("fixed", np.array(True), np.array(False), 0, False),
        ("strings", np.array([b"a"], object), np.array([b"b"], object), 9, False),
    ],
)
def test_outputs_agree_within_rounding_or_literts_own_spread(model, ours, theirs, spread, agrees):
    assert judge_output(load(model).outputs[0], ours, theirs, lambda: spread).agrees == agrees


def test_inputs_are_found_by_name_or_position(tmp_path):
    file = tmp_path / "inputs.npz"
    for key in "x", "a", "0", "arr_0":
        np.savez(file, **{key: floats([1, 2])})
        assert inputs.from_file(path("arithmetic"), file)[0].tolist() == [[1, 2]]
    np.savez(file, x=floats(1), a=floats(2))
    with pytest.raises(CompareError, match="one array for input 0"):
        inputs.from_file(path("arithmetic"), file)
    with pytest.raises(CompareError, match="npz"):
        inputs.from_file(path("arithmetic"), path("fixed"))
