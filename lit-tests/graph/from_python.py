from pathlib import Path
from typing import Any

import hetc.graph
import numpy as np

DEPOTS = Path(__file__).parent / "apps/depots.het"


def refusal(*arguments: Any, **keywords: Any) -> str:
    try:
        hetc.graph.run(*arguments, device="ref", **keywords)
    except hetc.InputError as error:
        return str(error)
    raise AssertionError("it ran")


edges = np.array([[1, 2], [2, 3], [1, 3]], np.int32)
ids, distances = hetc.graph.run(
    "sssp", edges[:, 0], edges[:, 1], weights=[0.5, 1, 9], vertices=[2**64 - 1, 1], source=np.int32(1), device="cpu"
)
assert ids.tolist() == [1, 2, 3, 2**64 - 1] and distances.tolist() == [0, 0.5, 1.5, np.inf]

count = 70_000
ids, labels = hetc.graph.run("wcc", np.arange(count), np.arange(count) % 3, device="cpu")
assert (labels == ids % 3).all() and len(ids) == count

roads = np.array([(1.5, 2), (1, 0)], [("minutes", "f4"), ("lanes", "u1")])
towns: dict[str, Any] = {"delay": [2.0, 0, 0], "is_depot": [True, False, False]}
found = hetc.graph.run(
    DEPOTS, [7, 8], [8, 9], weights=roads, vertices=[7, 8, 9], data=towns, directed=True, least_lanes=1, device="ref"
)
assert found.values["minutes"].tolist() == [2, 3.5, np.inf] and found.values["depot"].tolist() == [7, 7, 9]

assert "`weight`: it has masked" in refusal("sssp", [1], [2], weights=np.ma.array([1.0], mask=True), source=1)
assert "`targets`: it has masked" in refusal("wcc", [1], np.ma.array([2], mask=True))
assert "no vertex 5" in refusal("bfs", [1], [2], source=5)
assert "edge from 1 to 2 is negative" in refusal("sssp", [1], [2], weights=[-1], source=1)
assert "-1 is not a vertex id" in refusal("wcc", np.array([-1]), [2])
assert "'target'" in refusal("wcc", [1, 2], [2])
assert "`sources` must hold integers" in refusal("wcc", [1.5], [2])
