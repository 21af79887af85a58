"""Importing this module makes garbage collection less frequent.

Import it only in a process that lithoflow owns: the command line, a job or a Ray worker.

torch, Ray and MLflow allocate about a million objects that are never freed. With the default
threshold, traversing them takes 40% of the import time, and several seconds more at exit.
"""

import atexit
import gc

_ALLOCATIONS_PER_COLLECTION = 20_000

gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
atexit.register(gc.freeze)
