"""Named arrays, exchanged with the safetensors package and with NumPy."""

import gzip
import json
import struct
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from safetensors.numpy import load_file, save_file


@pytest.mark.parametrize(("path", "load"), [("out.safetensors", load_file), ("out.npz", np.load)])
def test_a_record_is_saved_under_dotted_names(marlin, path, load):
    record = "(keep = [1, 0, 1] > 0, layers = List((W = f32([1, 2; 3, 4; 5, 6]).t), (W = eye(3))), pair = (7, 0.1))"
    marlin.output(f'write("{path}", {record})')
    wanted = {
        "keep": np.array([[True, False, True]]),
        "layers.0.W": np.array([[1, 3, 5], [2, 4, 6]], np.float32),
        "layers.1.W": np.eye(3),
        "pair.0": np.array(7),
        "pair.1": np.array(0.1),
    }
    found = load(path)
    assert sorted(found) == sorted(wanted)
    for name, array in wanted.items():
        assert_array_equal(found[name], array, strict=True)
    assert "`tag` is neither" in marlin.run(f'write("{path}", (W = [1], tag = "a"))').stderr
    assert "not as a folder" in " ".join(marlin.run(f'write("{path}/", (W = [1]))').stderr.replace("│", " ").split())
    assert sorted(load(path)) == sorted(wanted)


def test_every_type_is_read_by_name(marlin):
    arrays = {code: np.arange(12).reshape(2, 3, 2).astype(code) for code in "?bBhHiIlLefd"}
    save_file(arrays, "in.safetensors", metadata={"format": "pt"})
    Path("in.safetensors.gz").write_bytes(gzip.compress(Path("in.safetensors").read_bytes()))
    assert marlin.output('print(names("in.safetensors"))') == f"[{', '.join(sorted(arrays))}]\n"
    for code, array in arrays.items():
        wanted = array.reshape(2, 6).astype({"?": "?", "e": "f", "f": "f"}.get(code, "d"))
        for path in ["in.safetensors", "in.safetensors.gz"]:
            assert_array_equal(marlin.matrix(f'read("{path}", name = "{code}")'), wanted, strict=True)
    assert "`name =" in marlin.refusal('read("in.safetensors")')


def by_hand(dtype, shape, length, data):
    header = json.dumps({"x": {"dtype": dtype, "shape": shape, "data_offsets": [0, length]}}).encode()
    return struct.pack("<Q", len(header)) + header + data


def test_bfloat16_and_damaged_files(marlin):
    path, whole = Path("in.safetensors"), by_hand("BF16", [2], 4, b"\x80\x3f\x20\xc0")
    path.write_bytes(whole)
    assert_array_equal(marlin.matrix(f'read("{path}")'), np.array([[1], [-2.5]], np.float32), strict=True)
    huge = by_hand("F64", [2**20, 2**20], 2**43, b"")
    mismatched = by_hand("F32", [3], 4, b"1234")
    for damaged in [whole[:5], whole[:20], whole[:-1], whole + b"\0", b"\xff" * 64, huge, mismatched]:
        path.write_bytes(damaged)
        assert "truncated" in marlin.refusal(f'read("{path}")')
