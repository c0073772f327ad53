"""DLPack, with NumPy as the other library. Host memory stands in for a GPU's; pytorch_on_cuda.py uses a real one."""

import ctypes
import gc
import weakref
from typing import Any
from unittest import mock

import kinds
import numpy as np
from _hetc_v1 import dlpack
from check_arguments import Case, grid
from numpy.testing import assert_array_equal


class Foreign:
    """Offers an array through DLPack alone."""

    def __init__(self, array: Any, device: int = dlpack.CPU) -> None:
        self.array, self.device, self.stream = array, (device, 0), None

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.device

    def __dlpack__(self, *, stream: Any = None, max_version: Any = None) -> Any:
        self.stream = stream
        return dlpack.capsule(self.array, self.device, max_version, is_copy=False)


class Unversioned(Foreign):
    def __dlpack__(self, *, stream: Any = None) -> Any:  # type: ignore[override]
        return self.array.__dlpack__()


class OnTheHost(Case):
    def test_arrays_are_used_in_place_and_let_go(self) -> None:
        for kind in (Foreign, Unversioned):
            first, second = grid(), -grid(6, 4)
            kinds.exchange(kind(first), kind(second[::-2]))
            assert_array_equal([first, second[::-2]], [-grid(6, 4)[::-2], grid()])
            assert_array_equal(kinds.transpose(kind(grid().T)), grid())
            self.assertEqual(kinds.transpose(kind(grid(0, 2))).shape, (2, 0))
            alive = weakref.ref(first)
            del first
            self.assertIsNone(alive())

    def test_a_wrong_array_is_refused(self) -> None:
        fixed = grid()
        fixed.flags.writeable = False
        self.refuses("`a`.*read-only", kinds.exchange, Foreign(fixed), grid())
        self.refuses("`a`.*float64", kinds.transpose, Foreign(np.zeros((2, 2))))
        self.refuses("`a`.*no type", kinds.transpose, Foreign(np.zeros((2, 2), complex)))
        self.refuses("`a`.*type 10", kinds.transpose, Foreign(grid(), device=10))
        self.refuses("`a`.*cuda:0", kinds.Plan("cpu").call, kinds.transpose, Foreign(grid(), dlpack.CUDA))

    def test_a_lent_array_is_shared_and_outlives_its_plan(self) -> None:
        for device in ("cpu", "opencl"):
            with kinds.Plan(device) as plan:
                y = plan.zeros(4, np.float32)
                plan.submit(kinds.saxpy, 2.0, [1, 2, 3, 4], y)
                shared, copied = np.from_dlpack(y), np.from_dlpack(y, copy=True)
                shared[0] = 10
                plan.call(kinds.saxpy, 1.0, [1, 1, 1, 1], y)
                self.assertRaises(BufferError, y.__dlpack__, dl_device=(dlpack.CUDA, 0))
                self.assertRaises(BufferError, plan.zeros(1, kinds.Point).__dlpack__)
                self.assertEqual(np.from_dlpack(plan.zeros((0, 2), bool)).shape, (0, 2))
            del y
            gc.collect()
            assert_array_equal([shared, copied], [[11, 5, 7, 9], [2, 4, 6, 8]])

    def test_bf16_has_its_own_code(self) -> None:
        lent = dlpack.Tensor(kinds.Plan("cpu").upload([1.5, -2], kinds.bfloat16), None).in_place()
        self.assertEqual(kinds.same_halves(0, Foreign(lent), np.zeros(2, np.float32))[1].tolist(), [1.5, -2])


class OnAPretendedGpu(Case):
    def setUp(self) -> None:
        """A borrowed array becomes a copy, which `give_back` returns to where it came from."""
        self.plan = kinds.Plan("cpu")
        self.borrowed: list[tuple[Any, Any, bool]] = []

        def borrow(tensor: Any, element: Any, shape: Any, is_written: bool) -> Any:
            memory = np.ndarray(shape, element.stored, (ctypes.c_char * tensor.size).from_address(tensor.start))
            self.borrowed.append((memory, self.plan.upload(memory), is_written))
            return self.borrowed[-1][1]

        self.enterContext(mock.patch.multiple(self.plan, _borrow=borrow, _stream=lambda: 77))

    def give_back(self) -> None:
        for memory, array, is_written in self.borrowed:
            if is_written:
                memory[...] = array.read()

    def test_a_dense_tensor_is_borrowed_on_our_stream_and_results_stay(self) -> None:
        tensor = Foreign(grid(), dlpack.CUDA)
        result = self.plan.call(kinds.transpose, tensor)
        self.assertEqual((tensor.stream, self.borrowed[0][0].ctypes.data), (77, tensor.array.ctypes.data))
        assert_array_equal(result.read(), grid().T)

    def test_strided_and_aliased_tensors_go_by_the_host(self) -> None:
        values = np.arange(8, dtype=np.float32)
        self.plan.call(kinds.saxpy, 1.0, Foreign(values[:4], dlpack.CUDA), Foreign(values[::-2], dlpack.CUDA))
        self.give_back()
        assert_array_equal(values, [0, 4, 2, 5, 4, 6, 6, 7])
        both = Foreign(grid(), dlpack.CUDA)
        self.refuses("`b`: it overlaps `a`", self.plan.call, kinds.exchange, both, both)
