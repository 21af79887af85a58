"""The Prometheus metrics."""

import requests


def test_metrics_and_header_identify_model(server_url, upload_array, pack):
    assert upload_array(pack).headers["X-Model"] == "models:/packs/1"
    labels = 'model="models:/packs/1",route="/v1/models/{name}/predict",status="200"'
    assert f"lithoflow_requests_total{{{labels}}}" in requests.get(f"{server_url}/metrics").text


def test_metrics_count_request_without_route(server_url):
    assert requests.get(f"{server_url}/missing").status_code == 404
    labels = 'model="",route="",status="404"'
    assert f"lithoflow_requests_total{{{labels}}}" in requests.get(f"{server_url}/metrics").text
