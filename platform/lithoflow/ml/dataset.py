"""The table that the data stage of a pipeline produces, and its digest."""

import hashlib
import json
from collections.abc import Callable, Iterable
from typing import NamedTuple

import pyarrow as pa

_DIGEST_BATCH_ROWS = 64


class Dataset(NamedTuple):
    """A completed data set.

    Attributes:
        location: Where the rows are stored.
        digest: SHA-256 of the values of the rows. Runs store it as ``data_digest``.
        skip_reasons: The error message of each item that has no row, by item index.
        read_table: Reads the rows in item order. The column ``id`` holds the item index.
    """

    location: str
    digest: str
    skip_reasons: dict[int, str]
    read_table: Callable[[], pa.Table]


def compute_table_digest(parts: Iterable[pa.Table]) -> str:
    """Return the SHA-256 of a table's values, which does not depend on its partitioning."""
    digest = hashlib.sha256()
    for part in parts:
        for batch in part.to_batches(_DIGEST_BATCH_ROWS):
            for row in batch.to_pylist():
                digest.update(json.dumps(row, sort_keys=True, default=_hash_bytes).encode())
    return digest.hexdigest()


def _hash_bytes(value: bytes) -> str:
    return hashlib.sha256(value).hexdigest()
