"""Answers in f64, and how far a side's results are from them. With a GPU, all of this runs there."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from harness.data import BLOCK, Input
from harness.gpu import on_gpu, torch
from harness.workload import Workload

TINY = float(np.finfo(np.float32).tiny)


def library(array: Any) -> Any:
    """NumPy or PyTorch, whichever the array belongs to, for a reference that needs more than operators."""
    return np if isinstance(array, np.ndarray | np.generic) else torch


class Reference:
    def __init__(self, workload: Workload, has_gpu: bool) -> None:
        self.floor, self.has_gpu = workload.floor + TINY, has_gpu
        self.expected = by_name(workload.reference(**workload.arguments(self.widened)))

    def error(self, results: Any) -> float:
        """The largest over all elements of all the results that the reference names, or NaN if any is."""
        got = by_name(results)
        if len(got) == len(self.expected) == 1:
            got = dict(zip(self.expected, got.values(), strict=True))
        errors = [self.array_error(self.placed(got[name]), self.placed(want)) for name, want in self.expected.items()]
        return float(np.max(errors))

    def array_error(self, got: Any, expected: Any) -> float:
        if tuple(got.shape) != tuple(expected.shape):
            raise ValueError(f"a result has shape {tuple(got.shape)}, not {tuple(expected.shape)}")
        got, expected = got.reshape(-1), expected.reshape(-1)
        errors = [0.0]
        for start in range(0, len(got), BLOCK):
            pair = got[start : start + BLOCK], expected[start : start + BLOCK]
            ours, wanted = (part.double() if self.has_gpu else part.astype(np.float64) for part in pair)
            errors.append(float((abs(ours - wanted) / (abs(wanted) + self.floor)).max()))
            # f64 cannot tell large integers apart.
            if all("int" in str(part.dtype) for part in pair) and errors[-1] == 0 and (pair[0] != pair[1]).any():
                errors.append(2.0**-53)
        return float(np.max(errors))

    def widened(self, definition: Input) -> Any:
        array: Any = on_gpu(definition) if self.has_gpu else definition.array()
        if "float" not in definition.type_name:
            return array
        return array.to(torch.float64, copy=True) if self.has_gpu else array.astype(np.float64)

    def placed(self, value: Any) -> Any:
        if not self.has_gpu:
            return np.asarray(value)
        return (value if torch.is_tensor(value) else torch.from_numpy(np.asarray(value))).cuda()


def by_name(results: Any) -> Mapping[str, Any]:
    if isinstance(results, tuple):
        return {f"return{index}": result for index, result in enumerate(results)}
    return results if isinstance(results, Mapping) else {"return": results}
