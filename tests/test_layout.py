"""Properties of the source tree that import-linter's layers do not cover."""

from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import grimp

ROOT = Path(__file__).parents[1]
MAX_MODULES_PER_PACKAGE = 12


def test_modules_have_no_import_cycle():
    graph = grimp.build_graph("lithoflow", "lithoflow_jobs", "lithoflow_serving", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    import_order = list(TopologicalSorter(imports).static_order())  # Raises for a cycle.
    assert import_order.index("lithoflow.errors") < import_order.index("lithoflow_jobs.cli.main")


def test_packages_have_few_modules():
    counts = Counter(
        path.parent
        for source_root in ("platform", "jobs", "serving")
        for path in (ROOT / source_root).rglob("[!_]*.py")
    )
    assert max(counts.values()) <= MAX_MODULES_PER_PACKAGE, counts.most_common(3)
