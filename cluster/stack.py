"""A local cluster: PostgreSQL, SeaweedFS, MLflow, and a Ray head with two worker nodes.

Each service runs in a sandbox with the installed programs and a private directory, so the nodes
share no file with each other or with the user.
"""

import argparse
import json
import os
import secrets
import shlex
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

import psutil
import requests

REPOSITORY = Path(__file__).resolve().parents[1]
PROGRAMS_DIRECTORY = (REPOSITORY / ".stack" / "programs").resolve()
SOURCE_ROOTS = [REPOSITORY / name for name in ("platform", "jobs", "serving")]
PROGRAM_DIRECTORIES = [
    Path(sys.executable).parent,
    PROGRAMS_DIRECTORY / "bin",
    Path("/usr/bin"),
    Path("/bin"),
    *Path("/usr/lib/postgresql").glob("*/bin"),
]
SEARCH_PATH = os.pathsep.join(map(str, PROGRAM_DIRECTORIES))

WORKER_NODES = ("worker1", "worker2")
SEAWEEDFS_SERVERS = ("s3", "master", "volume", "filer")
PORT_NAMES = [
    *("postgres", "mlflow", "dashboard", "gcs"),
    *SEAWEEDFS_SERVERS,
    *(f"{server}.grpc" for server in SEAWEEDFS_SERVERS),
]
# The services of one group start concurrently, and depend only on earlier groups.
STARTUP_GROUPS = [("postgres", "s3", "head"), ("mlflow", *WORKER_NODES)]

STARTUP_TIMEOUT_S = 180
SHUTDOWN_TIMEOUT_S = 20
KILL_TIMEOUT_S = 10
POLL_INTERVAL_S = 0.5
CREATE_TIME_TOLERANCE_S = 2

RAY_LAUNCHER = """
from lithoflow.runtime.compute.ray_patches import run_ray_cli_on_loopback
run_ray_cli_on_loopback()
"""


class ServiceCommand(NamedTuple):
    """The shell script that runs a service, and its additional environment variables."""

    script: str
    variables: dict[str, str]


def list_missing_programs() -> list[str]:
    """List the required programs that are not installed."""
    programs = ("bwrap", "initdb", "weed")
    return [program for program in programs if not shutil.which(program, path=SEARCH_PATH)]


class Stack:
    """The services whose data, logs and secrets are in one directory. They outlive this process.

    The service names are ``postgres``, ``s3``, ``mlflow``, ``head``, ``worker1`` and ``worker2``.
    """

    def __init__(self, directory: Path) -> None:
        self.directory = directory.resolve()
        self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        settings_file = self.directory / "settings.json"
        if not settings_file.exists():
            new_secrets = {name: secrets.token_hex(16) for name in ("token", "database", "bucket")}
            settings_file.write_text(json.dumps([_find_free_ports(), new_secrets]))
        self.ports, self.secrets = json.loads(settings_file.read_text())

    def get_url(self, port_name: str) -> str:
        return f"http://127.0.0.1:{self.ports[port_name]}"

    @property
    def environment(self) -> dict[str, str]:
        """The environment variables of a client of the stack. The nodes set them too."""
        return {
            "MLFLOW_TRACKING_URI": self.get_url("mlflow"),
            "LITHOFLOW_STORAGE": "s3://lithoflow/storage",
            "AWS_ENDPOINT_URL": self.get_url("s3"),
            "AWS_ACCESS_KEY_ID": "lithoflow",
            "AWS_SECRET_ACCESS_KEY": self.secrets["bucket"],
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": self.secrets["token"],
            "RAY_API_SERVER_ADDRESS": self.get_url("dashboard"),
        }

    def start(self) -> None:
        """Start every service that is not running, and write the client variables to ``env``."""
        for group in STARTUP_GROUPS:
            stopped_services = [service for service in group if not self.list_processes(service)]
            for service in stopped_services:
                self._launch(service)
            for service in stopped_services:
                self._wait_until_ready(service)
        lines = [f"export {key}={shlex.quote(value)}\n" for key, value in self.environment.items()]
        (self.directory / "env").write_text("".join(lines))

    def stop(self) -> None:
        """Stop all services. The storage and the database get time to flush their data."""
        for service in (*WORKER_NODES, "head", "mlflow"):
            self.kill(service)
        for service, program in (("s3", "weed"), ("postgres", "postgres")):
            servers = [
                process for process in self.list_processes(service) if process.name() == program
            ]
            if servers:
                main_server = servers[0]
                main_server.terminate()
                psutil.wait_procs([main_server], timeout=SHUTDOWN_TIMEOUT_S)
            self.kill(service)

    def list_processes(self, service: str) -> list[psutil.Process]:
        """List the sandbox process of a service and its descendants, or none if it is stopped."""
        with suppress(FileNotFoundError, psutil.NoSuchProcess):
            pid, create_time = json.loads((self.directory / f"{service}.pid").read_text())
            root = psutil.Process(pid)
            is_same_process = abs(root.create_time() - create_time) < CREATE_TIME_TOLERANCE_S
            if is_same_process and root.status() != psutil.STATUS_ZOMBIE:
                return [root, *root.children(recursive=True)]
        return []

    def kill(self, service: str) -> None:
        """Send SIGKILL to every process of a service."""
        processes = self.list_processes(service)
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        psutil.wait_procs(processes, timeout=KILL_TIMEOUT_S)

    def _launch(self, service: str) -> None:
        service_directory = self.directory / service
        service_directory.mkdir(exist_ok=True)
        # With this file in its home directory, Ray does not query the cloud metadata addresses.
        (service_directory / "ray_bootstrap_config.yaml").write_text("{}")

        environment = self.environment | {
            "PATH": SEARCH_PATH,
            "PYTHONPATH": os.pathsep.join(map(str, SOURCE_ROOTS)),
            "HOME": "/tmp",
            "USER": "lithoflow",
            "LANG": "C.UTF-8",
            "MLFLOW_DISABLE_TELEMETRY": "true",
            "RAY_preload_python_modules": "lithoflow.runtime.gc_tuning",
            "RAY_USAGE_STATS_ENABLED": "0",
            # The head posts one report even with statistics disabled; this keeps it in the stack.
            "RAY_USAGE_STATS_REPORT_URL": f"{self.get_url('dashboard')}/discard",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # binds to loopback on every system
        }
        del environment["RAY_API_SERVER_ADDRESS"]

        command = self._build_command(service, service_directory)
        with (self.directory / f"{service}.log").open("ab") as log:
            process = psutil.Popen(
                [*_build_sandbox_prefix(service_directory), "sh", "-ec", command.script],
                env=environment | command.variables,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        pid_file = self.directory / f"{service}.pid"
        pid_file.write_text(json.dumps([process.pid, process.create_time()]))

    def _wait_until_ready(self, service: str) -> None:
        deadline = time.monotonic() + STARTUP_TIMEOUT_S
        while self.list_processes(service) and time.monotonic() < deadline:
            with suppress(OSError, KeyError):
                if self._is_ready(service):
                    return
            time.sleep(POLL_INTERVAL_S)
        sys.exit(f"{service} did not start. See {self.directory / service}.log")

    def _is_ready(self, service: str) -> bool:
        """Probe a service. One that is still starting may also raise OSError or KeyError."""
        match service:
            case "postgres":
                socket.create_connection(("127.0.0.1", self.ports["postgres"])).close()
                return True
            case "s3":
                # Writing a file creates the bucket, which is a directory under /buckets.
                if not requests.put(f"{self.get_url('filer')}/buckets/lithoflow/ready", b"yes").ok:
                    return False
                requests.get(self.get_url("s3"))
                return True
            case "mlflow":
                return requests.get(f"{self.get_url('mlflow')}/health").ok
            case _:
                headers = {"Authorization": f"Bearer {self.secrets['token']}"}
                response = requests.get(
                    f"{self.get_url('dashboard')}/api/v0/nodes", headers=headers
                )
                nodes = response.json()["data"]["result"]["result"]
                return any(
                    node["node_name"] == service and node["state"] == "ALIVE" for node in nodes
                )

    def _build_command(self, service: str, service_directory: Path) -> ServiceCommand:
        match service:
            case "postgres":
                return self._configure_postgres(service_directory)
            case "s3":
                return self._configure_seaweedfs(service_directory)
            case "mlflow":
                return self._configure_mlflow()
            case "head":
                ports = f"--port={self.ports['gcs']} --dashboard-port={self.ports['dashboard']}"
                return _build_ray_command(
                    service, f"--head --num-cpus=0 {ports} --disable-usage-stats"
                )
            case _:
                cpu_count = max(psutil.cpu_count() // len(WORKER_NODES), 1)
                return _build_ray_command(
                    service, f"--address=127.0.0.1:{self.ports['gcs']} --num-cpus={cpu_count}"
                )

    def _configure_postgres(self, service_directory: Path) -> ServiceCommand:
        (service_directory / "password").write_text(self.secrets["database"])
        script = f"""
            test -d data || initdb -D data -U lithoflow --pwfile password --auth scram-sha-256
            rm -f data/postmaster.pid
            exec postgres -D data -h 127.0.0.1 -p {self.ports["postgres"]} -k ''
        """
        return ServiceCommand(script, {})

    def _configure_seaweedfs(self, service_directory: Path) -> ServiceCommand:
        credentials = {"accessKey": "lithoflow", "secretKey": self.secrets["bucket"]}
        identity = {"name": "lithoflow", "credentials": [credentials], "actions": ["Admin"]}
        (service_directory / "s3.json").write_text(json.dumps({"identities": [identity]}))

        options = [
            "-dir=/tmp -ip=127.0.0.1 -s3 -s3.config=s3.json -s3.port.iceberg=0",
            "-volume.max=64 -master.volumeSizeLimitMB=1024 -volume.preStopSeconds=0",
        ]
        for server in SEAWEEDFS_SERVERS:
            options.append(f"-{server}.port={self.ports[server]}")
            options.append(f"-{server}.port.grpc={self.ports[f'{server}.grpc']}")
        return ServiceCommand(f"exec weed server {' '.join(options)}", {})

    def _configure_mlflow(self) -> ServiceCommand:
        database = f"127.0.0.1:{self.ports['postgres']}/postgres"
        variables = {
            "MLFLOW_BACKEND_STORE_URI": f"postgresql+psycopg2://lithoflow@{database}",
            "PGPASSWORD": self.secrets["database"],
            "MLFLOW_ARTIFACTS_DESTINATION": "s3://lithoflow/artifacts",
            "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        }
        script = f"exec mlflow server --host 127.0.0.1 --port {self.ports['mlflow']} --workers 1"
        return ServiceCommand(script, variables)


def _build_ray_command(node_name: str, options: str) -> ServiceCommand:
    identity = f"--node-name={node_name} --node-ip-address=127.0.0.1"
    ephemeral_ports = "--min-worker-port=0 --max-worker-port=0 --dashboard-agent-listen-port=0"
    launcher = f"python -c {shlex.quote(RAY_LAUNCHER)}"
    script = f"rm -rf ray; exec {launcher} start --block {identity} {ephemeral_ports} {options}"
    return ServiceCommand(script, {})


def _build_sandbox_prefix(service_directory: Path) -> list[str | Path]:
    """Return a bubblewrap command in which ``/tmp``, the only writable path, is the directory."""
    command: list[str | Path] = ["bwrap", "--unshare-user", "--uid", "1000", "--unshare-pid"]
    command += ["--proc", "/proc", "--dev", "/dev"]
    command += ["--bind", service_directory, "/tmp", "--chdir", "/tmp"]
    system_paths = ["/usr", "/bin", "/lib", "/lib64", "/etc", "/sys", sys.base_prefix, sys.prefix]
    for path in [*system_paths, *SOURCE_ROOTS, PROGRAMS_DIRECTORY]:
        command += ["--ro-bind-try", path, path]
    return command


def _find_free_ports() -> dict[str, int]:
    """Assign a port to each name. All sockets stay open until the end, so the ports differ."""
    ports = {}
    with ExitStack() as open_sockets:
        for name in PORT_NAMES:
            server = open_sockets.enter_context(socket.create_server(("127.0.0.1", 0)))
            ports[name] = server.getsockname()[1]
    return ports


def main() -> None:
    """Start or stop the stack in ``.stack/state``."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["up", "down"])
    action = parser.parse_args().action

    stack = Stack(REPOSITORY / ".stack" / "state")
    if action == "down":
        stack.stop()
        return
    if missing_programs := list_missing_programs():
        sys.exit(f"The stack needs {', '.join(missing_programs)}. Run: make stack-install")
    stack.start()
    print(f"MLflow: {stack.get_url('mlflow')}\nRay:    {stack.get_url('dashboard')}")
    print(f"To use them: source {stack.directory / 'env'}")


if __name__ == "__main__":
    main()
