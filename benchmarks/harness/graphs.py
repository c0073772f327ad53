"""Generated graphs, and running an algorithm on one: by `hetc graph`, libgrape-lite or NetworKit."""

import json
import os
import re
import subprocess
import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from harness.hetc import Hetc
from harness.peers import wall_seconds
from harness.workload import BENCHMARKS

DAMPING, ITERATIONS = 0.85, 10
RUNS = 3
TIMEOUT_SECONDS = 1800
# Open MPI, kept to this host's shared memory and loopback.
MPIRUN = BENCHMARKS.parent / "lit-tests/graph/mpirun.sh"
CORES = len(os.sched_getaffinity(0))


@dataclass
class Run:
    seconds: float
    # By ascending id.
    values: Any
    profile: Any = None
    # Such a run is compared with our first, not with our warm ones.
    is_first: bool = False


@dataclass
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
        return int(np.bincount(self.sources).argmax())

    @cached_property
    def files(self) -> tuple[Path, Path]:
        """Of its edges and its vertices."""
        edges, vertices = (self.folder / f"graph{len(self.sources)}.{kind}" for kind in "ev")
        write_columns(edges, [self.sources, self.targets, self.weights])
        write_columns(vertices, [np.arange(self.vertices, dtype=np.uint32)])
        return edges, vertices


def rmat(scale: int, edges: int, folder: Path) -> Graph:
    """Graph500's quadrants, 0.57, 0.19, 0.19 and 0.05, and its shuffled ids."""
    random = np.random.default_rng(scale)
    ends = np.zeros((2, edges), np.uint32)
    for _ in range(scale):
        percent = random.integers(0, 100, edges, np.uint8)
        ends <<= 1
        ends[0] |= percent >= 76
        ends[1] |= (percent >= 57) & (percent < 76) | (percent >= 95)
    ends = random.permutation(1 << scale).astype(np.uint32)[ends[:, ends[0] != ends[1]]]
    pairs = np.sort(ends.min(axis=0).astype(np.uint64) << 32 | ends.max(axis=0))
    pairs = pairs[np.append(True, pairs[1:] != pairs[:-1])]
    is_used = np.zeros(1 << scale, bool)
    is_used[ends] = True
    number = (np.cumsum(is_used) - 1).astype(np.uint32)
    return Graph(f"R-MAT {scale}", number[pairs >> 32], number[pairs.astype(np.uint32)], folder)


def grid(side: int, folder: Path) -> Graph:
    ids = np.arange(side * side, dtype=np.uint32).reshape(side, side)
    return Graph(f"grid {side}²", np.append(ids[:, :-1], ids[:-1]), np.append(ids[:, 1:], ids[1:]), folder)


def write_columns(path: Path, columns: list[Any]) -> None:
    """In decimal, with leading zeros, which NumPy can write quickly."""
    widths, rows = [len(str(column.max())) for column in columns], 1 << 20
    with path.open("wb") as file:
        for start in range(0, len(columns[0]), rows):
            parts = [column[start : start + rows].astype(np.uint32) for column in columns]
            text = []
            for part, width in zip(parts, widths, strict=True):
                text += [(part // 10**place % 10 + ord("0")).astype(np.uint8) for place in reversed(range(width))]
                text.append(np.full(len(part), ord(" "), np.uint8))
            text[-1][:] = ord("\n")
            file.write(np.stack(text, axis=1).tobytes())


def execute(words: list[Any], environment: dict[str, str]) -> str:
    done = subprocess.run(words, check=False, capture_output=True, text=True, env=environment, timeout=TIMEOUT_SECONDS)
    if done.returncode:
        raise RuntimeError(f"{words[0]} ended with status {done.returncode}: {done.stderr.strip()[-500:]}")
    return done.stderr


def read_values(path: Path) -> Any:
    ids, values = np.loadtxt(path, unpack=True)
    return values[np.argsort(ids)]


def run_hetc(hetc: Hetc, app: str, graph: Graph, device: str, ranks: int = 1) -> Run:
    """The first run loads the kernels and uploads the graph, so the time is the others'. Ranks share the cores."""
    settings = {"pr": [f"damping={DAMPING}", f"iterations={ITERATIONS}"], "wcc": []}.get(
        app, [f"source={graph.source}"]
    )
    out, profile = hetc.folder / "values.txt", hetc.folder / "profile.json"
    words = [hetc.binary, "graph", app, *settings, "--edges", graph.files[0], "--device", device]
    words += ["--out", out, "--profile", profile, f"--runs={RUNS + 1}"]
    launcher = [MPIRUN, str(ranks)] if ranks > 1 else []
    execute([*launcher, *words], hetc.environment | {"HETC_THREADS": str(max(1, CORES // ranks))})
    figures = json.loads(profile.read_text())
    return Run(median(figures["run_seconds"][1:]), read_values(out), figures)


def run_libgrape(installed: Path, app: str, graph: Graph) -> Run:
    """The faster of its plain and its `--opt` versions. Each process loads the graph again, to run once."""
    program = installed / "bin/run_app" if installed.is_dir() else installed
    flags = [f"--application={'pagerank' if app == 'pr' else app}", f"--app_concurrency={CORES}"]
    flags += [f"--efile={graph.files[0]}", f"--vfile={graph.files[1]}", f"--pr_d={DAMPING}", f"--pr_mr={ITERATIONS}"]
    flags += [f"--bfs_source={graph.source}", f"--sssp_source={graph.source}", f"--load_concurrency={CORES}"]
    flags += [f"--vertex_num={graph.vertices}", f"--edge_num={len(graph.sources)}"]

    def run(version: str) -> Run:
        with tempfile.TemporaryDirectory(dir=graph.folder) as out:
            log = execute([MPIRUN, "1", program, *flags, version, f"--out_prefix={out}"], dict(os.environ))
            seconds = float(re.findall(r"run algorithm: (\S+) sec", log)[0])
            return Run(seconds, read_values(Path(out, "result_frag_0")), is_first=True)

    return min(run("--opt=false"), run("--opt=true"), key=lambda it: it.seconds)


def run_networkit(app: str, graph: Graph) -> Run:
    import networkit

    networkit.setNumberOfThreads(CORES)
    ends = graph.sources.astype(np.uint64), graph.targets.astype(np.uint64)
    network = networkit.Graph(graph.vertices, weighted=app == "sssp")
    network.addEdges((graph.weights.astype(np.float64), ends))
    if app == "pr":
        algorithm = networkit.centrality.PageRank(network, DAMPING, 0.0)
        algorithm.maxIterations = ITERATIONS
    elif app == "wcc":
        algorithm = networkit.components.ParallelConnectedComponents(network)
    else:
        algorithm = (networkit.distance.BFS if app == "bfs" else networkit.distance.Dijkstra)(
            network, graph.source, False
        )
    seconds = median(wall_seconds(algorithm.run) for _ in range(RUNS))
    if app == "wcc":
        return Run(seconds, np.array(algorithm.getPartition().getVector()))
    return Run(seconds, np.array(algorithm.scores() if app == "pr" else algorithm.getDistances()))


def check_agreement(app: str, ours: Any, theirs: Any) -> None:
    """By Graphalytics' rules. Each side has its own huge number for a vertex that it cannot reach."""
    if app == "wcc":
        agree = len(np.unique(ours)) == len(np.unique(theirs)) == np.unique([ours, theirs], axis=1).shape[1]
    else:
        agree = np.allclose(np.minimum(ours, 1e18), np.minimum(theirs, 1e18), rtol=0 if app == "bfs" else 1e-4, atol=0)
    if not agree:
        raise ValueError("the results differ")
