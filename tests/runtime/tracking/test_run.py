from lithoflow.runtime.tracking.run import open_run


def test_open_run_replaces_invalid_characters_in_parameter_keys():
    with open_run("headers", "a", {"columns": {"Load (kN)": "Kraft"}}) as run:
        assert run.client.get_run(run.id).data.params == {"columns.Load _kN_": "Kraft"}


def test_open_run_does_not_restore_runs_of_deleted_experiment():
    with open_run("deleted", "a", {}) as first_run:
        client = first_run.client
    client.delete_experiment(first_run.experiment_id)

    with open_run("deleted", "b", {}) as second_run:
        stages = [client.get_run(run.id).info.lifecycle_stage for run in (first_run, second_run)]
    assert stages == ["deleted", "active"]
