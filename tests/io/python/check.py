#!/usr/bin/env python3
# mypy: disable-error-code="import-not-found"
"""check.py EXCHANGE: NumPy, safetensors and TensorBoard write files for Reel, and read what Reel writes."""

import io
import itertools
import signal
import subprocess
import sys
import tempfile
import unittest
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from tensorboard.backend.event_processing import event_accumulator, plugin_event_accumulator

EXCHANGE = sys.argv.pop(1)
TYPES = ["b1", "u1", "i1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "c8", "c16"]
WIDENED = {"u2": "i4", "u4": "i8", "u8": "i8"}
SHAPES = [(), (0,), (2, 0, 3), (5,), (3, 4, 5)]
NAMES = ["", "é猫🐈", 'a "b" \\ c\n', "folder/name", "x.npy", " ", "\x01\x7f"]
Arrays = dict[str, Any]


def sample(code: str, shape: tuple[int, ...]) -> Any:
    """Random bits, NaNs with payloads among them."""
    bits = np.random.default_rng(0).bytes(int(np.prod(shape)) * np.dtype(code).itemsize)
    array = np.frombuffer(bits, "u1" if code == "b1" else code).reshape(shape)
    return np.array(array > 127 if code == "b1" else array >> 1 if code == "u8" else array)


def as_loaded(array: Any) -> Any:
    code = array.dtype.str[1:]
    return array.astype(WIDENED.get(code, code))


def assorted(types: list[str]) -> Arrays:
    arrays = {f"{code} {shape}": sample(code, shape) for code in types for shape in SHAPES}
    return arrays | {name: sample("f4", (2,)) for name in NAMES} | {"large": sample("f4", (600, 1001))}


class Unseekable(io.BytesIO):
    """Makes zipfile put each entry's sizes after its data, as it does for a pipe."""

    def seek(self, offset: int, whence: int = 0) -> int:
        raise OSError


class Exchange(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def run_reel(self, *words: object) -> subprocess.CompletedProcess[str]:
        return subprocess.run([EXCHANGE, *map(str, words)], capture_output=True, text=True, check=False)

    def convert(self, source: Path, name: str) -> Path:
        result = self.run_reel("convert", source, self.folder / name)
        self.assertEqual(result.returncode, 0, result.stderr)
        return self.folder / name

    def assert_loaded(self, actual: Arrays, written: Arrays) -> None:
        self.assertCountEqual(actual, written)
        for name, array in written.items():
            got, expected = actual[name], as_loaded(array)
            self.assertEqual((got.dtype, got.shape), (expected.dtype, expected.shape), name)
            self.assertTrue(got.tobytes() == expected.tobytes(), name)

    def read_npz(self, path: Path) -> Arrays:
        with zipfile.ZipFile(path) as archive, np.load(path) as arrays:
            self.assertIsNone(archive.testzip())
            return {name.removesuffix(".npy"): arrays[name] for name in archive.namelist()}

    def test_npy(self) -> None:
        source = self.folder / "in.npy"
        versions = itertools.cycle([(1, 0), (2, 0), (3, 0)])
        for code, (byte_order, order) in itertools.product(TYPES, [("<", "C"), (">", "F")]):
            array = sample(code, (3, 4, 5)).astype(byte_order + code, order=order)
            with source.open("wb") as file:
                np.lib.format.write_array(file, array, version=next(versions))
            self.assert_loaded({"x": np.load(self.convert(source, "out.npy"))}, {"x": array})

    def test_npz(self) -> None:
        source = self.folder / "in.npz"
        arrays = assorted(TYPES)
        arrays |= {f"{name} >F": x.astype(x.dtype.newbyteorder(">"), order="F") for name, x in arrays.items()}
        for save, target in [(np.savez, "compressed.npz"), (np.savez_compressed, "out.npz")]:
            save(source, **arrays)
            self.assert_loaded(self.read_npz(self.convert(source, target)), arrays)
        np.savez(source)
        self.assertEqual(self.read_npz(self.convert(source, "out.npz")), {})

    def test_npz_with_zip64_directory(self) -> None:
        arrays = {str(i): np.array(i) for i in range(66_000)}
        np.savez(self.folder / "in.npz", **arrays)
        target = self.convert(self.convert(self.folder / "in.npz", "out.npz"), "out.safetensors")
        self.assert_loaded(safetensors.numpy.load_file(target), arrays)
        with np.load(self.folder / "out.npz") as written:
            self.assertEqual((len(written), written["65999"]), (66_000, 65_999))

    def test_npz_streamed_or_zipped_by_hand(self) -> None:
        source, stream, arrays = self.folder / "in.npz", Unseekable(), {"a": sample("f4", (9,))}
        np.savez_compressed(stream, **arrays)
        source.write_bytes(stream.getvalue())
        with zipfile.ZipFile(source, "a") as archive:
            archive.mkdir("folder")
            archive.writestr("__MACOSX/._a.npy", "attributes")
        self.assert_loaded(self.read_npz(self.convert(source, "out.npz")), arrays)

    def test_safetensors(self) -> None:
        source = self.folder / "in.safetensors"
        arrays, metadata = assorted(TYPES[:-1]), {name: name for name in NAMES}
        safetensors.numpy.save_file(arrays, source, metadata)
        target = self.convert(source, "out.safetensors")
        self.assert_loaded(safetensors.numpy.load_file(target), arrays)
        with safetensors.safe_open(target, "np") as file:
            self.assertEqual(file.metadata(), metadata)
        # Python orders metadata at random; without any, its bytes are Reel's.
        expected = safetensors.numpy.save({name: as_loaded(array) for name, array in arrays.items()})
        self.assertTrue(self.convert(self.convert(source, "out.npz"), target.name).read_bytes() == expected)

    def test_arrays_that_are_not_numbers(self) -> None:
        source = self.folder / "in.npz"
        for cause, array in {
            "Python objects": np.array([{}], object),
            "strings": np.array(["a"]),
            "structured": np.zeros(2, [("猫", "f4")]),
            "dates": np.array(["2020"], "M8[D]"),
            "does not fit int64": np.array([2**63], "u8"),
        }.items():
            np.savez(source, good=np.ones(2), bad=array)
            self.assertRegex(self.run_reel("convert", source, "").stderr, f'in.npz: entry "bad": .*{cause}')

    def test_tensorboard_shows_a_killed_and_resumed_run_once(self) -> None:
        live = event_accumulator.EventAccumulator(str(self.folder))
        values: list[float] = []
        for first, end, value in [(0, 150, 0.5), (130, 200, 1.5), (180, 190, 2.5)]:
            self.assertEqual(self.run_reel("log", self.folder, first, end, value).returncode, -signal.SIGKILL)
            values[first:] = [value] * (end - first)
            scalars = live.Reload().Scalars("train/loss")
            self.assertEqual([(event.step, event.value) for event in scalars], list(enumerate(values)))
        # The server reads through this one.
        served = plugin_event_accumulator.EventAccumulator(str(self.folder)).Reload().Tensors("précision 猫")
        self.assertEqual([(e.step, e.tensor_proto.float_val[0]) for e in served], [(i, i) for i in range(190)])


if __name__ == "__main__":
    unittest.main()
