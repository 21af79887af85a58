"""A running server follows changes in the registry."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from helpers import load_registered_predictor, wait_until
from lithoflow.runtime.tracking.promotion import promote_version

CLIENT_COUNT = 4


def test_promotion_and_rollback_under_load_fail_no_request(upload_array, pack, promotion_versions):
    predictions = []
    stop_event = Event()

    def send_requests():
        while not stop_event.is_set():
            predictions.append(upload_array(pack, "/v1/models/moving/predict").json())

    def promote_and_wait(reference, expected_uri):
        promote_version(reference, force=True)
        wait_until(lambda: predictions[-1].get("model") == expected_uri, timeout_s=30)

    with ThreadPoolExecutor(CLIENT_COUNT) as pool:
        clients = [pool.submit(send_requests) for _ in range(CLIENT_COUNT)]
        try:
            wait_until(lambda: predictions, timeout_s=60)
            promote_and_wait("moving/2", "models:/moving/2")
            promote_and_wait("moving@previous", "models:/moving/1")
        finally:
            stop_event.set()
    assert [client.exception() for client in clients] == [None] * CLIENT_COUNT

    # The versions differ in their intervals, which shows which one computed a prediction.
    expected_intervals = {
        uri: load_registered_predictor(uri).predict(pack, {})["interval_voxel2"]
        for uri in ("models:/moving/1", "models:/moving/2")
    }
    assert expected_intervals["models:/moving/1"] != expected_intervals["models:/moving/2"]
    for prediction in predictions:
        expected_interval = expected_intervals[prediction["model"]]
        assert prediction["interval_voxel2"] == pytest.approx(expected_interval)
