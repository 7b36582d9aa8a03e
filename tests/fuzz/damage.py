"""Changes one value of an input and keeps its syntax whole, to get past the first checks."""

import ast
import contextlib
import io
import json
import tomllib
import zipfile

import tomlkit

from gradlaw.spec.ops import OPS

ODD_VALUES = (
    *(None, True, -1, 0, 1, 2, 3, 0.5, 2**31, 2**62, 2**64, 1e308, float("nan"), [], {}),
    *("", "x", "*", "\0", "O", "V0", "S3", "<U1", ">f2", "g", "G", "m8", "T", "F4", "F8_E8M0"),
)


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def _changed(document, dice):
    found = list(places(document))
    (holder, key), (other, other_key) = dice.choice(found), dice.choice(found)
    odd = dice.choices(ODD_VALUES, k=dice.randrange(5))
    if dice.random() < 0.1:
        moved = holder.pop(key)
        if isinstance(holder, dict) and odd:
            holder[str(dice.choice([*odd, other_key, key.upper(), key + ".x"]))] = moved
    else:
        options = [odd, [dice.randrange(-1, 4) for _ in odd], *odd, other[other_key]]
        holder[key] = json.loads(json.dumps(dice.choice(list(OPS) if key == "op" else options)))
    return document


def _json(data, dice):
    return json.dumps(_changed(json.loads(data), dice)).encode()


def _toml(data, dice):
    return tomlkit.dumps(_changed(tomllib.loads(data.decode()), dice)).encode()


def _npy(data, dice):
    end = 10 + int.from_bytes(data[8:10], "little")
    fields = _changed(json.loads(json.dumps(ast.literal_eval(data[10:end].decode()))), dice)
    header = repr(fields).replace("[", "(").replace("]", ",)").replace("(,)", "()")
    header = header.replace("'descr': (", "'descr': [").replace(",), 'fortran", "], 'fortran")
    elements = data[end:] if dice.random() < 0.7 else bytes(dice.choice((0, 1, 2, 4, 8, 16, 32)))
    return data[:8] + len(header).to_bytes(2, "little") + header.encode() + elements


def _npz(data, dice):
    with (
        zipfile.ZipFile(io.BytesIO(data)) as old,
        zipfile.ZipFile(file := io.BytesIO(), "w") as new,
    ):
        chosen = dice.choice(old.infolist())
        for member in old.infolist():
            content = old.read(member)
            new.writestr(member, _npy(content, dice) if member is chosen else content)
    return file.getvalue()


def _safetensors(data, dice):
    end = 8 + int.from_bytes(data[:8], "little")
    header = _json(data[8:end], dice)
    return len(header).to_bytes(8, "little") + header + data[end:]


def with_one_value_changed(data, dice):
    """None if the input is of no syntax that is known here."""
    for change in (_json, _toml, _npy, _npz, _safetensors):
        with contextlib.suppress(Exception):
            return change(data, dice)
    return None
