"""One module for each topic, which run.py finds by itself.

Each defines `workloads(device: str, shrink: int) -> Iterator[Workload]`: the rows for that device, with their long
axes divided by `shrink`. harness/workload.py describes a row, and harness/peers.py the kinds of peer.

A suite with a table of another form defines `measure(hetc, device, hardware, chosen, shrink) -> Iterator[Row]` instead.
It yields the rows whose names the pattern `chosen` finds, then prints its table.
"""
