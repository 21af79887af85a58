"""One server for all tests of this package, and the requests that several modules send."""

import io

import numpy as np
import pytest
import requests
from ray import serve

from helpers import find_free_port
from lithoflow.porous import sphere_pack
from lithoflow_serving.app import start_server
from lithoflow_serving.messages import InferenceRequest


def encode_npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


@pytest.fixture(scope="package")
def server_url(porous_training_result):
    """The URL of a running server, on which the model ``packs`` is registered."""
    with start_server(find_free_port()) as url:
        yield url
        serve.shutdown()


@pytest.fixture(scope="package")
def pack():
    """A small pore space."""
    return sphere_pack((32, 32, 32), 5)


@pytest.fixture
def upload_array(server_url):
    """A function that posts an array as an npy file, with settings as form fields."""

    def upload(array, path="/v1/models/packs/predict", file_name="scan.npy", **settings):
        files = {"file": (file_name, encode_npy(array))}
        return requests.post(server_url + path, files=files, data=settings)

    return upload


@pytest.fixture
def build_form_request():
    """A function that encodes an array and settings as the gateway would forward them."""

    def build(array, **settings):
        files = {"file": ("scan.npy", encode_npy(array))}
        request = requests.Request("POST", "http://127.0.0.1", files=files, data=settings).prepare()
        return InferenceRequest(request.headers["Content-Type"], request.body, {})

    return build
