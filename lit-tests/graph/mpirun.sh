#!/usr/bin/env bash
# mpirun.sh RANKS COMMAND…: Open MPI on this host's shared memory and loopback only.
options=(--quiet --oversubscribe --bind-to none --mca pml ob1 --mca btl self,vader --mca oob_tcp_if_include lo)
((EUID != 0)) || options+=(--allow-run-as-root)
exec "${MPIRUN:-mpirun}" "${options[@]}" --mca odls_base_sigkill_timeout 0 --mca mpi_yield_when_idle 1 -n "$@" </dev/null
