"""The exchange with PyTorch, which needs an NVIDIA GPU. docs/python.md gives the command."""

import unittest
from pathlib import Path
from typing import Any

import hetc
import torch

kinds: Any = hetc.load(Path(__file__).with_name("kinds.het"), targets=["ptx", "cpu"])
COUNT = 1 << 22


def delay() -> None:
    """Keeps PyTorch's current stream busy, so that work which does not wait for it runs too early."""
    torch.cuda._sleep(200_000_000)


class Exchange(unittest.TestCase):
    def setUp(self) -> None:
        self.plan = kinds.Plan("cuda")
        self.addCleanup(self.plan.close)

    def assert_equal(self, result: Any, expected: Any) -> None:
        torch.testing.assert_close(result, expected, rtol=0, atol=0)

    def test_tensors_pass_without_a_copy(self) -> None:
        grid = torch.rand(1024, 2048, device="cuda")
        result = self.plan.call(kinds.transpose, grid)
        first, second = torch.from_dlpack(result), torch.from_dlpack(result)
        profile = self.plan.take_profile()
        self.assertLess(profile["bytes_to_device"] + profile["bytes_to_host"], 4096)
        self.assertEqual(first.data_ptr(), second.data_ptr())
        self.plan.close()
        self.assert_equal(first, grid.T)

    def test_a_plain_call_takes_tensors(self) -> None:
        grid = torch.rand(5, 7, device="cuda")
        self.assert_equal(torch.from_dlpack(kinds.transpose(grid)), grid.T)
        self.assert_equal(torch.from_dlpack(kinds.transpose(grid.cpu())), grid.T.cpu())

    def test_calls_keep_the_order_of_any_stream(self) -> None:
        for stream in (torch.cuda.default_stream(), torch.cuda.Stream()):
            for run in (self.plan.call, self.plan.submit):
                with torch.cuda.stream(stream):
                    x, y = torch.zeros(COUNT, device="cuda"), torch.zeros(COUNT, device="cuda")
                    run(kinds.saxpy, 2.0, x, y)
                    delay()
                    x += 3
                    run(kinds.saxpy, 2.0, x, y)
                    x.zero_()
                    self.assert_equal(y, torch.full_like(y, 6))

    def test_a_result_outlasts_the_work_that_was_queued_on_it(self) -> None:
        grid = torch.rand(1024, 1024, device="cuda")
        zeros = self.plan.zeros((1024, 1024), "float32")
        result = torch.from_dlpack(self.plan.call(kinds.transpose, grid))
        delay()
        copy = result.clone()
        del result
        self.plan.call_on_device(kinds.transpose, zeros)
        self.assert_equal(copy, grid.T)

    def test_strided_offset_and_aliased_tensors(self) -> None:
        for x, y in [(slice(1, 1001), slice(2003, 3003)), (slice(0, 1000), slice(1, 1001)), (slice(0, None, 2),) * 2]:
            values = torch.arange(4000.0, device="cuda")
            expected = values.clone()
            expected[y] += values[x]
            self.plan.call(kinds.saxpy, 1.0, values[x], values[y])
            self.assert_equal(values, expected)

    def test_a_negated_view_keeps_its_sign(self) -> None:
        view = torch.rand(3, 4, device="cuda", dtype=torch.complex64).conj().imag
        self.assert_equal(torch.from_dlpack(self.plan.call(kinds.transpose, view)), view.T)

    def test_bf16(self) -> None:
        x = torch.rand(1000, device="cuda", dtype=torch.bfloat16)
        y = torch.zeros_like(x)
        _, result = self.plan.call(kinds.same_halves, 0, x, y)
        self.assert_equal([torch.from_dlpack(result), y], [x, x])

    def test_a_wrong_tensor_is_refused(self) -> None:
        for wrong in (torch.zeros(2, 2, device="cuda").double(), torch.zeros(2, 2, device="cuda", requires_grad=True)):
            self.assertRaisesRegex(hetc.InputError, "`a`", self.plan.call, kinds.transpose, wrong)


if __name__ == "__main__":
    unittest.main()
