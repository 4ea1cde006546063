import json

import pytest
import serin
from support import floats


def test_looks_up_layers():
    assert (serin.KerasLayer.builtin("MaxPool2D"), serin.KerasLayer.builtin("Unheard")) == ("MaxPooling2D", None)
    assert "Dense" in serin.KerasLayer.builtins()


def test_builds_and_serialises_a_layer():
    first = serin.KerasLayer.from_json(
        '{"class_name": "Dense", "config": {"name": "d", "units": 1, "use_bias": false}}'
    )
    layer = serin.KerasLayer.from_json(first.to_json(3))
    assert (layer.class_name, layer.name, layer.version) == ("Dense", "d", 3)
    layer.set_weights([floats([3], [4])])
    assert layer.weights()[0].tolist() == [[3], [4]]
    model = layer.build(("float32", (None, 2)))
    assert model.layers == [serin.LayerSummary("d", "Dense", [(None, 1)], 2)]
    assert serin.Interpreter(model).predict([[1, 10]])[0].tolist() == [[43]]


def test_loads_a_model_with_custom_objects():
    config = json.dumps({"class_name": "Swap", "config": {"batch_input_shape": [None, 2]}}).encode()
    with pytest.raises(serin.Error, match="Swap"):
        serin.Model.from_bytes(config)
    model = serin.Model.from_bytes(config, custom_objects={"Swap": lambda node: lambda x: x[:, ::-1]})
    assert serin.Interpreter(model).predict([[1, 10]])[0].tolist() == [[10, 1]]
