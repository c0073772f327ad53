"""Runs apps on generated graphs, and compares them with the algorithms' definitions: check.py FOLDER DEVICE RANKS APP…"""

import heapq
import json
import math
import random
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Callable
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

Values = dict[int, Any]

HERE = Path(__file__).parent
FOLDER, DEVICE, RANKS = Path(sys.argv[1]), sys.argv[2], [int(count) for count in sys.argv[3].split(",")]

# Sparse ids. A dense part with a hub, a long path, self-loops, repeated edges and isolated vertices.
rng = random.Random(9)
IDS = [0, 2**64 - 1] + [rng.getrandbits(rng.choice([20, 40, 64])) for _ in range(298)]
PAIRS = [(rng.choice(IDS[: rng.choice([12, 200])]), rng.choice(IDS[:200])) for _ in range(900)]
PAIRS += [(IDS[1], v) for v in IDS[:200:2]] + list(pairwise(IDS[199:221]))
PAIRS += [(rng.choice(IDS[221:290]), rng.choice(IDS[221:290])) for _ in range(50)]
PAIRS += PAIRS[:40] + [(v, v) for v in IDS[:300:25]]
EDGES = [(u, v, rng.randrange(40) / 4, rng.randrange(4)) for u, v in PAIRS]
TOWNS = {v: (rng.random() < 0.05, rng.randrange(8) / 2) for v in IDS}
SOURCE = IDS[5]


@cache
def rows(directed: bool, forwards: bool = True) -> Values:
    found: Values = {v: [] for v in IDS}
    for u, v, minutes, lanes in EDGES:
        for a, b in {(u, v), (v, u)} if not directed else [(u, v) if forwards else (v, u)]:
            found[a].append((b, minutes, lanes))
    return found


def neighbours(directed: bool, v: int) -> list[int]:
    return [w for w, _, _ in rows(directed)[v] + (rows(True, False)[v] if directed else [])]


def nearest(directed: bool, starts: list[Any], length: Callable[[float, int], float]) -> Values:
    best: Values = {}
    heap = sorted(starts)
    while heap:
        distance, origin, v = heapq.heappop(heap)
        if v not in best and distance < math.inf:
            best[v] = distance, origin
            for w, minutes, lanes in rows(directed)[v]:
                heapq.heappush(heap, (distance + length(minutes, lanes), origin, w))
    return best


def bfs(directed: bool) -> Values:
    best = nearest(directed, [(0, 0, SOURCE)], lambda *_: 1)
    return {v: best.get(v, [2**63 - 1])[0] for v in IDS}


def sssp(directed: bool) -> Values:
    best = nearest(directed, [(0.0, 0, SOURCE)], lambda minutes, _: minutes)
    return {v: best.get(v, [math.inf])[0] for v in IDS}


def wcc(_: bool) -> Values:
    return {v: origin for v, (_, origin) in nearest(False, [(0, v, v) for v in IDS], lambda *_: 0).items()}


def pr(directed: bool) -> Values:
    rank, out = dict.fromkeys(IDS, 1 / len(IDS)), rows(directed)
    for _ in range(7):
        base = (0.2 + 0.8 * sum(rank[v] for v in IDS if not out[v])) / len(IDS)
        rank = {v: base + 0.8 * sum(rank[u] / len(out[u]) for u, _, _ in rows(directed, False)[v]) for v in IDS}
    return rank


def cdlp(directed: bool) -> Values:
    label = {v: v for v in IDS}
    for _ in range(4):
        votes = {v: Counter(label[w] for w in neighbours(directed, v)) or {label[v]: 1} for v in IDS}
        label = {v: min((-count, it) for it, count in votes[v].items())[1] for v in IDS}
    return label


def lcc(directed: bool) -> Values:
    def coefficient(around: set[int]) -> float:
        closed = {(u, w) for u in around for w, _, _ in rows(directed)[u] if w in around and w != u}
        return len(closed) / max(1, len(around) * (len(around) - 1))

    return {v: coefficient(set(neighbours(directed, v)) - {v}) for v in IDS}


def depots(directed: bool) -> Values:
    starts = [(delay, v, v) for v, (is_depot, delay) in TOWNS.items() if is_depot]
    best = nearest(directed, starts, lambda minutes, lanes: minutes if lanes >= 2 else math.inf)
    return {v: best.get(v, (math.inf, v)) for v in IDS}


def core(directed: bool) -> Values:
    left = set(IDS)
    while gone := {v for v in left if sum(u in left for u, _, _ in rows(directed, False)[v]) < 3}:
        left -= gone
    return {v: int(v in left) for v in IDS}


APPS: dict[str, tuple[Any, ...]] = {
    "bfs": (bfs, "bfs", f"source={SOURCE}"),
    "sssp": (sssp, "sssp", f"source={SOURCE}"),
    "pr": (pr, "pr", "damping=0.8", "iterations=7"),
    "wcc": (wcc, "wcc"),
    "cdlp": (cdlp, "cdlp", "iterations=4"),
    "lcc": (lcc, "lcc"),
    "manual": (sssp, FOLDER / "manual.het", f"source={SOURCE}"),
    "depots": (depots, HERE / "apps/depots.het", "least_lanes=2"),
    "core": (core, HERE / "apps/core.het", "least=3"),
}


def check(name: str, directed: bool, ranks: int) -> None:
    define, *words = APPS[name]
    launcher = [str(HERE / "mpirun.sh"), str(ranks)] if ranks > 1 else []
    edges = FOLDER / ("roads.csv" if name == "depots" else "graph.e")
    words += ["--edges", edges, "--vertices", FOLDER / "graph.v", "--out", FOLDER / "out", "--device", DEVICE]
    words += ["--profile", FOLDER / "profile", *["--directed"] * directed]
    subprocess.run([*launcher, "hetc", "graph", *words], check=True)

    lines = [line.split() for line in (FOLDER / "out").read_text().splitlines()]
    assert [int(line[0]) for line in lines] == sorted(IDS)
    expected = define(directed)
    for v, *fields in lines:
        wanted = expected[int(v)]
        for field, value in zip(fields, wanted if isinstance(wanted, tuple) else [wanted], strict=True):
            is_right = math.isclose(float(field), value) if isinstance(value, float) else int(field) == value
            assert is_right, f"{name}, {directed=}, {ranks=}: vertex {v} has {field}, expected {value}"

    parts = json.loads((FOLDER / "profile").read_text())["ranks"]
    assert len(parts) == ranks and all(0 < part["inner_vertices"] <= len(IDS) - ranks + 1 for part in parts)
    if name in ("bfs", "sssp", "wcc"):
        first, last = (sum(part["bytes_sent"][at] for part in parts) for at in (0, -1))
        assert last <= first / 10, "the last round changes few values, so few may travel"


manual = re.search(r"```het\n(.*?)```", (HERE / "../../docs/graph.md").read_text(), re.DOTALL)
assert manual
(FOLDER / "manual.het").write_text(manual[1])
# With the comments, the file is long enough for several ranks to parse.
(FOLDER / "graph.e").write_text("".join(f"{u} {v} {minutes}\n#{' ' * 3000}\n" for u, v, minutes, _ in EDGES))
(FOLDER / "roads.csv").write_text("from,to,minutes,lanes\n" + "".join(",".join(map(str, it)) + "\n" for it in EDGES))
(FOLDER / "graph.v").write_text("".join(f"{v} {is_depot} {delay}\n" for v, (is_depot, delay) in TOWNS.items()))
for app in sys.argv[4:]:
    # With two numbers of ranks, each takes one kind of graph.
    check(app, True, RANKS[0])
    check(app, False, RANKS[-1])
