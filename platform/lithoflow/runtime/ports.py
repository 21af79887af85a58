"""The addresses on which lithoflow's servers listen."""

import os
import socket

from lithoflow.errors import InputError

LOOPBACK = "127.0.0.1"


def check_port_available(port: int, host: str = LOOPBACK) -> str:
    """Check that a server can bind to ``host`` and ``port``, and return its HTTP URL.

    Raises:
        InputError: If the port is in use or privileged, or the host is unknown.
    """
    try:
        socket.create_server((host, port)).close()
    except OSError as error:
        error_number = error.errno or 0  # negative for a name resolution error
        cause = os.strerror(error_number) if error_number > 0 else "unknown host"
        raise InputError(
            f"Port {port} of {host} cannot be used ({cause}). Pass a different --port."
        ) from None
    return f"http://{host}:{port}"
