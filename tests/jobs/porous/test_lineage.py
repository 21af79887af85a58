"""Fine-tuning and evaluation on a table of synthetic measurements, each half the simulated k."""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from helpers import (
    evaluate_registered_model,
    generate_blobs,
    load_registered_predictor,
    run_cli_expecting_error,
    run_cli_json,
    run_recipe,
)
from lithoflow.errors import InputError
from lithoflow.porous import millidarcy, permeability
from lithoflow.runtime.tracking.client import create_client
from lithoflow.runtime.tracking.registry import CARD_TAG, Registry
from lithoflow_jobs.cli import train

OVERLAP_NOTE = "were in the training data"


@pytest.fixture(scope="module")
def table_path(tmp_path_factory):
    """A table with decimal commas that lists 40 images from 10 wells, and one sealed image."""
    directory = tmp_path_factory.mktemp("lab")
    lines = ["Image;Well;Axis;Voxel size (um);k (mD)"]
    for index in range(40):
        pore = generate_blobs((24 + index, 28, 30), 0.35 + index / 200, seed=index)
        np.save(directory / f"{index}.npy", pore)
        axis = index % 3
        voxel_size_um = 2 + index % 2
        k_md = millidarcy(permeability(pore, axis).k_voxel2, f"{voxel_size_um}um") / 2
        k_text = f"{k_md:.2f}".replace(".", ",")
        lines.append(f"{index}.npy;W{index % 10};{axis};{voxel_size_um};{k_text}")

    np.save(directory / "sealed.npy", np.indices((9, 9, 9))[0] % 2 == 0)
    lines.append("sealed.npy;W0;0;2;0,5")
    (directory / "k.csv").write_text("\n".join(lines))
    return directory / "k.csv"


@pytest.fixture(scope="module")
def fine_tuning_result(porous_training_result, table_path):
    """The result of fine-tuning `packs` on the table, which registers the model `lab`."""
    return run_recipe(
        "porous/default", f"data={table_path}", "group=Well", "init=packs", "name=lab"
    )


def test_fine_tuning_learns_offset_of_measurements(fine_tuning_result, table_path):
    metrics = fine_tuning_result["metrics"]
    assert (metrics["test_samples"], metrics["sealed_samples"]) == (12, 1)
    assert metrics["test_rmse"] < 0.05 < 0.2 < metrics["init_test_rmse"]
    prediction = load_registered_predictor("lab").predict_file(table_path.with_name("39.npy"), {})
    assert prediction["label"] == "measured_along_axis"


def test_fine_tuning_links_parent_and_child(porous_training_result, fine_tuning_result):
    client = create_client()
    parent_uri = porous_training_result["model"]
    child_run_id = fine_tuning_result["run_id"]
    assert client.get_model_version("lab", "1").tags["init"] == parent_uri
    parent_tags = client.get_model_version("packs", "1").tags
    assert parent_tags[f"fine_tuned.{child_run_id}"] == fine_tuning_result["model"]

    run_data = client.get_run(child_run_id).data
    assert run_data.params["init"] == parent_uri, "the version is recorded, since an alias can move"
    assert run_data.tags["init_run_id"] == porous_training_result["run_id"]


@pytest.mark.parametrize("sides", ["wall", "mirror"])
def test_evaluate_matches_predict_and_reports_overlap(fine_tuning_result, table_path, sides):
    result = evaluate_registered_model("lab", f"data={table_path}", f"sides={sides}")

    predictor = load_registered_predictor("lab")
    log10_errors = []
    for line in table_path.read_text().splitlines()[1:-1]:
        image_name, _, axis, voxel_size_um, k_md = line.replace(",", ".").split(";")
        settings = {"axis": axis, "voxel_size": f"{voxel_size_um}um"}
        prediction = predictor.predict_file(table_path.with_name(image_name), settings)
        log10_errors.append(np.log10(prediction["k_md"] / float(k_md)))
    assert result["metrics"]["rmse"] == pytest.approx(np.sqrt(np.mean(np.square(log10_errors))))
    assert any(note.startswith("28 of 40 evaluated samples") for note in result["notes"])

    client = create_client()
    run_data = client.get_run(result["run_id"]).data
    assert run_data.metrics == result["metrics"]
    assert run_data.tags["evaluated_model"] == fine_tuning_result["model"]
    assert f"evaluation.{result['run_id']}" in client.get_model_version("lab", "1").tags


@pytest.mark.slow
def test_evaluate_simulates_new_packs_with_sides_of_training(porous_training_result):
    settings = ["packs.shape=40,32,32", "packs.diameter_voxels=7,12", "samples=20", "seed=5"]
    result = run_cli_json("evaluate", "packs/1", *settings)
    assert result["metrics"]["rmse"] < 0.5 * result["metrics"]["kozeny_carman_rmse"]
    assert not any(OVERLAP_NOTE in note for note in result["notes"])
    assert "data=SCAN" in run_cli_expecting_error("evaluate", "packs")


def test_evaluate_reports_overlap_with_ancestor_training_data(fine_tuning_result):
    settings = ["packs.shape=32,32,32", "packs.diameter_voxels=6,14", "samples=20"]
    notes = evaluate_registered_model("lab", *settings)["notes"]
    assert any(OVERLAP_NOTE in note for note in notes)


def test_run_rejects_image_in_two_groups(cluster, table_path):
    shutil.copyfile(table_path.with_name("0.npy"), table_path.with_name("copy.npy"))
    duplicates_path = table_path.with_name("duplicates.csv")
    duplicates_path.write_text(table_path.read_text() + "\ncopy.npy;W5;1;2;3,5")
    with pytest.raises(InputError, match=r"copy\.npy is the same image as .*0\.npy"):
        run_recipe("porous/default", f"data={duplicates_path}", "group=well")


@pytest.mark.slow
def test_run_rejects_invalid_settings_before_labelling(cluster, table_path):
    run_recipe("porous/packs", "name=plain", "models=knn", "trials=1", "samples=20")
    for override, expected_message in [
        ("init=plain", "only networks can be fine-tuned"),
        ("init=plian", "Did you mean plain"),
        ("models=cnn3d", "images of one shape|too small"),
        ("group=axis", "3 independent groups"),
        ("cut.size=20", "cut does not apply to a table"),
        ("group=rock", "needs a column rock"),
    ]:
        with pytest.raises(InputError, match=expected_message):
            run_recipe("porous/default", f"data={table_path}", override)


def test_lineage_traces_version_to_source_files(
    porous_training_result, fine_tuning_result, table_path
):
    lineage = run_cli_json("models", "show", "lab")["lineage"]
    assert lineage["run_id"] == fine_tuning_result["run_id"]
    assert lineage["parent"] == porous_training_result["model"]
    assert (lineage["recipe"]["group"], lineage["code_version"][:2]) == ("Well", "0.")
    assert Path(lineage["dataset"]["location"], "_manifest.json").exists()

    source_paths = {table_path, *table_path.parent.glob("*.npy")}
    source_paths.discard(table_path.with_name("copy.npy"))
    expected = {str(path): hashlib.sha256(path.read_bytes()).hexdigest() for path in source_paths}
    assert {source["path"]: source["sha256"] for source in lineage["sources"]} == expected

    client = create_client()
    card = client.get_model_version("lab", "1").description
    for text in lineage["sources"][0]["sha256"], lineage["dataset"]["digest"], "#/models/packs/":
        assert text in card
    (dataset_input,) = client.get_run(fine_tuning_result["run_id"]).inputs.dataset_inputs
    assert lineage["dataset"]["digest"].startswith(dataset_input.dataset.digest)


def test_register_version_is_idempotent_for_one_run(fine_tuning_result):
    registry = Registry()
    run = registry.get_run(registry.find_version("lab"))
    version = registry.register_version(load_registered_predictor("lab"), "lab", run, {})
    assert version.uri == fine_tuning_result["model"]


@pytest.mark.slow
def test_run_from_version_repeats_metrics_unless_files_changed(
    fine_tuning_result, table_path, capfd
):
    image_path = table_path.with_name("39.npy")
    original_bytes = image_path.read_bytes()
    image_path.write_bytes(original_bytes + b"0")
    assert f"{image_path}: has changed" in run_cli_expecting_error("run", "--from", "lab")

    image_path.write_bytes(original_bytes)
    train.run_recipe("name=repeated", repeat="lab", as_json=True)
    result = json.loads(capfd.readouterr().out.splitlines()[-1])
    assert result["model"] == "models:/repeated/1"
    assert result["metrics"] == fine_tuning_result["metrics"]


def test_evaluate_skips_corrupt_image_and_escapes_its_name(
    fine_tuning_result, table_path, tmp_path
):
    directory = shutil.copytree(table_path.parent, tmp_path / "copy")
    corrupt_name = "[a](b)<i>.npy"
    (directory / corrupt_name).write_bytes((directory / "39.npy").read_bytes()[:200])
    copied_table_path = directory / table_path.name
    copied_table_path.write_text(table_path.read_text().replace("39.npy", corrupt_name))

    result = evaluate_registered_model("lab", f"data={copied_table_path}")
    assert "<i>.npy: cannot be read" in result["notes"][-1]
    run_data = create_client().get_run(result["run_id"]).data
    assert run_data.metrics["set_aside_samples"] == 1
    assert "&#91;a&#93;(b)&#60;i&#62;" in run_data.tags[CARD_TAG]
    with pytest.raises(InputError, match="cannot be read"):
        evaluate_registered_model("lab", f"data={copied_table_path}", "max_bad_share=0")
