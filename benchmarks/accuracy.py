"""Measure a field's accuracy: accuracy.py FIELD [--json]."""

import argparse
import json
import sys
from contextlib import redirect_stdout

from lithoflow.fields import FIELD_NAMES
from timing import isolate_home


def measure_field(field_name):
    match field_name:
        case "porous":
            from porous_accuracy import measure
        case "micrograph":
            from micrograph_accuracy import measure
        case "seismic":
            from seismic_accuracy import measure
        case "strata":
            from strata_accuracy import measure
        case "fracture":
            from fracture_accuracy import measure
    return measure()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("field", choices=FIELD_NAMES)
    parser.add_argument("--json", action="store_true", help="print on one line")
    arguments = parser.parse_args()
    with isolate_home(), redirect_stdout(sys.stderr):
        results = measure_field(arguments.field)
    print(json.dumps(results, indent=None if arguments.json else 2))
