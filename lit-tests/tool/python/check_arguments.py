"""Plain calls, with arguments of every form."""

import array
import gc
import unittest
from types import SimpleNamespace
from typing import Any

import kinds
import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.testing import assert_array_equal


def grid(rows: int = 3, columns: int = 4) -> Any:
    return np.arange(rows * columns, dtype=np.float32).reshape(rows, columns)


def layouts(values: Any) -> list[Any]:
    """Writable copies of the values, each laid out in another way."""
    misaligned = np.zeros(values.nbytes + 1, np.uint8)[1:].view(values.dtype).reshape(values.shape)
    misaligned[...] = values
    strided, swapped = np.repeat(values, 2, axis=-1)[..., ::2], values.astype(values.dtype.newbyteorder())
    return [values.copy(), misaligned, strided, swapped, values[::-1].copy()[::-1], np.array(values, order="F")]


class Case(unittest.TestCase):
    def refuses(self, message: str, function: Any, *arguments: Any) -> None:
        with self.assertRaisesRegex(kinds.InputError, message):
            function(*arguments)


class Conversions(Case):
    def test_masked_values_are_refused_wherever_they_are(self) -> None:
        self.refuses("`at`.*masked", kinds.pick, [1, 2], np.ma.array(1, mask=True))
        self.refuses("`a`.*masked", kinds.saxpy, np.ma.masked, [1], np.ones(1, np.float32))
        self.refuses("`x`.*masked", kinds.pick, [1, np.ma.masked], 0)
        self.refuses("`a`.*masked", kinds.transpose, [[1, 2], np.ma.array([1, 2], mask=[False, True])])
        bodies = np.ma.array(np.zeros(2, kinds.Body))
        self.refuses("`by`.*masked", kinds.shift, bodies, {"x": 1, "y": np.ma.masked})
        self.assertEqual(kinds.shift(bodies, (1, 2))[0].tolist(), (2, 1))
        bodies["weight"][1] = np.ma.masked
        self.refuses("`bodies`.*masked", kinds.shift, bodies, (1, 2))

    def test_times_are_not_numbers(self) -> None:
        self.refuses("`at`.*timedelta64", kinds.pick, [1, 2], np.timedelta64(1, "ns"))
        self.refuses("`x`.*datetime64", kinds.same_words, [np.datetime64(1, "ns")])

    def test_any_failure_names_the_parameter(self) -> None:
        class Lazy:
            def __array__(self, *arguments: Any, **keywords: Any) -> Any:
                raise RuntimeError("not computed")

        released = memoryview(b"abcd")
        released.release()
        self.refuses("`x`.*released", kinds.same_bytes, released)
        self.refuses("`x`.*not computed", kinds.pick, Lazy(), 0)
        self.refuses("`x`.*not computed", kinds.pick, [Lazy()], 0)
        self.refuses(r"`bodies`.*at: \{x: float32, y: float32\}.*speed: float64\[2\]", kinds.shift, grid()[0], (1, 2))
        self.refuses("different lengths", kinds.Plan("cpu").upload, [[1], [1, 2]])


class Arrays(Case):
    def test_any_layout_gives_the_same_answer(self) -> None:
        for given in [*layouts(grid()), grid().tolist(), memoryview(grid()), list(grid())]:
            assert_array_equal(kinds.transpose(given), grid().T, strict=True)
        assert_array_equal(kinds.transpose(a=np.broadcast_to(np.float32(7), (2, 3))), np.full((3, 2), 7))
        self.assertEqual(kinds.transpose(grid(0, 5)).shape, (5, 0))
        self.assertEqual(kinds.same_bytes(b"abc").tobytes(), b"abc")

    def test_a_mut_array_of_any_layout_is_written(self) -> None:
        for first, second in zip(layouts(grid()), layouts(-grid())[::-1]):
            kinds.exchange(first, second)
            assert_array_equal([first, second], [-grid(), grid()])
        plain = array.array("f", [1, 2])
        kinds.saxpy(2, [1, 1], plain)
        self.assertEqual(list(plain), [3, 4])

    def test_an_input_keeps_its_value_though_a_mut_array_overlaps_it(self) -> None:
        for step in (1, 2):
            values = np.arange(9, dtype=np.float32)
            expected = values.copy()
            expected[step::step] += values[:-step:step]
            kinds.saxpy(1.0, values[:-step:step], values[step::step])
            assert_array_equal(values, expected)

    def test_mut_arrays_may_interleave_but_not_overlap(self) -> None:
        both = grid()
        kinds.exchange(both[:, ::2], both[:, 1::2])
        assert_array_equal(both, grid()[:, [1, 0, 3, 2]])
        for first, second in [(both, both), (both[:2], both[1:]), (both[:, :2], both[:, 1:3])]:
            self.refuses("`b`: it overlaps `a`", kinds.exchange, first, second)
        for strides in [(4, 4), (16, 0), (0, 4)]:
            self.refuses("`a`.*overlap one another", kinds.exchange, as_strided(both, (3, 4), strides), grid())
        assert_array_equal(both, grid()[:, [1, 0, 3, 2]])

    def test_a_wrong_array_is_refused_by_name_and_nothing_runs(self) -> None:
        x, y = np.ones(3, np.float32), np.ones(3, np.float32)
        self.refuses("`x`.*f32.*float64", kinds.saxpy, 1, np.ones(3), y)
        self.refuses("`x`.*rank 1", kinds.saxpy, 1, grid(), y)
        self.refuses("`y`", kinds.saxpy, 1, x[:2], y)
        self.refuses("`y`.*read-only", kinds.saxpy, 1, x, np.frombuffer(bytes(12), np.float32))
        self.refuses("`y`.*`mut`.*list", kinds.saxpy, 1, x, [1, 2, 3])
        self.refuses("`x`.*masked", kinds.saxpy, 1, np.ma.array(x, mask=[False, True, False]), y)
        for wrong in (None, "123", ["1", "2", "3"], [1, None, 3], [1j, 2, 3], [[1], 2, 3], 5, {1, 2, 3}):
            self.refuses("`x`", kinds.saxpy, 1, wrong, y)
        assert_array_equal(y, x)

    def test_a_result_is_not_copied_and_lives_as_long_as_its_views(self) -> None:
        result = kinds.transpose(grid(200, 200))
        self.assertTrue(result.flags.writeable and not result.flags.owndata)
        row = result[1]
        del result
        gc.collect()
        kinds.transpose(-grid(200, 200))
        assert_array_equal(row, grid(200, 200)[:, 1])

    def test_a_failed_check_gives_its_place(self) -> None:
        with self.assertRaisesRegex(kinds.RunError, "7") as caught:
            kinds.pick([1, 2], 7)
        with open(caught.exception.file, encoding="utf-8") as source:
            self.assertIn("fn pick", source.readlines()[caught.exception.line - 1])
        self.assertEqual(kinds.pick([1, 2], 1), 2)


class Numbers(Case):
    EXTREMES = (True, -128, 65535, -(2**63), 2**64 - 1, 65504.0, -0.5, 0.1)

    def test_numbers_come_back_as_they_went(self) -> None:
        for given in (self.EXTREMES, [np.array(it)[()] for it in self.EXTREMES], map(np.array, self.EXTREMES)):
            self.assertEqual([(it, type(it)) for it in kinds.echo(*given)], [(it, type(it)) for it in self.EXTREMES])
        self.assertEqual(kinds.echo(False, 0, 0, 0, 0, 1e6, -1e300, 10**400)[5:], (np.inf, -np.inf, np.inf))

    def test_a_number_that_does_not_fit_is_refused(self) -> None:
        wrong: dict[str, list[Any]] = {
            "a": [1, None],
            "b": [128, -129, 1.0],
            "c": [-1],
            "d": [2**63, 10**5000],
            "e": [2**64],
            "g": ["1", [1]],
        }
        for name, values in wrong.items():
            for value in values:
                self.refuses(f"`{name}`", kinds.echo, *(dict(zip("abcdefgh", self.EXTREMES)) | {name: value}).values())

    def test_lists_convert_exactly(self) -> None:
        self.assertEqual(kinds.same_words([2**64 - 1, 1, np.int8(2)]).tolist(), [2**64 - 1, 1, 2])
        self.assertEqual(kinds.same_bytes(range(3)).tolist() + kinds.same_bytes([]).tolist(), [0, 1, 2])
        self.refuses("`x`: 256 does not fit u8", kinds.same_bytes, [1, 256])
        self.refuses("`x`: -1 does not fit u64", kinds.same_words, [2**63, -1])
        self.refuses("`x`.*1.5", kinds.same_bytes, [1, 1.5])

    def test_any_byte_but_zero_is_true_and_a_mut_scalar_is_an_array(self) -> None:
        total = np.array(10)
        kinds.count(np.array([0, 1, 2, 255], np.uint8).view(bool), total)
        self.assertEqual(total, 13)
        for wrong in (10, np.int64(10)):
            self.refuses(r"`total`.*np.zeros\(\(\), np.int64\)", kinds.count, [True], wrong)

    def test_bf16_rounds_once_and_comes_back_as_float32(self) -> None:
        given = np.array([1 + 2**-8, 1 + 3 * 2**-8, 1 + 2**-8 + 2**-40, -(1 + 3 * 2**-8 - 2**-40), np.nan, 1e39, -0.0])
        rounded = np.array([1, 1 + 2**-6, 1 + 2**-7, -(1 + 2**-7), np.nan, np.inf, -0.0], np.float32)
        bits, wide = np.zeros(7, kinds.bfloat16), np.zeros(7, np.float32)
        scalar, result = kinds.same_halves(given[2], given.tolist(), bits)
        self.assertEqual(scalar, rounded[2])
        assert_array_equal(result, rounded, strict=True)
        assert_array_equal(bits.view(np.uint16), rounded.view(np.uint32) >> 16)
        kinds.same_halves(0, bits, wide)
        assert_array_equal(wide, rounded)
        self.refuses("`x`.*bf16", kinds.same_halves, 0, bits.view(np.uint16), wide)


class Structs(Case):
    def test_records_convert_by_their_fields_names(self) -> None:
        packed = [("speed", ">f8", 2), ("weight", "f4"), ("alive", "?"), ("at", [("y", "f4"), ("x", "f4")])]
        points = [(1, 2), {"y": 2, "x": 1}, SimpleNamespace(x=1, y=2), np.array((1, 2), kinds.Point)[()]]
        for dtype, by in zip([kinds.Body, packed] * 2, points):
            bodies = np.zeros(3, dtype)
            bodies["alive"].view(np.uint8)[:], bodies["weight"] = [0, 1, 9], 1.5
            twin, before = kinds.shift(bodies, by)
            self.assertEqual((twin["x"], twin["y"], before.dtype), (2, 1, kinds.Body))
            assert_array_equal(
                [bodies["at"]["x"], before["at"]["x"], before["weight"]], [[0, 1, 1], [0] * 3, [1.5] * 3]
            )
            assert_array_equal(bodies["speed"], [[0, 1.5]] * 3)

    def test_named_results_and_structs_with_sizes_are_named_tuples(self) -> None:
        tally = kinds.tally([True, False])
        self.assertEqual((tally.count, tally.from_.tolist(), len(tally)), (2, [True, False], 2))
        given = {"starts": np.array([0, 2]), "values": np.ones(2, np.float32)}
        rows, count = kinds.double(given, like=SimpleNamespace(starts=[0, 1, 1], values=[5]))
        self.assertEqual((given["values"].tolist(), rows.starts.tolist(), count), ([2, 2], [0, 1, 1], 2))
        plan = kinds.Plan("cpu")
        kept, _ = plan.call_on_device(kinds.double, rows, given)
        self.assertEqual(plan.submit(kinds.double, kept, rows).read()[0].values.tolist(), [10])
        self.assertEqual(kept.values.read().tolist(), [4, 4])
        self.refuses("`like.values`.*no field", kinds.double, given, {"starts": [0]})

    def test_a_wrong_record_is_refused(self) -> None:
        bodies = np.zeros(1, kinds.Body)
        self.refuses("`bodies`.*Body", kinds.shift, np.zeros(1, kinds.Point), (1, 2))
        self.refuses("`by`.*no field `y`", kinds.shift, bodies, {"x": 1})
        self.refuses("`by`.*no field `z`", kinds.shift, bodies, {"x": 1, "y": 1, "z": 1})
        self.refuses("`by`.*2 fields", kinds.shift, bodies, (1, 2, 3))
        self.refuses("`by`: field `x`", kinds.shift, bodies, ("1", 2))
