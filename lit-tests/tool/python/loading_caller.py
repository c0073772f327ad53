"""`hetc.load`, in an empty folder. A compilation needs `cc`, so a load without it on PATH was a cached one."""

import os
import pickle
import unittest
from pathlib import Path
from typing import Any
from unittest import mock

import hetc

check = unittest.TestCase()
Path("scale.het").write_text("const BY = 2;")
Path("-main.het").write_text(
    'import "scale.het";\npub fn pick(x: i64[n], at: i64) -> i64 { return x[at] * scale::BY; }'
)


def load(**flags: Any) -> Any:
    return hetc.load(Path("-main.het"), targets=["cpu"], **flags)


first = load()
check.assertEqual(first.pick([4], 0), 8)
check.assertRaisesRegex(hetc.RunError, "-main.het:2:", first.pick, [4], 1)
check.assertIs(pickle.loads(pickle.dumps(first.pick)), first.pick)

with mock.patch.dict(os.environ, PATH=""):
    check.assertIs(load(), first)
    check.assertRaisesRegex(hetc.CompileError, "`cc`", load, strict_float=True)
    check.assertRaisesRegex(hetc.InputError, "nowhere", load, sizes={"nowhere": 1})

Path("scale.het").write_text("const BY = 3;")
second = load()
check.assertEqual((first.pick([4], 0), second.pick([4], 0)), (8, 12))
# Each library numbers its own arrays, so one's array is foreign to the other.
array = first.Plan("cpu").upload([5])
check.assertIsInstance(array, hetc.Array)
check.assertEqual(second.pick(array, 0), 15)
check.assertRaises(hetc.InputError, first.Plan("cpu").call, second.pick, [1], 0)

Path("scale.het").write_text("const BY = ;")
check.assertRaisesRegex(hetc.CompileError, "scale.het:1:", load)
check.assertRaisesRegex(hetc.InputError, "missing.het", hetc.load, "missing.het")
