"""The figures of a run, and their Markdown tables."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass
class Row:
    name: str
    failure: str | None = None


@dataclass(kw_only=True)
class Comparison(Row):
    suite: str
    device: str
    must: float | None
    goal: float
    peer: str | None = None
    hetc_seconds: float | None = None
    peer_seconds: float | None = None
    ratio: float | None = None
    hetc_error: float | None = None
    peer_error: float | None = None
    hetc_bytes: int | None = None
    peer_bytes: int | None = None


@dataclass(kw_only=True)
class Overhead(Row):
    unit: str
    limit: float
    value: float | None = None


@contextmanager
def recording_failure(row: Row) -> Iterator[None]:
    """Keeps one row's failure, of whatever kind, from losing the others."""
    try:
        yield
    except Exception as error:  # noqa: BLE001
        row.failure = f"{type(error).__name__}: {error}"
    print(row, file=sys.stderr, flush=True)


def print_comparisons(caption: str, rows: list[Comparison]) -> None:
    has_bytes = any(row.hetc_bytes is not None for row in rows)

    def cells(row: Comparison) -> list[str]:
        times = [cell(seconds and seconds * 1e3, ".3f") for seconds in (row.hetc_seconds, row.peer_seconds)]
        ratios = ["failed" if row.failure else cell(row.ratio, ".2f"), cell(row.must, ""), cell(row.goal, "")]
        errors = [cell(error, ".0e") for error in (row.hetc_error, row.peer_error)]
        moved = [cell(count, ",") for count in (row.hetc_bytes, row.peer_bytes) if has_bytes]
        return [row.name, row.peer or "-", *times, *ratios, *errors, *moved]

    header = ["Workload", "Peer", "hetc, ms", "Peer, ms", "Ratio", "Must", "Goal", "hetc's error", "Peer's error"]
    print_table(caption, header + ["hetc's bytes", "Peer's bytes"] * has_bytes, [cells(row) for row in rows], 2)


def print_overheads(rows: list[Overhead]) -> None:
    cells = [[f"{row.name}, {row.unit}", cell(row.value, ".1f"), str(row.limit)] for row in rows]
    print_table("Times are for the matrix product, and memory is for saxpy.", ["Figure", "Measured", "Limit"], cells, 1)


def cell(value: float | None, style: str) -> str:
    return "-" if value is None else format(value, style)


def print_table(caption: str, header: list[str], rows: list[list[str]], text_columns: int) -> None:
    if rows:
        lines = [header, ["---"] * text_columns + ["---:"] * (len(header) - text_columns), *rows]
        print(caption, "", *(f"| {' | '.join(line)} |" for line in lines), "", sep="\n", flush=True)
