"""The definition of one row."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.data import Input

if TYPE_CHECKING:
    from harness.hetc import Hetc

BENCHMARKS = Path(__file__).resolve().parents[1]


@dataclass(frozen=True)
class Measurement:
    """The median time, and the results of a first call in the form that a reference gives them."""

    seconds: float
    results: Any
    bytes_moved: int | None = None


class Peer:
    """Something else that computes a workload's results."""

    description: str
    # Whether `warm` is worth a process of its own.
    is_slow_to_start = False

    def warm(self, workload: "Workload") -> None:
        """Fills a cache on disk, so that `measure` starts quickly."""

    def measure(self, workload: "Workload", hetc: "Hetc", device: str) -> Measurement:
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class Workload:
    name: str
    # A file in programs/, without `.het`.
    program: str
    inputs: Mapping[str, Input | bool | int | float]
    # Takes the inputs by name, with floats widened to f64: PyTorch's tensors on a GPU host, else NumPy's arrays.
    # Gives an array for the only result, a tuple for `return0` onwards, or a dict by hetc's names.
    reference: Callable[..., Any]
    # The fastest counts.
    peers: Sequence[Peer]
    # The ratios aimed for, of the peer's time over ours.
    must: float | None
    goal: float
    # The most that |result - reference| / (|reference| + floor) may be for any element.
    tolerance: float
    peer_tolerance: float | None = None
    floor: float = 0.0
    # For `hetc bench`.
    flags: Sequence[str] = ()
    # Whether to time the whole call, from pageable host arrays to host results, and to count the bytes that move.
    from_host: bool = False

    @property
    def source(self) -> Path:
        return BENCHMARKS / "programs" / f"{self.program}.het"

    def arguments(self, convert: Callable[[Input], Any]) -> dict[str, Any]:
        """The inputs, with each array in the form that `convert` gives it."""
        return {name: convert(value) if isinstance(value, Input) else value for name, value in self.inputs.items()}
