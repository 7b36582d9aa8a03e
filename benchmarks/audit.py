"""Audits pretrained models, which it loads from Hugging Face by name.

    python benchmarks/audit.py [float32] [bfloat16] [faults] [onnx] [gpt2] [llama] [resnet]

The first two audit one training step of each model, and give its cost beside the plain step's.
`faults` plants each fault of tests/zoo/beneath.py, and audits the block that holds it.
Run it from the repository's root. It exits with 1 if a fault is missed or an alarm is false.
"""

import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import numpy as np
import torch
import transformers as hf
from huggingface_hub import hf_hub_download

import gradlaw as gl
from zoo.beneath import FAULTS, audited
from zoo.models import Training, images, text

MODELS = {
    "gpt2": "distilbert/distilgpt2",
    "llama": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "resnet": "microsoft/resnet-50",
}
GRAPH = "Xenova/all-MiniLM-L6-v2"
PARTS = {"float32", "bfloat16", "faults", "onnx"}


def pretrained(name):
    hf.logging.disable_progress_bar()
    if name == "resnet":
        return hf.AutoModelForImageClassification.from_pretrained(MODELS[name]), images(96)
    return hf.AutoModelForCausalLM.from_pretrained(MODELS[name]), text(128, vocabulary=30_000)


def cpu_seconds(work) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def peak_gigabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def one_step(name: str, dtype: str) -> bool:
    """The plain step is timed once it is warm. The audited one pays for its probes."""
    training = Training(partial(pretrained, name), getattr(torch, dtype))
    plain = [cpu_seconds(training.step) for _ in range(3 if dtype == "float32" else 1)][-1]
    memory, audit = peak_gigabytes(), gl.audit()

    def step() -> None:
        with audit:
            training.step()

    seconds, verdicts = cpu_seconds(step), [x["verdict"] for x in audit.to_json()["results"]]
    judged = sum(verdict in ("exact", "allowed", "violation") for verdict in verdicts)
    print(
        f"{MODELS[name]}, {dtype}: {judged:,} of {len(verdicts):,} calls judged,"
        f" {verdicts.count('violation')} violations; {seconds:.0f} s of CPU,"
        f" {seconds / plain:.1f} times the plain step; {peak_gigabytes() - memory:.2f} GB more",
        "" if audit.passed else audit,
        flush=True,
    )
    return audit.passed


def is_traced(name: str) -> bool:
    fault = FAULTS[name]
    training = Training(partial(pretrained, fault.model), fault.dtype, **fault.optimizer or {})
    if fault.model != "resnet":  # the layers after the fault's would only take time
        inner = training.model.base_model
        del (inner.h if fault.model == "gpt2" else inner.layers)[2:]
    block = ".".join(fault.module.split(".")[: 6 if fault.model == "resnet" else 3])
    accused = audited(fault, training, gl.audit(modules=block))
    is_right = accused == {(fault.op, fault.module, fault.phase)}
    print(f"{'traced' if is_right else f'MISSED {accused}'}: {name}", flush=True)
    return is_right


def graph() -> bool:
    sentences = ["Each op is judged on the operands that it really got.", "So is this one."]
    tokenizer = hf.AutoTokenizer.from_pretrained(GRAPH)
    with tempfile.TemporaryDirectory() as folder:
        inputs = Path(folder, "inputs.npz")
        np.savez(inputs, **tokenizer(sentences, padding=True, return_token_type_ids=True))
        command = ["audit", hf_hub_download(GRAPH, "onnx/model.onnx"), "--inputs", inputs]
        return subprocess.run([sys.executable, "-m", "gradlaw", *command]).returncode == 0


def main(asked: set[str]) -> int:
    parts, models = asked & PARTS or PARTS, [x for x in MODELS if x in asked] or list(MODELS)
    passed = []
    for dtype in sorted(parts & {"float32", "bfloat16"}, reverse=True):
        for name in models:  # each in a process of its own, for its peak of memory
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                passed.append(process.submit(one_step, name, dtype).result())
    if "faults" in parts:
        passed += [is_traced(name) for name, fault in FAULTS.items() if fault.model in models]
    if "onnx" in parts:
        passed.append(graph())
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main(set(sys.argv[1:])))
