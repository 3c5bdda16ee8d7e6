import json
from pathlib import Path

import numpy as np
import pytest
from robustness.fuzzing import mutated_json, rounds, works_or_explains

import sprat
from sprat import nn

SCHEMAS = json.loads((Path(__file__).parents[1] / "fixtures/schemas-1.json").read_text())
FILES = {
    "table": "mass,coat,age\n4.5,long,2\n5.5,short,\n",
    "recordings": "time (s),x,y,z\n" + "".join(f"{k / 100},{k % 3}.5,1.5,{k % 5}\n" for k in range(12)),
}


@pytest.fixture(params=FILES)
def trained(request, tmp_path):
    schema, path = SCHEMAS[request.param], tmp_path / "new.csv"
    path.write_text(FILES[request.param])
    model = nn.MLP([5, 2]) if request.param == "table" else nn.Sequential(nn.Flatten(), nn.Dense(12, 2))
    model.metadata["data"] = schema
    assert len(sprat.predict(model, path)) == {"table": 2, "recordings": 5}[request.param]
    return model, schema, path


def test_a_missing_field_is_named(trained):
    model, schema, path = trained
    for field in schema.keys() - {"triads"}:
        model.metadata["data"] = {name: value for name, value in schema.items() if name != field}
        with pytest.raises(ValueError, match=f"missing required field `{field}`"):
            sprat.predict(model, path)


def test_a_newer_format_is_not_called_damaged(trained):
    model, _, path = trained
    model.metadata["data"] = {"version": 3}
    with pytest.raises(ValueError, match="needs a newer Sprat"):
        sprat.predict(model, path)


def test_any_change_works_or_is_explained(trained):
    model, schema, path = trained
    for rng in rounds(150):
        model.metadata = mutated_json(rng, {"data": schema})
        with works_or_explains() as right:
            found = sprat.predict(model, path)
            right(0 < len(found) < len(FILES[schema["kind"]].splitlines()) and len(np.unique(found)) <= 2)
