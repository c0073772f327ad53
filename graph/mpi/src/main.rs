//! One rank of `hetc graph` under MPI. hetc compiles the app and then becomes this program, the only one that links MPI.

use std::io::Write;
use std::process::ExitCode;

use hetc_abi::Failure;
use hetc_graph::{Code, Handover, Transport};
use hetc_runtime::Program;
use mpi::Threading;
use mpi::request::{WaitGuard, scope};
use mpi::topology::SimpleCommunicator;
use mpi::traits::*;

/// MPI counts in `int`.
const MOST_BYTES: usize = 1 << 30;

struct World(SimpleCommunicator);

impl Transport for World {
    fn rank(&self) -> usize {
        self.0.rank() as usize
    }

    fn ranks(&self) -> usize {
        self.0.size() as usize
    }

    fn exchange(&self, parcels: &mut [Vec<u8>], received: &mut [Vec<u8>]) {
        let own = std::mem::take(&mut parcels[self.rank()]);
        let lengths: Vec<_> = parcels.iter().map(|parcel| parcel.len() as u64).collect();
        let mut expected = vec![0u64; self.ranks()];
        self.0.all_to_all_into(&lengths[..], &mut expected[..]);
        received.iter_mut().zip(expected).for_each(|(parcel, length)| parcel.resize(length as usize, 0));
        scope(|scope| {
            let mut waiting = Vec::new();
            for (rank, (incoming, outgoing)) in received.iter_mut().zip(&*parcels).enumerate() {
                let other = self.0.process_at_rank(rank as i32);
                for piece in incoming.chunks_mut(MOST_BYTES) {
                    waiting.push(WaitGuard::from(other.immediate_receive_into(scope, piece)));
                }
                for piece in outgoing.chunks(MOST_BYTES) {
                    waiting.push(WaitGuard::from(other.immediate_send(scope, piece)));
                }
            }
        });
        received[self.rank()] = own;
    }
}

fn main() -> ExitCode {
    let Err(failure) = run() else { return ExitCode::SUCCESS };
    tell(&failure);
    ExitCode::from(failure.exit_status())
}

fn run() -> Result<(), Failure> {
    let handover = Handover::from_words(std::env::args_os().skip(1))?;
    let (program, device) = (Program::open(&handover.library)?, handover.device.parse().map_err(Failure::BadInput)?);
    // A rank that unwound would wait in MPI's shutdown for others that are waiting for it.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));
    let started = mpi::initialize_with_threading(Threading::Funneled);
    let (universe, _) = started.ok_or_else(|| Failure::Device("cannot start MPI".into()))?;
    let world = World(universe.world());
    if world.ranks() != handover.ranks {
        let (launched, joined) = (handover.ranks, world.ranks());
        let cause = "hetc-graph-mpi was built with another MPI than the launcher's";
        return Err(Failure::Device(format!("{launched} ranks were launched, but MPI has {joined}: {cause}")));
    }
    let Err(failure) = handover.args.run(Code::Compiled(&program), device, &world) else { return Ok(()) };
    // All have the same cause. It is told before any exits, since the launcher then kills the others.
    if world.rank() == 0 {
        tell(&failure);
    }
    world.0.barrier();
    drop((world, universe));
    std::process::exit(failure.exit_status().into())
}

fn tell(failure: &Failure) {
    _ = std::io::stderr().write_all(format!("error: {failure}\n").as_bytes());
}
