"""Training inputs that are too large to hold in memory at once."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

_MAX_CACHE_BYTES = 2**30


@dataclass(frozen=True)
class LazyArray:
    """An array whose rows are loaded, already scaled, when it is converted to a NumPy array.

    Indexing loads nothing. Each process caches the first GiB that it loads.

    >>> squares = LazyArray(lambda row: np.full(2, row**2), np.arange(10**6))
    >>> np.asarray(squares[np.array([3, 5])]).tolist()
    [[9, 9], [25, 25]]
    """

    load: Callable[[int], NDArray[Any]]
    rows: NDArray[np.int64]
    cache: dict[int, NDArray[Any]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: NDArray[Any] | slice) -> Self:
        return replace(self, rows=self.rows[index])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array([self._load_row(row) for row in self.rows.tolist()], dtype)

    def _load_row(self, row: int) -> NDArray[Any]:
        values = self.cache[row] if row in self.cache else self.load(row)
        if (len(self.cache) + 1) * values.nbytes <= _MAX_CACHE_BYTES:
            self.cache[row] = values
        return values
