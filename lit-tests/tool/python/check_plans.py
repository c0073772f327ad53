"""Plans, their arrays and submitted calls."""

import asyncio
import copy
from concurrent.futures import ThreadPoolExecutor

import kinds
import numpy as np
from check_arguments import Case, grid, layouts
from numpy.testing import assert_array_equal


class Plans(Case):
    def test_arrays_stay_on_the_device_until_they_are_read(self) -> None:
        with kinds.Plan("opencl") as plan:
            x, y = plan.upload(np.ones(1 << 16, np.float32)), plan.zeros(1 << 16, np.float32)
            plan.warm_up(kinds.saxpy, 1.0, x, y)
            plan.call(kinds.saxpy, 1.0, x, y)
            plan.take_profile()
            for _ in range(10):
                plan.submit(kinds.saxpy, 2, x, y=y)
            profile = plan.take_profile()
            self.assertEqual(profile["kernel_launches"], 10)
            self.assertLess(profile["bytes_to_device"] + profile["bytes_to_host"], 1 << 16)
            plan.move_to("cpu")
            self.assertEqual(plan.device, "cpu")
            assert_array_equal(y.read(), np.full(1 << 16, 21, np.float32), strict=True)
            self.assertRegex(plan.keep_fastest(kinds.saxpy, 1.0, x, y, among=["cpu", "opencl"]), "cpu|opencl")
            self.assertEqual(np.asarray(y)[0], 21)

    def test_results_feed_later_calls(self) -> None:
        plan, given = kinds.Plan("cpu"), grid()
        first = plan.submit(kinds.transpose, given)
        given[...] = 0
        second = plan.submit(kinds.transpose, first.results)
        kept = plan.call_on_device(kinds.transpose, second.results)
        self.assertTrue(first.is_done())
        self.assertEqual((kept.shape, kept.dtype), ((4, 3), np.float32))
        assert_array_equal(second.read(), grid())
        assert_array_equal(plan.call(kinds.transpose, kept), grid())
        picked = plan.submit(kinds.pick, [5, 6], plan.upload(1)).results
        self.assertEqual(plan.call(kinds.echo, True, 0, 0, 0, 0, 0, picked, 0)[6], 6)

        async def awaited() -> float:
            return await plan.submit(kinds.pick, [5, 6], 0)

        self.assertEqual(asyncio.run(awaited()), 5)

    def test_arrays_take_any_layout_and_type(self) -> None:
        plan = kinds.Plan("cpu")
        array = plan.zeros((3, 4), "float32")
        for step, given in enumerate(layouts(grid())):
            assert_array_equal(plan.upload(given).read(), grid(), strict=True)
            given += step
            array.write(given)
            assert_array_equal(array.read(), grid() + step)
        self.refuses("shape", array.write, grid(4, 3))
        self.refuses("float64", array.write, np.zeros((3, 4)))
        self.refuses("300 does not fit u8", plan.upload, np.array([300]), np.uint8)
        self.refuses("complex", plan.zeros, 1, complex)
        self.refuses("negative", plan.zeros, -1, np.int8)
        self.refuses("at most 8", plan.zeros, (1,) * 9, np.int8)
        self.refuses("Point or Twin", plan.zeros, 1, [("x", "f4"), ("y", "f4")])
        self.assertEqual(plan.upload(np.array([0x3FC0], np.uint16).view(kinds.bfloat16)).item(), 1.5)
        bodies = plan.upload([(True, (1, 2), 0.5, [3, 4])], kinds.Body)
        twin, _ = plan.submit(kinds.shift, bodies, plan.upload((10, 20), kinds.Point)).read()
        self.assertEqual((twin["x"], bodies.read()["at"]["x"][0], bodies.read()["speed"][0, 1]), (20, 11, 4.5))

    def test_a_submitted_failure_is_raised_by_its_call_its_result_and_its_plan(self) -> None:
        plan = kinds.Plan("cpu")
        call = plan.submit(kinds.pick, [1], 3)
        for wait in (plan.wait, call.wait, call.read, call.results.read):
            self.assertRaisesRegex(kinds.RunError, "kinds.het", wait)
        plan.wait()

    def test_misuse_is_an_error(self) -> None:
        plan, other = kinds.Plan("cpu"), kinds.Plan("cpu")
        x, closed = plan.zeros(2, np.float32), plan.zeros(2, np.float32)
        closed.close()
        closed.close()
        self.refuses("`x`", plan.submit, kinds.pick, closed, 0)
        self.refuses("`x`", other.call, kinds.pick, x, 0)
        self.refuses("`x`", plan.submit, kinds.pick, plan.zeros(2, np.int32), 0)
        self.refuses("`at`", plan.submit, kinds.pick, x, 2**63)
        self.refuses("`y`", plan.submit, kinds.saxpy, 1.0, x, np.zeros(2, np.float32))
        self.refuses("function", plan.call, print)
        self.refuses("memory_limit", plan.limit_memory, -1)
        self.refuses("device", kinds.Plan, "cpu\0")
        self.refuses("quantum", plan.move_to, "quantum")
        self.assertRaisesRegex(TypeError, "pick.*at", plan.submit, kinds.pick, x)
        self.assertRaises(kinds.Error, kinds.Plan, "opencl:99")
        self.assertRaises(kinds.Error, plan.zeros, 2**61, np.float64)
        self.assertRaises(TypeError, copy.copy, x)
        plan.close()
        for use in (closed.read, x.read, plan.wait, lambda: plan.call(kinds.pick, [1], 0)):
            self.assertRaises(kinds.InputError, use)
        kinds.default_plan().close()
        self.assertEqual(kinds.pick(kinds.default_plan().upload([4], np.float32), 0), 4)

    def test_threads_share_a_plan(self) -> None:
        plan = kinds.Plan("cpu")
        ones, total = plan.upload(np.ones(100, np.float32)), plan.zeros(100, np.float32)

        def work(index: int) -> float:
            plan.submit(kinds.saxpy, 1.0, ones, total)
            plan.call(kinds.saxpy, 1.0, ones, total)
            return float(kinds.transpose(grid() + index)[0, 0])

        with ThreadPoolExecutor(4) as threads:
            self.assertEqual(list(threads.map(work, range(200))), list(range(200)))
        assert_array_equal(total.read(), 400)
