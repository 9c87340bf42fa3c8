"""Time whole runs of the two-stream study, with their measurements, on one thread.

    python benchmarks/whole_run.py [--runs 1] [--weights FILE]

One group with fixed and one with varied training are run. It calls only `vplab.Study`, so any release can be timed.
"""

import argparse
import io
import json
import resource
import tempfile
from pathlib import Path

from vplab import Study

GROUPS = ("high-precision-low-variability", "high-precision-high-variability")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1)
    parser.add_argument("--weights", default="imagenet")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        study = Study.init(Path(scratch, "paper"), output=io.StringIO())
        study.simulate(runs=options.runs, groups=GROUPS, weights=options.weights, device="cpu", jobs=1)
        results = [json.loads(path.read_text("utf-8")) for path in sorted(study.folder.rglob("result.json"))]
    for result in results:
        print(f"{result['labels']['group']}: {result['seconds']:.1f} s")
    print(f"mean: {sum(result['seconds'] for result in results) / len(results):.1f} s")
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB")


if __name__ == "__main__":
    main()
