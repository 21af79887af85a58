"""``python -m lithoflow_jobs`` is the ``lithoflow`` command."""

from lithoflow_jobs.cli.main import main

main()
