"""Generated graphs and their files, made on all cores."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

CORES = len(os.sched_getaffinity(0))
# Edges that a thread takes at a time.
PIECE = 1 << 20
# Ranges of sources, which are sorted apart.
RANGES = 64


@dataclass(eq=False)
class Graph:
    """Undirected. Its ids run from 0 without gaps, and it has no self-loops or repeated edges, as in Graphalytics."""

    name: str
    sources: Any
    targets: Any
    folder: Path

    @cached_property
    def vertices(self) -> int:
        return int(max(self.sources.max(), self.targets.max())) + 1

    @cached_property
    def weights(self) -> Any:
        return np.random.default_rng(1).integers(1, 256, len(self.sources), np.uint8)

    @cached_property
    def source(self) -> int:
        counts = np.zeros(self.vertices, np.int64)
        for part in np.array_split(self.sources, RANGES):
            found = np.bincount(part - part.min())
            counts[part.min() :][: len(found)] += found
        return int(counts.argmax())

    @cached_property
    def files(self) -> tuple[Path, Path]:
        """Of its edges and its vertices."""
        edges, vertices = (self.folder / f"graph{len(self.sources)}.{kind}" for kind in "ev")
        ids = np.arange(self.vertices, dtype=np.uint32)
        spelt = numerals(ids, " ")
        weights = numerals(np.arange(256, dtype=np.uint32), "\n")
        write_columns(edges, [(spelt, self.sources), (spelt, self.targets), (weights, self.weights)])
        numerals(ids, "\n").tofile(vertices)
        return edges, vertices


def in_threads(work: Callable[[Any], Any], items: Iterable[Any], threads: int = CORES) -> list[Any]:
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, items))


def rmat(scale: int, edges: int, folder: Path) -> Graph:
    """Graph500's quadrants, 0.57, 0.19, 0.19 and 0.05, and its shuffled ids."""
    shuffled = np.random.default_rng(scale).permutation(1 << scale).astype(np.uint32)
    bounds = np.linspace(0, 1 << scale, RANGES + 1).astype(np.uint64) << 32
    is_used = np.zeros(1 << scale, bool)

    def draw(start: int) -> list[Any]:
        random, count = np.random.default_rng([scale, start]), min(PIECE, edges - start)
        ends = np.zeros((2, count), np.uint32)
        for _ in range(scale):
            percent = random.integers(0, 100, count, np.uint16)
            ends <<= 1
            ends[0] |= percent >= 76
            ends[1] |= (percent >= 57) & (percent < 76) | (percent >= 95)
        ends = shuffled.take(ends)
        pairs = (np.minimum(*ends).astype(np.uint64) << 32 | np.maximum(*ends))[ends[0] != ends[1]]
        pairs.sort()
        return np.split(pairs, pairs.searchsorted(bounds[1:-1]))

    def merge(parts: tuple[Any, ...]) -> Any:
        pairs = np.concatenate(parts)
        pairs.sort()
        is_first = np.ones(len(pairs), bool)
        is_first[1:] = pairs[1:] != pairs[:-1]
        ends = pairs[is_first].view("<u4").reshape(-1, 2).T[::-1]
        is_used[ends] = True
        return ends

    ranges = in_threads(merge, zip(*in_threads(draw, range(0, edges, PIECE)), strict=True))
    number = (np.cumsum(is_used) - 1).astype(np.uint32)
    starts = np.cumsum([0, *(part.shape[1] for part in ranges)])
    ends = np.empty((2, starts[-1]), np.uint32)
    in_threads(lambda at: np.copyto(ends[:, starts[at] : starts[at + 1]], number.take(ranges[at])), range(RANGES))
    return Graph(f"R-MAT {scale}", ends[0], ends[1], folder)


def grid(side: int, folder: Path) -> Graph:
    ids = np.arange(side * side, dtype=np.uint32).reshape(side, side)
    return Graph(f"grid {side}²", np.append(ids[:, :-1], ids[:-1]), np.append(ids[:, 1:], ids[1:]), folder)


def numerals(numbers: Any, after: str) -> Any:
    """In decimal, with leading zeros, so that all have one width."""
    width = len(str(numbers.max()))
    text = np.full((len(numbers), width + 1), ord(after), np.uint8)
    for place in range(width):
        text[:, width - 1 - place] = numbers // 10**place % 10 + ord("0")
    return text.view(f"V{width + 1}").ravel()


def write_columns(path: Path, columns: list[tuple[Any, Any]]) -> None:
    """Each column comes after the numerals for its numbers."""

    def write(start: int) -> None:
        parts = [spelt.take(column[start : start + PIECE]) for spelt, column in columns]
        lines = np.empty(len(parts[0]), [("", part.dtype) for part in parts])
        for name, part in zip(lines.dtype.names or (), parts, strict=True):
            lines[name] = part
        with path.open("r+b") as file:
            file.seek(start * lines.itemsize)
            file.write(lines.view(np.uint8).data)

    path.write_bytes(b"")
    in_threads(write, range(0, len(columns[0][1]), PIECE))
