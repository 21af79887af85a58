"""Time each feature through Python, the command line, HTTP and a Ray job, at three input sizes.

Python and HTTP are timed warm. A command and a job are timed from their start. Jobs run on the
local cluster of `make stack-install`, whose two worker nodes have half of the cores each.
"""

import argparse
import json
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import requests

import lithoflow
from lithoflow.fields import FIELD_NAMES
from lithoflow.runtime.environment import override_environment
from served import load_or_train_model, start_server_process
from timing import isolate_home, list_process_tree, measure_command, measure_time_and_memory
from workloads import INPUT_WRITERS, SIZES, build_features

sys.path.append(str(Path(__file__).parents[1] / "cluster"))
from stack import WORKER_NODES, Stack

FEATURES = build_features(cache(lambda field_name: lithoflow.load(field_name)))
WARM_UP_SIZES = ["small", "usual"]  # The server routes these to different deployments.
POLL_INTERVAL_S = 0.05


def measure_sizes(directory, name, measure, warm_up=True):
    """Return ``measure(input_path, output_path)`` for each size of a feature's input."""
    results = {}
    for size in [*(WARM_UP_SIZES if warm_up else []), *SIZES]:
        input_path = directory / size / FEATURES[name].input_name
        if not input_path.exists():
            input_path.parent.mkdir(exist_ok=True)
            INPUT_WRITERS[input_path.name](input_path, SIZES[size])
        with TemporaryDirectory() as output_directory:
            results[size] = measure(input_path, Path(output_directory, "out"))
    print(name, json.dumps(results), file=sys.stderr, flush=True)
    return results


def measure_in_process(directory, name):
    def measure_call(input_path, output_path):
        call = partial(FEATURES[name].run_in_python, input_path, output_path)
        return measure_time_and_memory(call, lambda: [psutil.Process()])

    return measure_sizes(directory, name, measure_call)


def measure_python(directory, names):
    """Run each feature in a new process, so that no other feature's memory is counted."""
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        return {name: pool.submit(measure_in_process, directory, name).result() for name in names}


def measure_feature_command(name, input_path, output_path, *extra_arguments, **options):
    templates = FEATURES[name].command.split()
    arguments = [template.format(input_path, out=output_path) for template in templates]
    return measure_command(*arguments, *extra_arguments, **options)


def measure_command_line(directory, names):
    return {
        name: measure_sizes(directory, name, partial(measure_feature_command, name), warm_up=False)
        for name in names
    }


def post_file(url, route, path):
    """Upload a file and, if that starts a job, wait until the job has finished."""
    response = requests.post(f"{url}/v1/{route}", files={"file": (path.name, path.read_bytes())})
    response.raise_for_status()
    job_path = response.headers.get("Location")
    while job_path:
        status = requests.get(url + job_path).json()["status"]
        if status == "finished":
            return
        assert status in ("waiting", "running")
        time.sleep(POLL_INTERVAL_S)


def measure_http(directory, names):
    with start_server_process("lithoflow_jobs", "serve", health_path="/readyz") as (url, process):

        def measure_request(name, input_path, _output_path):
            call = partial(post_file, url, FEATURES[name].route, input_path)
            return measure_time_and_memory(call, partial(list_process_tree, process))

        return {
            name: measure_sizes(directory, name, partial(measure_request, name))
            for name in names
            if FEATURES[name].route
        }


def measure_jobs(directory, names):
    with start_stack() as stack:
        register_models(directory)

        def list_node_processes():
            nodes = ("head", *WORKER_NODES)
            return [process for node in nodes for process in stack.list_processes(node)]

        def measure_job(name, input_path, output_path):
            arguments = (name, input_path, output_path, "--address", stack.get_url("dashboard"))
            return measure_feature_command(*arguments, list_other_processes=list_node_processes)

        return {
            name: measure_sizes(directory, name, partial(measure_job, name), warm_up=False)
            for name in names
            if FEATURES[name].on_cluster
        }


@contextmanager
def start_stack():
    with TemporaryDirectory() as state_directory:
        stack = Stack(Path(state_directory))
        try:
            stack.start()
            with override_environment(stack.environment):
                yield stack
        finally:
            stack.stop()


def register_models(directory):
    for field_name in FIELD_NAMES:
        lithoflow.register(load_or_train_model(directory, field_name), field_name)


INTERFACES = {
    "python": measure_python,
    "command_line": measure_command_line,
    "http": measure_http,
    "job": measure_jobs,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--through", nargs="+", choices=INTERFACES, default=list(INTERFACES))
    parser.add_argument("--only", default="", help="select the features whose name contains this")
    parser.add_argument("--keep", help="a directory that caches the inputs and models")
    parser.add_argument("--json", action="store_true", help="print on one line")
    arguments = parser.parse_args()
    with isolate_home() as home:
        directory = Path(arguments.keep or home).resolve()
        register_models(directory)
        names = [name for name in FEATURES if arguments.only in name]
        results = {name: INTERFACES[name](directory, names) for name in arguments.through}
        results["help_s"] = min(measure_command("--help")["seconds"] for _ in range(5))
    print(json.dumps(results, indent=None if arguments.json else 2))
