import pytest
import yaml

from helpers import run_cli_expecting_error, run_cli_json
from lithoflow.errors import InputError
from lithoflow_jobs.recipes import (
    list_builtin_recipes,
    load_recipe,
    parse_recipe_values,
    validate_recipe,
)


def test_overrides_set_nested_keys_and_keep_strings():
    recipe = load_recipe("porous/quick", ["name=007", "lstm.epochs=3", "packs.shape=40,32,32"])
    assert (recipe.name, recipe.lstm.epochs, recipe.packs.shape) == ("007", 3, (40, 32, 32))
    assert recipe.lstm.batch == 16


@pytest.mark.parametrize("name", list_builtin_recipes())
def test_printed_recipe_equals_builtin_recipe(name, tmp_path):
    text = run_cli_json("recipes", name)["yaml"]
    (tmp_path / "r.yaml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    data = ["data=scan.tif"] if "\ndata:" in text else []
    assert load_recipe(str(tmp_path / "r.yaml"), data) == load_recipe(name, data)


@pytest.mark.parametrize(
    ("recipe", "settings", "message"),
    [
        ("porous/quick", ["sampels=9"], "Unknown setting sampels. Did you mean samples"),
        ("porous/quick", ["epochs=9"], "Did you mean residual.epochs or lstm.epochs"),
        ("porous/quick", ["lstm.hiden=9"], "Did you mean lstm.hidden"),
        ("porous/quick", ["seed=x"], "seed=x: .*integer"),
        ("porous/quick", ["name=a/b"], "letters, digits"),
        ("porous/quick", ["seed"], "key=value"),
        ("porous/quick", ["data=a.tif"], "run porous/default"),
        ("porous/quick", ["axis=1"], "axis does not apply to .*packs"),
        ("porous/default", [], "data=SCAN"),
        ("porous/default", ["data=a.tif", "voxel_size=5"], "not a length"),
        ("porous/quick", ["models=knn,lstm_eular"], "Did you mean lstm_euler"),
        ("porous/quick", ["split.test=0.7"], "add up to 0.8"),
        ("porous/packs", ["sides=wall"], "sides=periodic"),
        ("seismic/default", [], "data=SURVEY"),
        ("seismic/quick", ["data=a.sgy"], "run seismic/default"),
        ("seismic/quick", ["epochs=9"], "Did you mean network.epochs"),
        ("seismic/quick", ["inlines=1:2:3"], "Write it as 100:250"),
        ("porous/quik", [], "Did you mean porous/quick"),
    ],
)
def test_invalid_recipe_error_suggests_fix(recipe, settings, message):
    with pytest.raises(InputError, match=message):
        load_recipe(recipe, settings)


@pytest.mark.parametrize(
    ("text", "message"),
    [("a: [", "not valid YAML"), ("seed: 1\nseed: 2", "given twice"), ("- 1", "porous or seismic")],
)
def test_invalid_recipe_file_error_names_file(tmp_path, text, message):
    (tmp_path / "r.yaml").write_text(text)
    with pytest.raises(InputError, match=f"r.yaml: .*{message}"):
        load_recipe(str(tmp_path / "r.yaml"))


@pytest.mark.parametrize("name", list_builtin_recipes())
def test_recorded_config_parses_to_same_recipe(name):
    data = ["data=/scan.tif"] if "\ndata:" in list_builtin_recipes()[name].read_text() else []
    recipe = load_recipe(name, data)
    if recipe.field == "porous":
        config = recipe.to_absolute_config(recipe.data)
    else:
        config = recipe.to_absolute_config()
    assert (
        validate_recipe(parse_recipe_values(yaml.safe_dump(config), [])).model_dump()
        == recipe.model_dump()
    )


def test_cli_rejects_missing_scan():
    assert "none.tif: no such file" in run_cli_expecting_error(
        "run", "porous/default", "data=none.tif"
    )
