"""Checks a stand-in for each GPU under default settings. It exits with 1 if an alarm is false.

python benchmarks/devices.py [GPU ...]
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import gradlaw as gl
from zoo.devices import GPUS, gpu

if __name__ == "__main__":
    alarms = 0
    for name in sys.argv[1:] or GPUS:
        # Some take their blocks backwards, and round their factors to TF32.
        options = {"order": reversed, "rounds": True} if name in ("a100", "b200") else {}
        report = gl.check(gpu(name, **options))
        matches = report.to_json()["profile"]["measured"]["products"]["matches"]
        print(f"{name}: matches {matches}", "passed" if report.passed else report, flush=True)
        alarms += not report.passed
    sys.exit(bool(alarms))
