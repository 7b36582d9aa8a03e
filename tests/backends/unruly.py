"""A backend of `neg` and `abs`. Its `neg` misbehaves from three elements on, as argv[1] says.

It appends its process id, and that of any process it starts, to the file `pids`.
"""

import json
import os
import signal
import subprocess
import sys
import time


def note(pid):
    with open("pids", "a") as file:
        print(pid, file=file)


def misbehave(mode, outputs):
    print("last words", file=sys.stderr, flush=True)
    if mode == "exit":
        sys.exit(3)
    if mode == "signal":
        os.kill(os.getpid(), signal.SIGKILL)
    if mode == "noise":
        print("loading kernels...")
    if mode == "binary":
        os.write(1, b"\xff\xfe\x1b[2J\n")
    if mode == "cut":
        os.write(1, b'{"outputs": {"y\n')
    if mode == "close_stdout":
        os.close(1)
    if mode == "endless_line":
        while True:
            os.write(1, b"x" * 2**16)
    if mode in ("flood_stderr", "flood_and_exit"):
        sys.stderr.write("chatter\n" * 2**17 + "last words\n")
    if mode == "flood_and_exit":
        sys.exit(3)
    if mode == "hang":
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        note(subprocess.Popen([sys.executable, "-S", "-c", "import time; time.sleep(100)"]).pid)
        open("hanging", "w").close()
    if mode in ("hang", "close_stdout"):
        time.sleep(100)
    if mode == "shape":
        outputs["y"] = outputs["y"] | {"shape": [1, *outputs["y"]["shape"]]}
    if mode == "count":
        outputs["y"] = outputs["y"] | {"data": outputs["y"]["data"][1:]}
    if mode == "missing":
        del outputs["y"]


def main(mode):
    note(os.getpid())
    if mode == "close_stdin":
        os.close(0)
    greeting = {"gradlaw": 1, "name": "unruly", "dtypes": ["float32"], "ops": ["neg", "abs"]}
    print(json.dumps(greeting), flush=True)
    if mode == "close_stdin":
        time.sleep(100)
    for line in sys.stdin:
        case = json.loads(line)
        values, provoked = dict(case["inputs"]), False
        for step in case["steps"]:
            x = values[step["args"][0]]
            words = [int(word, 16) for word in x["data"]]
            words = [word ^ 2**31 if step["op"] == "neg" else word % 2**31 for word in words]
            values[step["out"]] = x | {"data": [f"{word:#010x}" for word in words]}
            provoked |= step["op"] == "neg" and len(words) >= 3 and step["out"] == "y"
        outputs = {name: values[name] for name in case["outputs"]}
        if provoked:
            misbehave(mode, outputs)
        print(json.dumps({"outputs": outputs}), flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
