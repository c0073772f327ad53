"""`hetc graph`: against libgrape-lite on `cpu`, against `cpu` and cuSPARSE on a GPU, and on four ranks against one.

LIBGRAPE_LITE names an installed libgrape-lite, by its prefix or its `run_app`. Without it, the peer is NetworKit.
Times are the algorithm's, with the graph loaded.
"""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from harness import graph_data, graphs
from harness.graph_data import Graph
from harness.graphs import ITERATIONS, Libgrape, Run, check_agreement, run_hetc
from harness.hetc import Hetc
from harness.peers import gpu_clock, median_seconds
from harness.report import (
    Comparison,
    Row,
    cell,
    print_comparisons,
    print_table,
    recording_failure,
)

APPS = ("bfs", "sssp", "pr", "wcc")
EDGES_PER_VERTEX = 16
RANKS = 4


@dataclass(kw_only=True)
class Figure(Row):
    suite: str = "graphs"
    limit: float | None = None
    value: float | None = None


class Suite:
    def __init__(self, hetc: Hetc, device: str, chosen: re.Pattern[str], shrink: int) -> None:
        self.hetc, self.device, self.chosen = hetc, device, chosen
        self.scale = (22 if device == "cpu" else 24) - (shrink.bit_length() - 1)
        self.side = int(2048 / shrink**0.5)
        # Each graph is made, and each run is timed, only once and only if a chosen row needs it.
        self.graph, self.ours, self.libgrape = cache(self.make_graph), cache(self.run_ours), cache(self.load_libgrape)

    def make_graph(self, kind: str) -> Graph:
        if kind == "grid":
            return graph_data.grid(self.side, self.hetc.folder)
        scale, share = (self.scale - 3, 10) if kind == "small R-MAT" else (self.scale, 1)
        return graph_data.rmat(scale, (EDGES_PER_VERTEX << self.scale) // share, self.hetc.folder)

    def run_ours(self, app: str, kind: str, device: str, ranks: int) -> Run:
        return run_hetc(self.hetc, app, self.graph(kind), device, ranks)

    def compare(
        self, name: str, peer: str, must: float, goal: float, times: Callable[[], tuple[float, float]]
    ) -> list[Comparison]:
        if not self.chosen.search(name):
            return []
        row = Comparison(name, suite="graphs", device=self.device, must=must, goal=goal, peer=peer)
        with recording_failure(row):
            row.hetc_seconds, row.peer_seconds = ours, theirs = times()
            row.ratio = theirs / ours
        return [row]

    def against(self, peer: Callable[[str, str], Run], app: str, kind: str, ranks: int = 1) -> tuple[float, float]:
        ours, theirs = self.ours(app, kind, self.device, ranks), peer(app, kind)
        check_agreement(app, ours.values, theirs.values)
        return ours.profile["run_seconds"][0] if theirs.is_first else ours.seconds, theirs.seconds

    def on_cpu(self, app: str, kind: str) -> Run:
        return self.ours(app, kind, "cpu", 1)

    def load_libgrape(self, kind: str) -> Libgrape:
        apps = [app for app in APPS if self.chosen.search(f"{app}, {kind}")]
        return Libgrape(Path(os.environ["LIBGRAPE_LITE"]), self.graph(kind), apps)

    def by_library(self, app: str, kind: str) -> Run:
        if os.environ.get("LIBGRAPE_LITE"):
            return self.libgrape(kind).run(app)
        return graphs.run_networkit(app, self.graph(kind))

    def against_cusparse(self) -> tuple[float, float]:
        """In `f64` with 32-bit indices. Our time includes an iteration's share of the set-up."""
        import torch

        graph, ours = self.graph("R-MAT"), self.ours("pr", "R-MAT", self.device, 1)
        sources, targets = (torch.from_numpy(it.view(np.int32)).cuda().long() for it in (graph.sources, graph.targets))
        arcs = torch.cat([sources << 32 | targets, targets << 32 | sources]).sort().values
        starts = torch.searchsorted(arcs, torch.arange(graph.vertices + 1, device="cuda") << 32).int()
        ones = torch.ones(len(arcs), dtype=torch.float64, device="cuda")
        matrix = torch.sparse_csr_tensor(starts, (arcs & 0xFFFFFFFF).int(), ones, (graph.vertices, graph.vertices))
        del sources, targets, arcs
        torch.cuda.empty_cache()
        rank = torch.full((graph.vertices,), 1 / graph.vertices, dtype=torch.float64, device="cuda")
        for _ in range(ITERATIONS):
            rank = (1 - graphs.DAMPING) / graph.vertices + graphs.DAMPING * (matrix @ (rank / starts.diff()))
        check_agreement("pr", ours.values, rank.cpu().numpy())
        out = torch.zeros_like(rank)
        product = partial(torch.addmv, out, matrix, rank, beta=0, out=out)
        return ours.seconds / ITERATIONS, median_seconds(partial(gpu_clock(), product))

    def comparisons(self) -> Iterator[Comparison]:
        if self.device == "cpu":
            library = "libgrape-lite" if os.environ.get("LIBGRAPE_LITE") else "NetworKit, for want of libgrape-lite"
            kinds, peer, table = ["R-MAT", "grid"], self.by_library, (library, 0.8, 1.3)
        else:
            kinds, peer, table = ["R-MAT"], self.on_cpu, ("our `cpu`", 5, 20)
        rows = []
        for kind in kinds:
            for app in APPS:
                rows += self.compare(f"{app}, {kind}", *table, partial(self.against, peer, app, kind))
        yield from rows
        if ratios := [min(10 if self.device == "cpu" else np.inf, row.ratio) for row in rows if row.ratio]:
            mean = geometric_mean(ratios) if len(ratios) == len(rows) else None
            yield Comparison(
                "geometric mean", suite="graphs", device=self.device, must=table[1], goal=table[2], ratio=mean
            )
        if self.device == "cuda":
            yield from self.compare("one pr iteration, R-MAT", "cuSPARSE", 0.7, 1.0, self.against_cusparse)
        elif self.device == "cpu":
            on_ranks = partial(self.against, self.on_cpu, "pr", "R-MAT", RANKS)
            yield from self.compare(f"pr on {RANKS} ranks, R-MAT", "one rank, with all threads", 0.6, 0.9, on_ranks)

    def bytes_an_edge(self, app: str, kind: str, ranks: int) -> float:
        """Of a user's command, which runs once. A second run would clear scratch that the first never touches."""
        profile = graphs.start_hetc(self.hetc, app, self.graph(kind), "cpu", ranks)
        return float(max(rank["peak_host_bytes"] for rank in profile["ranks"]) / profile["edges"])

    def bytes_sent_an_edge(self) -> float:
        profile = self.ours("pr", "R-MAT", "cpu", RANKS).profile
        return float(sum(rank["bytes_sent"][1] for rank in profile["ranks"]) / profile["edges"])

    def growth(self, app: str) -> float:
        return self.on_cpu(app, "R-MAT").seconds / self.on_cpu(app, "small R-MAT").seconds

    def figures(self) -> Iterator[Figure]:
        wanted: list[tuple[str, float | None, Callable[[], float]]] = [
            (f"peak bytes an edge of {app}, {kind}", 40, partial(self.bytes_an_edge, app, kind, 1))
            for kind in ("R-MAT", "grid")
            for app in APPS
        ]
        for ranks in (2, RANKS):
            name = f"a rank's peak bytes an edge of pr on {ranks} ranks, R-MAT"
            wanted.append((name, None, partial(self.bytes_an_edge, "pr", "R-MAT", ranks)))
        wanted.append((f"bytes sent an edge in a round of pr on {RANKS} ranks, R-MAT", None, self.bytes_sent_an_edge))
        wanted += [(f"growth in time at ten times the edges of {app}", None, partial(self.growth, app)) for app in APPS]
        for name, limit, find in wanted:
            if self.device == "cpu" and self.chosen.search(name):
                row = Figure(name, limit=limit)
                with recording_failure(row):
                    row.value = find()
                yield row


def measure(hetc: Hetc, device: str, hardware: str, chosen: re.Pattern[str], shrink: int) -> Iterator[Row]:
    suite = Suite(hetc, device, chosen, shrink)
    comparisons = list(suite.comparisons())
    yield from comparisons
    sizes = f"R-MAT has scale {suite.scale}" + f", and the grid is {suite.side}²" * (device == "cpu")
    print_comparisons(f"Graphs on `{device}`: {hardware}. {sizes}.", comparisons)
    figures = list(suite.figures())
    yield from figures
    cells = [[row.name, cell(row.value, ".2f"), cell(row.limit, "")] for row in figures]
    print_table("Memory, traffic and growth.", ["Figure", "Measured", "Limit"], cells, 1)
