#!/usr/bin/env python3
"""Checks that each folder of src/reel includes only the folders that it may know of."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

SOURCES = Path(__file__).resolve().parent.parent / "src" / "reel"
MAY_INCLUDE: dict[str, set[str]] = {
    "core": set(),
    "cpu": {"core"},
    "cuda": {"core"},
    "autograd": {"core"},
    "ops": {"core", "autograd"},
    "check": {"core", "autograd", "ops"},
    "io": {"core", "cpu", "autograd", "ops"},
    "inspect": {"core", "autograd", "ops", "io"},
    "program": {"core", "autograd", "ops"},
    "nn": {"core", "autograd", "ops", "io"},
}
TENSOR_HEADERS = {"core/tensor.h", "core/tensor_impl.h", "core/make_tensor.h", "core/storage.h"}
KERNEL_HEADERS = {"core/calls.h", "core/backend.h", "core/backends.h", "ops/op.h"}
MUST_NOT_INCLUDE: dict[str, set[str]] = {
    "cpu": TENSOR_HEADERS,
    "cuda": TENSOR_HEADERS,
    "autograd": KERNEL_HEADERS,
    "nn": KERNEL_HEADERS,
}


def violations() -> Iterator[str]:
    for path in sorted(file for file in SOURCES.glob("*/**/*") if file.is_file()):
        name = path.relative_to(SOURCES)
        layer = name.parts[0]
        if layer not in MAY_INCLUDE:
            yield f"{name}: the folder {layer} has no place among the layers"
            continue
        for header in re.findall(r'^#\s*include [<"]reel/(.+)[>"]', path.read_text(encoding="utf-8"), re.MULTILINE):
            if header.split("/")[0] not in MAY_INCLUDE[layer] | {layer} or header in MUST_NOT_INCLUDE.get(layer, ()):
                yield f"{name}: {layer} must not include {header}"


def main() -> int:
    found = list(violations())
    print("\n".join(found) or "Every include respects the layers.")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
