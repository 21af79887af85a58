"""The infrastructure that all fields use: Ray, MLflow and the storage."""

import os

# MLflow reads these variables at import time.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
os.environ.setdefault("MLFLOW_CONFIGURE_LOGGING", "false")
os.environ.setdefault("MLFLOW_UV_AUTO_DETECT", "false")
