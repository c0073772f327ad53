//! `fuse`: joins parallel nests that touch the same arrays, and removes the temporaries between them.
//!
//! Each block is settled after the blocks inside it. Checks and whole-array assignments first move out of the way
//! ([`checks`], [`moves`]). Then each nest looks back for a partner that can be brought next to it ([`order`]):
//!
//! - Two nests *merge* if they meet only within an iteration of the counters that they share ([`merge`]). One
//!   of them may first take the other's shape ([`reshapes`]).
//! - A nest beside a branch is copied into the arms, to merge there ([`branches`]).
//! - What is left of a cheap producer is *recomputed* by each of its readers ([`recompute`]).
//! - A loop around one element-wise nest moves inside it ([`turns`]).
//! - Two products get a joint nest for the sizes at which they have no tiles ([`twins`]).
//!
//! A join is built from copies, simplified, and judged as it stands ([`cost`]), so a refusal changes nothing.

mod branches;
mod checks;
mod cost;
mod epilogue;
mod merge;
mod moves;
mod order;
mod recompute;
mod report;
mod reshapes;
pub mod temporaries;
mod turns;
mod twins;

use std::collections::HashSet;

use hetc_dialects::{Block, Builder, Kind, Loop, Module, Op, Value};
use order::Footprints;
pub use report::FusionReport;
use report::Reports;

use crate::analysis::effects::holds;
use crate::simplify::simplify;
use crate::{Options, Outcome, nest, outline, scan};

/// One fusion can make way for another, by freeing an array.
const MAX_ROUNDS: usize = 4;
/// How many nests back, and how many statements, a nest looks for a partner.
const MAX_PARTNERS: usize = 12;
const MAX_DISTANCE: usize = 600;
/// How many unfinished joins may lie within each other.
const MAX_TRIALS: usize = 6;
/// A nest of more operations than this waits for a partner of its own size.
const PIECE: usize = 128;

pub fn run(module: Module, options: &Options) -> Outcome {
    fuse(module, options, options.gpu);
    Ok(())
}

/// Runs the pass, and says what became of each pair of nests that it considered. It adds no [`twins`], which would read
/// as more work.
pub fn fusion_reports(module: Module, options: &Options) -> Vec<FusionReport> {
    fuse(module, options, false)
}

fn fuse(module: Module, options: &Options, adds_twins: bool) -> Vec<FusionReport> {
    let mut fuser = Fuser::default();
    for function in module.items(Kind::Func).into_iter().filter(|it| it.has("signature") && !options.no_fusion) {
        checks::advance(function.block(0));
        simplify(function);
        (0..MAX_ROUNDS).take_while(|_| fuser.round(function)).for_each(drop);
        if adds_twins {
            twins::in_function(function);
        }
    }
    module.op().descendants().into_iter().filter(|op| op.kind() == Kind::Fence).for_each(Op::erase);
    fuser.reports.finish()
}

#[derive(Default)]
struct Fuser {
    reports: Reports,
    footprints: Footprints,
    refused: HashSet<[Op; 2]>,
    /// The pairs whose copies are on trial. They count as gone.
    on_trial: Vec<[Op; 2]>,
}

impl Fuser {
    /// Returns whether anything was fused.
    fn round(&mut self, function: Op) -> bool {
        let before = self.reports.fusions();
        (self.footprints, self.refused) = Default::default();
        self.visit(function.block(0));
        temporaries::drop_unread(function);
        for found in function.descendants().into_iter().rev().filter_map(Loop::parallel) {
            temporaries::shrink(found, found.op(), Value::users);
        }
        simplify(function);
        nest::collapse_all(function);
        recompute::in_function(function, &mut self.reports);
        turns::join_all(function, &mut self.reports);
        self.reports.fusions() > before
    }

    fn visit(&mut self, block: Block) {
        moves::postpone(block, |buffer| self.users(buffer));
        for op in block.ops().into_iter().filter(|op| op.kind() != Kind::Kernel) {
            op.blocks().into_iter().for_each(|inner| self.visit(inner));
        }
        self.join_statements(block);
    }

    fn join_statements(&mut self, block: Block) {
        // A join costs as much as its result is long, so a long chain first joins in pieces of like length.
        for in_pieces in [true, false] {
            for mut statement in block.ops().into_iter().filter(|op| is_candidate(*op)).collect::<Vec<_>>() {
                while let Some(joined) = self.join_with_earlier(statement, in_pieces) {
                    statement = joined;
                }
            }
            if !block.iter().any(|op| is_candidate(op) && op.descendants().len() > PIECE) {
                break;
            }
        }
    }

    fn join_with_earlier(&mut self, second: Op, in_pieces: bool) -> Option<Op> {
        let earlier = std::iter::successors(second.previous(), |op| op.previous()).take(MAX_DISTANCE);
        let longest = PIECE.max(2 * second.descendants().len());
        let is_like = |op: &Op| !in_pieces || op.descendants().len() <= longest;
        let partners: Vec<_> = earlier.filter(|op| is_candidate(*op)).take_while(is_like).take(MAX_PARTNERS).collect();
        partners.into_iter().find_map(|first| {
            let is_worth_trying = self.footprints.overlap(first, second) && self.refused.insert([first, second]);
            is_worth_trying.then(|| self.join(first, second)).flatten()
        })
    }

    fn join(&mut self, first: Op, second: Op) -> Option<Op> {
        let followers = match self.footprints.followers(first, second) {
            Ok(followers) => followers,
            Err(reason) => {
                self.reports.refuse(first, second, reason);
                return None;
            }
        };
        if self.on_trial.len() >= MAX_TRIALS {
            return None;
        }
        let mark = self.reports.mark();
        self.on_trial.push([first, second]);
        let outcome = match Loop::parallel(first).zip(Loop::parallel(second)) {
            Some((first, second)) => self.merge_in_any_shape(first, second).map_err(Some),
            None => self.join_in_arms(first, second),
        };
        self.on_trial.pop();
        let joined = outcome.map_err(|reason| self.reports.undo(mark, first, second, reason)).ok()?;
        let (results, after) = (joined.results(), Builder::after(second));
        followers.into_iter().for_each(|op| after.insert(op));
        let (own, rest) = results.split_at(first.result_count());
        first.replace_with(own);
        second.replace_with(rest);
        Some(joined)
    }

    /// The users that a buffer will have if the joins on trial are kept.
    fn users(&self, buffer: Value) -> Vec<Op> {
        let is_gone = |user: &Op| self.on_trial.iter().flatten().any(|old| old.contains(*user));
        buffer.users().into_iter().filter(|user| !is_gone(user)).collect()
    }
}

fn is_candidate(op: Op) -> bool {
    let nests = outermost_nests(op);
    !nests.is_empty()
        && !holds(op, &[Kind::Kernel])
        && !nests.into_iter().any(scan::is_shared_out)
        && !outline::copies_input_for_host(op)
}

/// A nest itself, or those that a branch runs at most once.
fn outermost_nests(op: Op) -> Vec<Op> {
    match op.kind() {
        Kind::ParFor => vec![op],
        Kind::If => op.blocks().into_iter().flat_map(Block::iter).flat_map(outermost_nests).collect(),
        _ => Vec::new(),
    }
}
