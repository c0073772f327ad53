"""Runs an algorithm on a graph: by `hetc graph`, libgrape-lite or NetworKit."""

import json
import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from harness.graph_data import CORES, Graph, in_threads
from harness.hetc import Hetc
from harness.peers import wall_seconds
from harness.workload import BENCHMARKS

DAMPING, ITERATIONS = 0.85, 10
RUNS = 3
TIMEOUT_SECONDS = 1800
# Open MPI, kept to this host's shared memory and loopback.
MPIRUN = BENCHMARKS.parent / "lit-tests/graph/mpirun.sh"


@dataclass
class Run:
    seconds: float
    # By ascending id.
    values: Any
    profile: Any = None
    # Such a run is compared with our first, not with our warm ones.
    is_first: bool = False


def execute(words: list[Any], environment: dict[str, str]) -> str:
    done = subprocess.run(words, check=False, capture_output=True, text=True, env=environment, timeout=TIMEOUT_SECONDS)
    if done.returncode:
        raise RuntimeError(f"{words[0]} ended with status {done.returncode}: {done.stderr.strip()[-500:]}")
    return done.stderr


def read_values(path: Path) -> Any:
    ids, values = np.loadtxt(path, unpack=True)
    return values[np.argsort(ids)]


def read_table(path: Path) -> Any:
    """As the Python module does."""
    with path.open("rb") as file:
        kind = file.readline().decode().split("\t")[2][0]
        return np.fromfile(file, f"<{kind}8")[1::2].astype(np.float64)


def start_hetc(hetc: Hetc, app: str, graph: Graph, device: str, ranks: int, *flags: str) -> Any:
    """Gives the profile. Ranks share the cores."""
    settings = {"pr": [f"damping={DAMPING}", f"iterations={ITERATIONS}"], "wcc": []}.get(
        app, [f"source={graph.source}"]
    )
    profile = hetc.folder / "profile.json"
    words = [hetc.binary, "graph", app, *settings, "--edges", graph.files[0], "--device", device]
    words += ["--out", hetc.folder / "values", "--profile", profile, *flags]
    launcher = [MPIRUN, str(ranks)] if ranks > 1 else []
    execute([*launcher, *words], hetc.environment | {"HETC_THREADS": str(max(1, CORES // ranks))})
    return json.loads(profile.read_text())


def run_hetc(hetc: Hetc, app: str, graph: Graph, device: str, ranks: int = 1) -> Run:
    """The first run loads the kernels and uploads the graph, so the time is the others'."""
    flags, read = ([], read_values) if ranks > 1 else (["--table"], read_table)
    figures = start_hetc(hetc, app, graph, device, ranks, f"--runs={RUNS + 1}", *flags)
    return Run(median(figures["run_seconds"][1:]), read(hetc.folder / "values"), figures)


class Libgrape:
    """Each of its processes runs once. Its loading keeps few cores busy, so all load at once and save their graphs."""

    VERSIONS = ("--opt=false", "--opt=true")

    def __init__(self, installed: Path, graph: Graph, apps: list[str]) -> None:
        self.program, self.graph = installed / "bin/run_app" if installed.is_dir() else installed, graph
        self.flags = [f"--efile={graph.files[0]}", f"--vfile={graph.files[1]}", f"--load_concurrency={CORES}"]
        self.flags += [f"--pr_d={DAMPING}", f"--pr_mr={ITERATIONS}", f"--app_concurrency={CORES}"]
        self.flags += [f"--bfs_source={graph.source}", f"--sssp_source={graph.source}"]
        self.flags += [f"--vertex_num={graph.vertices}", f"--edge_num={len(graph.sources)}"]
        in_threads(lambda it: self.start(*it), product(apps, self.VERSIONS, ["--serialize"]), max(1, CORES // 2))

    def folder(self, app: str, version: str) -> Path:
        return self.graph.folder / f"libgrape {self.graph.name} {app} {version}"

    def start(self, app: str, version: str, step: str) -> float:
        folder = self.folder(app, version)
        folder.mkdir(exist_ok=True)
        flags = [f"--application={'pagerank' if app == 'pr' else app}", version, step]
        flags += [f"--serialization_prefix={folder}", f"--out_prefix={folder}"]
        log = execute([MPIRUN, "1", self.program, *self.flags, *flags], dict(os.environ))
        return float(re.findall(r"run algorithm: (\S+) sec", log)[0])

    def run(self, app: str) -> Run:
        """The faster of its plain and its `--opt` versions."""
        seconds, best = min((self.start(app, version, "--deserialize"), version) for version in self.VERSIONS)
        values = read_values(self.folder(app, best) / "result_frag_0")
        for version in self.VERSIONS:
            shutil.rmtree(self.folder(app, version))
        return Run(seconds, values, is_first=True)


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
        agree = determines(ours, theirs) and determines(theirs, ours)
    else:
        agree = np.allclose(np.minimum(ours, 1e18), np.minimum(theirs, 1e18), rtol=0 if app == "bfs" else 1e-4, atol=0)
    if not agree:
        raise ValueError("the results differ")


def determines(labels: Any, others: Any) -> bool:
    """Whether vertices with one label also have one among the others."""
    labels = labels.astype(np.int64)
    other_of = np.zeros(labels.max() + 1, others.dtype)
    other_of[labels] = others
    return bool((other_of[labels] == others).all())
