"""The request bodies of the OpenAPI document."""

import requests


def test_openapi_describes_settings_of_all_fields(server_url):
    paths = requests.get(f"{server_url}/openapi.json").json()["paths"]
    content = paths["/v1/models/{name}/predict"]["post"]["requestBody"]["content"]
    form_properties = content["multipart/form-data"]["schema"]["properties"]
    assert {"file", "pore", "picks"} < set(form_properties)

    file_keys = {key for key, schema in form_properties.items() if "format" in schema}
    assert file_keys == {"file", "labels", "top", "base", "picks"}
