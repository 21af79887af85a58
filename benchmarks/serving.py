"""Benchmark `lithoflow serve`.

It measures the throughput against `mlflow models serve`, the latency of each field, and the errors
and memory use in a soak test.
"""

import argparse
import asyncio
import io
import json
import os
import sys
import time
from collections import Counter, defaultdict
from itertools import cycle
from pathlib import Path

import aiohttp
import numpy as np
import requests

import lithoflow
from lithoflow.porous import sphere_pack
from lithoflow.runtime.environment import override_environment
from lithoflow.runtime.tracking import tracking_uri
from served import FIELD_NAMES, load_or_train_model, start_server_process
from timing import isolate_home, list_process_tree, measure_command

CLIENT_COUNT = 32
MEASUREMENT_S = 15
PACKS = [sphere_pack((96, 64, 64), seed) for seed in range(100, 108)]

# The soak test has equal intervals. A fault or a registry change follows some of them.
SOAK_CLIENT_COUNT = 8
SOAK_INTERVAL_COUNT = 10
KILL_REPLICA_INTERVAL = 3
MODEL_COMMAND_BY_INTERVAL = {5: ("promote", "porous/2", "--force"), 6: ("rollback", "porous")}
FLOAT_TOLERANCE = 1e-6


def encode_request(url, **body_options):
    """Encode a POST request once, so that the clients use little CPU while they repeat it."""
    request = requests.Request("POST", url, **body_options).prepare()
    return {"url": url, "data": request.body, "headers": dict(request.headers)}


def encode_file_request(url, file_name, content):
    return encode_request(url, files={"file": (file_name, content)})


def encode_json_request(url, body):
    text = json.dumps(body, separators=(",", ":"))
    return encode_request(url, data=text.encode(), headers={"Content-Type": "application/json"})


def encode_npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def to_integer_lists(pack):
    """Convert a pore space to nested lists of 0 and 1, its most compact form in JSON."""
    return pack.astype(int).tolist()


def fetch_sample_requests(server_url):
    """Return a request for each field, with the generated input of its model."""
    sample_requests = {}
    for field_name in FIELD_NAMES:
        model_url = f"{server_url}/v1/models/{field_name}"
        sample = requests.get(f"{model_url}/example")
        file_name = sample.headers["Content-Disposition"].split('"')[1]
        request = encode_file_request(f"{model_url}/predict", file_name, sample.content)
        sample_requests[field_name] = request
    return sample_requests


async def generate_load(encoded_requests, client_count, duration_s, on_response):
    """Send the requests in rotation. Each client waits for a response before its next request.

    ``on_response`` receives ``(request_index, latency_s, status, body)``.
    """
    request_cycle = cycle(enumerate(encoded_requests))
    deadline = time.monotonic() + duration_s

    async def run_client(session):
        while (start_time := time.monotonic()) < deadline:
            request_index, request = next(request_cycle)
            async with session.post(**request) as response:
                body = await response.read()
            on_response(request_index, time.monotonic() - start_time, response.status, body)

    async with aiohttp.ClientSession() as session:
        await asyncio.gather(*(run_client(session) for _ in range(client_count)))


def measure_load(encoded_requests, client_count, duration_s):
    """Return the throughput and latencies, and the last parsed response to each request."""
    latencies_ms = []
    body_by_index = {}

    def record_response(request_index, latency_s, status, body):
        assert status == 200, body
        latencies_ms.append(1000 * latency_s)
        body_by_index[request_index] = body

    start_time = time.monotonic()
    asyncio.run(generate_load(encoded_requests, client_count, duration_s, record_response))
    elapsed_s = time.monotonic() - start_time

    median_ms, p99_ms = np.percentile(latencies_ms, [50, 99])
    statistics = {
        "per_s": len(latencies_ms) / elapsed_s,
        "requests": len(latencies_ms),
        "median_ms": median_ms,
        "p99_ms": p99_ms,
    }
    return statistics, [json.loads(body_by_index[index]) for index in sorted(body_by_index)]


def measure_warm_load(encoded_requests, client_count=CLIENT_COUNT, warmup_s=MEASUREMENT_S):
    """Call ``measure_load`` after a warm-up, first with one client and then with all."""
    measure_load(encoded_requests, client_count=1, duration_s=1)
    measure_load(encoded_requests, client_count, warmup_s)
    return measure_load(encoded_requests, client_count, MEASUREMENT_S)


def measure_mlflow_server():
    """Return the statistics of `mlflow models serve`, and its permeability for each pack.

    MLflow gets one single-threaded worker for each core, and its most compact input format.
    """
    variables = {
        "NUMBA_NUM_THREADS": "1",
        "OMP_NUM_THREADS": "1",
        "MLFLOW_TRACKING_URI": tracking_uri(),
    }
    command = ["mlflow", "models", "serve", "-m", "models:/porous/1"]
    options = ["--env-manager=local", f"--workers={os.cpu_count()}", "--timeout=120"]
    with (
        override_environment(variables),
        start_server_process(*command, *options, health_path="/ping") as (url, _),
    ):
        encoded_requests = [
            encode_json_request(f"{url}/invocations", {"inputs": [to_integer_lists(pack)]})
            for pack in PACKS
        ]
        statistics, responses = measure_warm_load(encoded_requests)
    return statistics, [response["predictions"][0]["k_voxel2"] for response in responses]


def is_close(actual, expected):
    """Compare two JSON values, with an absolute tolerance for floats."""
    if actual == expected:
        return True
    if isinstance(expected, dict):
        if actual.keys() != expected.keys():
            return False
        return all(is_close(actual[key], expected[key]) for key in expected)
    if isinstance(expected, list):
        return len(actual) == len(expected) and all(map(is_close, actual, expected, strict=True))
    return isinstance(actual, float) and abs(actual - expected) < FLOAT_TOLERANCE


def fetch_expected_bodies(encoded_requests):
    """Return the response of an idle server, by request index and model URI."""
    expected_bodies = {}
    for request_index, request in enumerate(encoded_requests):
        versions = (1, 2) if "porous" in request["url"] else (1,)
        for version in versions:
            body = requests.post(**request, params={"version": version}).content
            expected_bodies[request_index, json.loads(body)["model"]] = body
    return expected_bodies


def read_model_uri(body):
    """Read ``model``, the first key of a response, without parsing the arrays that follow it."""
    first_value_end = body.index(b'",')
    return body[:first_value_end].rpartition(b'"')[2].decode()


def kill_quick_replica(server_processes):
    replica = next(
        process for process in server_processes if "lithoflow:quick" in " ".join(process.cmdline())
    )
    replica.kill()


async def inject_faults(server_process, duration_s):
    """Kill a replica, promote a version and roll back. Return the GB in use after each interval."""
    total_memory_gb = []
    memory_mb_by_process = defaultdict(list)
    for interval in range(1, SOAK_INTERVAL_COUNT + 1):
        await asyncio.sleep(duration_s / SOAK_INTERVAL_COUNT)
        processes = list_process_tree(server_process)
        total_bytes = 0
        for process in processes:
            size_bytes = process.memory_full_info().pss
            total_bytes += size_bytes
            memory_mb_by_process[f"{process.name()} {process.pid}"].append(round(size_bytes / 1e6))
        total_memory_gb.append(round(total_bytes / 1e9, 2))

        if interval == KILL_REPLICA_INTERVAL:
            kill_quick_replica(processes)
        if interval in MODEL_COMMAND_BY_INTERVAL:
            await asyncio.to_thread(measure_command, "models", *MODEL_COMMAND_BY_INTERVAL[interval])

    print(*memory_mb_by_process.items(), sep="\n", file=sys.stderr)
    return total_memory_gb


async def run_soak_test(encoded_requests, server_process, duration_s):
    """Count the failed and incorrect responses under a mixed load, during ``inject_faults``."""
    expected_bodies = fetch_expected_bodies(encoded_requests)
    counts = Counter(wrong=0, failed=0, requests=0, by_the_promoted=0)

    def check_response(request_index, latency_s, status, body):
        counts["requests"] += 1
        if status != 200:
            counts["failed"] += 1
            return
        model_uri = read_model_uri(body)
        expected_body = expected_bodies[request_index, model_uri]
        if body != expected_body and not is_close(json.loads(body), json.loads(expected_body)):
            counts["wrong"] += 1
        if model_uri.endswith("/2"):
            counts["by_the_promoted"] += 1

    _, memory_gb = await asyncio.gather(
        generate_load(encoded_requests, SOAK_CLIENT_COUNT, duration_s, check_response),
        inject_faults(server_process, duration_s),
    )
    return {**counts, "memory_gb_at_each_tenth": memory_gb}


def register_models(cache_directory):
    """Register a model under the name of each field, and a second version of ``porous``."""
    for field_name in FIELD_NAMES:
        lithoflow.register(load_or_train_model(cache_directory, field_name), field_name)
    lithoflow.register(load_or_train_model(cache_directory, "porous", seed=1), "porous")


def run_benchmark(soak_minutes, cache_directory):
    register_models(cache_directory)
    mlflow_statistics, mlflow_k_voxel2 = measure_mlflow_server()

    with start_server_process("lithoflow_jobs", "serve", health_path="/readyz") as (url, process):
        sample_requests = fetch_sample_requests(url)
        latency_by_field = {}
        for field_name, request in sample_requests.items():
            statistics, _ = measure_warm_load([request], client_count=1, warmup_s=1)
            latency_by_field[field_name] = statistics

        predict_url = f"{url}/v1/models/porous/predict"
        file_requests = [
            encode_file_request(predict_url, "a.npy", encode_npy(pack)) for pack in PACKS
        ]
        file_statistics, predictions = measure_warm_load(file_requests, warmup_s=3 * MEASUREMENT_S)
        k_voxel2 = [prediction["k_voxel2"] for prediction in predictions]
        np.testing.assert_allclose(k_voxel2, mlflow_k_voxel2, rtol=1e-9)

        json_requests = [
            encode_json_request(predict_url, {"array": to_integer_lists(pack), "pore": 1})
            for pack in PACKS
        ]
        json_statistics, _ = measure_load(json_requests, CLIENT_COUNT, MEASUREMENT_S)

        results = {
            "throughput_ratio": file_statistics["per_s"] / mlflow_statistics["per_s"],
            "json_throughput_ratio": json_statistics["per_s"] / mlflow_statistics["per_s"],
            "clients_32": {
                "lithoflow": file_statistics,
                "lithoflow_json": json_statistics,
                "mlflow": mlflow_statistics,
            },
            "one_client": latency_by_field,
        }
        print(results, file=sys.stderr)
        if soak_minutes:
            mixed_requests = [*sample_requests.values(), *file_requests]
            results["soak"] = asyncio.run(run_soak_test(mixed_requests, process, 60 * soak_minutes))
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--minutes", type=float, default=10, help="the duration of the soak test; 0 skips it"
    )
    parser.add_argument("--keep", help="a directory that caches the trained models between runs")
    parser.add_argument("--json", action="store_true", help="print the results on one line")
    arguments = parser.parse_args()

    with isolate_home() as home_directory:
        # MLflow starts its server through PATH, which must therefore include this environment.
        os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        results = run_benchmark(arguments.minutes, Path(arguments.keep or home_directory))
        print(json.dumps(results, indent=None if arguments.json else 2))


if __name__ == "__main__":
    main()
