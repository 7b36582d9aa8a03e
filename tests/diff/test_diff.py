"""`gradlaw diff`, on files that numpy and the safetensors library wrote."""

import json
import os
import pickle
import subprocess
import tracemalloc
import zipfile

import ml_dtypes
import numpy as np
import pytest
from safetensors import numpy as safetensors

from commands import GRADLAW, gradlaw
from gradlaw.diff import pieces


def saved(name, kind, array):
    path = f"{name}.{kind.partition(' ')[0]}"
    {
        "npy": lambda: np.save(path, array),
        "npy fortran": lambda: np.save(path, np.asfortranarray(array)),
        "npy big-endian": lambda: np.save(path, array.astype(array.dtype.newbyteorder())),
        "npz": lambda: np.savez(path, x=array),
        "npz fortran": lambda: np.savez_compressed(path, x=np.asfortranarray(array)),
        "safetensors": lambda: safetensors.save_file({"x": array}, path),
    }[kind]()
    return path


def report(*arguments):
    finished = gradlaw("diff", *arguments, "--json", "report.json")
    with open("report.json") as file:
        document = json.load(file)
    assert finished.returncode == (not document["same"])
    return document


KINDS = ["npy", "npy fortran", "npy big-endian", "npz", "npz fortran", "safetensors"]


@pytest.mark.parametrize("first", KINDS)
@pytest.mark.parametrize("second", KINDS[:2] + KINDS[4:])
def test_every_kind_of_change_is_counted_in_any_pair_of_files(first, second, monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_BYTES", 64)
    monkeypatch.setattr(pieces, "RUN", 3)
    a = np.arange(1, 211, dtype=np.float32).reshape(5, 6, 7)
    a[1, 0, 0], a[2, 0, 0], a[3, 0, 0], a[3, 1, 0] = -0.0, 0.0, np.nan, np.nan
    b = a.copy()
    b[1, 0, 0], b[2, 0, 0], b[3, 0, 0], b[4, 0, 0], b[4, 1, 0] = 0.0, -0.0, 1, np.nan, np.inf
    for index, step in {(0, 5, 6): 1, (1, 1, 1): 1, (2, 3, 4): 300, (3, 1, 0): 1}.items():
        b.view(np.uint32)[index] += step
    assert report(saved("a", first, a), saved("b", second, a))["same"]
    (found,) = report(saved("a", first, a), saved("b", second, b))["tensors"].values()
    assert found["first"] == {"index": [0, 5, 6], "a": "0x42280000", "b": "0x42280001", "ulps": 1}
    assert (found["farthest"]["index"], found["farthest"]["ulps"]) == ([2, 3, 4], 300)
    assert (found["differing"], found["ulps"]) == (9, {"1": 2, "more": 1})
    kinds = ["lost_sign", "gained_sign", "gained_nan", "lost_nan", "payload", "infinity"]
    assert found["changes"] == dict.fromkeys(kinds, 1)


@pytest.mark.parametrize("shape", [(2, 50), (50, 2), (2, 2, 2, 2, 2, 2), (3, 1, 40, 2), (0, 3, 2)])
def test_each_element_is_compared_once_across_orders(shape, monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_BYTES", 32)
    monkeypatch.setattr(pieces, "RUN", 3)
    a = np.arange(1.0, 1 + np.prod(shape)).reshape(shape)
    files = saved("a", "npy", a), saved("b", "npy fortran", np.nextafter(a, np.inf))
    assert report(*files)["tensors"][""].get("ulps", {}).get("1", 0) == a.size


@pytest.mark.parametrize("name", ["bfloat16", "float8_e5m2", "float8_e4m3fn"])
def test_the_formats_that_numpy_saves_without_a_type(name):
    import torch
    from safetensors.torch import save_file

    np.save("a.npy", np.array([1, -0.0], getattr(ml_dtypes, name)))
    save_file({"x": torch.tensor([1, 0.0]).to(getattr(torch, name))}, "b.safetensors")
    found = report("a.npy", "b.safetensors", "--dtype", name)["tensors"]["x"]
    assert (found["a"]["dtype"], found["changes"]) == (name, {"lost_sign": 1})


def test_names_shapes_types_and_integers():
    same = {"same": np.float16(3), "nan": np.array([np.nan])}
    np.savez("a.npz", **same, gone=[1.0], shape=[1.0], type=[1.0], **{"\x1b[2J": [1, 2]})
    same["nan"] = -same["nan"]
    np.savez("b.npz", **same, new=[1.0], shape=[[1.0]], type=[1], **{"\x1b[2J": [1, 3]})
    finished = gradlaw("diff", "a.npz", "b.npz", "--any-nan")
    assert finished.returncode == 1
    for said in ("gone  float64[1]: only in A", "shape  the shapes", "type  the types", "at [1]"):
        assert said in finished.stdout
    assert "\\x1b[2J  int64[2]: 1 of 2" in finished.stdout
    assert finished.stdout.endswith(
        "7 tensors: 2 the same, 3 different, 1 only in A, 1 only in B\n"
    )


def test_tensors_of_every_width_behind_a_header_of_20_megabytes():
    tensors = {kind: np.arange(3).astype(kind) for kind in ("u1", "?", "f2", "i4", "c8", "f8")}
    tensors |= {"e8m0": np.ones(3, ml_dtypes.float8_e8m0fnu), "empty": np.ones((0, 2), "f4")}
    safetensors.save_file(tensors, "a.safetensors", {"notes": "x" * 20_000_000})
    safetensors.save_file(tensors | {"f2": -tensors["f2"]}, "b.safetensors")
    found = report("a.safetensors", "b.safetensors")["tensors"]
    assert {name: each["same"] for name, each in found.items()} == {x: x != "f2" for x in tensors}


class Payload:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def _zipped(path, name):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(name, pickle.dumps(Payload()))


def _overlapping(path):
    tensor = {"dtype": "U8", "shape": [4], "data_offsets": [0, 4]}
    header = json.dumps({"a": tensor, "b": tensor}).encode()
    path.write_bytes(len(header).to_bytes(8, "little") + header + bytes(4))


def _edited(kind, edit):
    def write(path):
        with open(saved("whole", kind, np.ones(100)), "rb") as file:
            path.write_bytes(edit(file.read()))

    return write


@pytest.mark.parametrize(
    ("write", "said"),
    [
        (lambda path: None, "cannot be read"),
        (lambda path: path.mkdir(), "cannot be read"),
        (lambda path: path.write_bytes(b""), "empty"),
        (lambda path: path.write_text("1.0, 2.0\n"), "no .npy"),
        (lambda path: path.write_text("version https://git-lfs.github.com/spec/v1"), "git lfs"),
        (lambda path: path.write_bytes(pickle.dumps(Payload())), "pickle"),
        (lambda path: np.save(path, np.array([Payload()])), "pickled"),
        (lambda path: _zipped(path, "model/data.pkl"), "torch.save"),
        (lambda path: _zipped(path, "x.npy"), "no .npy array"),
        (_edited("npz", lambda data: b"\0.npy".join(data.rsplit(b"x.npy", 1))), "header"),
        (_edited("npy", lambda data: data[:-1]), "cut off"),
        (_edited("npy", lambda data: data[:30]), "header"),
        (_edited("npy", lambda data: data * 2), "something follows"),
        (_edited("npy", lambda data: data.replace(b"(100,), }   ", b"(9**99,), } ")), "header"),
        (_edited("npy", lambda data: data.replace(b"(100,), }     ", b"(True, 100), }")), "header"),
        (_edited("npz", lambda data: data[:-30]), "not a zip file"),
        (_edited("npz", lambda data: data.replace(b"\xf0\x3f", b"\xf0\x40", 1)), "CRC"),
        (_edited("safetensors", lambda data: data[:-1]), "cut off"),
        (_edited("safetensors", lambda data: b"\xff" * 8 + data[8:]), "header too large"),
        (_edited("safetensors", lambda data: data.replace(b"[100]", b"[101]")), "invalid shape"),
        (_overlapping, "invalid offset"),
    ],
)
def test_a_bad_file_is_named_and_runs_nothing(tmp_path, write, said):
    write(tmp_path / "bad.npy")
    finished = gradlaw("diff", saved("good", "npy", np.ones(100)), "bad.npy")
    assert finished.returncode == 2 and "bad.npy" in finished.stderr and said in finished.stderr
    assert not os.path.exists("ran")


@pytest.mark.parametrize("kind", ["npy", "npy fortran", "safetensors"])
def test_memory_does_not_grow_with_the_files(kind, monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_BYTES", 2**15)
    monkeypatch.setattr(pieces, "RUN", 64)
    a = np.ones((1024, 1024))
    files = saved("a", "npy", a), saved("b", kind, a * 2)
    gradlaw("diff", *files)
    tracemalloc.start()
    assert gradlaw("diff", *files).returncode == 1
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < a.nbytes / 4


def test_a_pipe_is_refused_and_not_waited_on():
    os.mkfifo("pipe")
    done = subprocess.run([*GRADLAW, "diff", "pipe", "pipe"], capture_output=True, timeout=120)
    assert done.returncode == 2 and b"a file is needed" in done.stderr


def raw(name, words):
    return saved(name, "npy", np.array(words, np.uint8).view("V1"))


def test_the_nan_of_a_format_with_one_zero_has_no_distance():
    files = raw("a", [0x00, 0x80, 0x7F]), raw("b", [0x80, 0x30, 0x7E])
    found = report(*files, "--dtype", "float8_e4m3fnuz")["tensors"][""]
    assert (found["ulps"], found["changes"]) == ({"1": 1}, {"gained_nan": 1, "lost_nan": 1})
    assert found["farthest"] == {"index": [2], "a": "0x7f", "b": "0x7e", "ulps": 1}


def test_packed_elements_are_refused():
    finished = gradlaw("diff", raw("a", [0x1F]), raw("b", [0x0F]), "--dtype", "float4_e2m1fn")
    assert finished.returncode == 2
    assert "0x1f is no word of float4_e2m1fn" in finished.stderr
