"""The exchanges with CuPy and JAX, which need an NVIDIA GPU. docs/python.md gives the command."""

import unittest
from pathlib import Path
from typing import Any

import cupy
import hetc
import jax
import jax.numpy as jnp
import numpy as np

kinds: Any = hetc.load(Path(__file__).with_name("kinds.het"), targets=["ptx", "cpu"])
COUNT = 1 << 22
# Keeps CuPy's current stream busy, so that work which does not wait for it runs too early.
DELAY = 'extern "C" __global__ void delay() { for (long long at = clock64(); clock64() - at < 200000000;) {} }'


class Exchange(unittest.TestCase):
    def setUp(self) -> None:
        self.plan = kinds.Plan("cuda")
        self.addCleanup(self.plan.close)

    def test_arrays_pass_without_a_copy(self) -> None:
        grid = np.random.default_rng(0).random((1024, 2048), np.float32)
        for library, to_host in ((cupy, cupy.asnumpy), (jnp, np.asarray)):
            with self.subTest(library.__name__):
                result = library.from_dlpack(self.plan.call(kinds.transpose, library.asarray(grid)))
                profile = self.plan.take_profile()
                self.assertLess(profile["bytes_to_device"] + profile["bytes_to_host"], 4096)
                np.testing.assert_array_equal(to_host(result), grid.T)

    def test_calls_keep_the_order_of_any_cupy_stream(self) -> None:
        delay = cupy.RawKernel(DELAY, "delay")
        for stream in (cupy.cuda.Stream.null, cupy.cuda.Stream(non_blocking=True)):
            with stream:
                x, y = cupy.zeros(COUNT, "float32"), cupy.zeros(COUNT, "float32")
                for _ in range(2):
                    delay((1,), (1,), ())
                    x += 3
                    self.plan.call(kinds.saxpy, 2.0, x, y)
                np.testing.assert_array_equal(y.get(), 18)

    def test_a_call_waits_for_the_jax_array(self) -> None:
        slow = jax.jit(lambda x: jax.lax.fori_loop(0, 2000, lambda _, it: it + 1, x))
        result = self.plan.call(kinds.transpose, slow(jnp.zeros((2048, 2048))))
        np.testing.assert_array_equal(result.read(), 2000)

    def test_a_jax_array_is_not_mut(self) -> None:
        self.assertRaisesRegex(hetc.InputError, "`y`", self.plan.call, kinds.saxpy, 1.0, jnp.ones(4), jnp.ones(4))


if __name__ == "__main__":
    unittest.main()
