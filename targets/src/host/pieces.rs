//! Divides the host code into pieces, which compile side by side and are then linked.
//!
//! A function that *computes* is optimised fully, in a copy for each processor. The others only start tasks and
//! transfers. They are optimised lightly and once, for the oldest processor, and learn from a global which copy runs.

use std::collections::HashMap;

use hetc_dialects::par::Access;
use hetc_dialects::{Block, Kind, Module, Op, Predicate};
use indexmap::{IndexMap, IndexSet};

use crate::Processor;
use crate::llvm::machine::{Effort, Job, Machine};
use crate::llvm::{Function, Unit, compute};

/// The global that holds the number of the copy that runs.
pub const RUNNING_COPY: &str = "@hetc.running_copy";
/// A piece is closed once its text is so long. Each costs some milliseconds to set up.
const PIECE_BYTES: usize = 96 << 10;

/// The copies that a function belongs to. All share one that does not compute.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Home {
    Shared,
    Copies(Vec<usize>),
}

/// The home of each function that another piece may refer to, by its name.
pub struct Homes<'a> {
    pub processors: &'a [Processor],
    pub of: HashMap<String, Home>,
}

#[derive(Default)]
pub struct Piece {
    pub unit: Unit,
    pub exports: Vec<String>,
    /// The library functions that it defines.
    pub library: IndexSet<Op>,
}

pub struct Pieces<'a> {
    processors: &'a [Processor],
    open: IndexMap<Home, Piece>,
    jobs: Vec<Job>,
}

impl<'a> Homes<'a> {
    /// `functions` are those of the module but the library's, each with the name by which it is reached.
    pub fn find(module: Module, functions: &[(String, Op)], processors: &'a [Processor]) -> Self {
        let forks = module.items(Kind::Func).into_iter().flat_map(Op::descendants).filter(|op| op.kind() == Kind::Fork);
        let mut users: HashMap<_, IndexSet<_>> = HashMap::new();
        for fork in forks {
            let copies = (0..processors.len()).filter(|copy| may_run(fork, &processors[*copy]));
            users.entry(fork.callee()).or_default().extend(copies);
        }
        let home = |function: Op| match function.has("worker") {
            true => Home::Copies(users.get(&function.symbol()).into_iter().flatten().copied().collect()),
            false if computes(function) => Home::Copies((0..processors.len()).collect()),
            false => Home::Shared,
        };
        Self { processors, of: functions.iter().map(|(name, function)| (name.clone(), home(*function))).collect() }
    }

    /// The address of a function, in the copy that runs.
    pub fn address(&self, f: &mut Function, name: &str) -> String {
        match &self.of[name] {
            Home::Shared => f.unit.import(exported(name, None)),
            Home::Copies(copies) => {
                let choices: Vec<_> = copies.iter().map(|it| (*it, f.unit.import(exported(name, Some(*it))))).collect();
                choose(f, "ptr", &choices).unwrap_or("null".into())
            }
        }
    }

    pub fn vector_bytes(&self, f: &mut Function) -> String {
        let widths: Vec<_> = self.processors.iter().map(|it| it.vector_bytes().to_string()).enumerate().collect();
        choose(f, "i64", &widths).expect("there is a processor")
    }
}

impl<'a> Pieces<'a> {
    pub fn new(processors: &'a [Processor]) -> Self {
        Self { processors, open: IndexMap::new(), jobs: Vec::new() }
    }

    /// The piece that takes the next function of this home.
    pub fn for_home(&mut self, home: &Home) -> &mut Piece {
        if let Some(full) = self.open.get_mut(home).filter(|piece| piece.unit.length() > PIECE_BYTES) {
            let full = std::mem::take(full);
            self.close(home, &full);
        }
        self.open.entry(home.clone()).or_default()
    }

    pub fn finish(mut self) -> Vec<Job> {
        std::mem::take(&mut self.open).iter().for_each(|(home, piece)| self.close(home, piece));
        self.jobs
    }

    fn close(&mut self, home: &Home, piece: &Piece) {
        let job = |copy, processor, effort| {
            let mut unit = piece.unit.clone();
            piece.exports.iter().for_each(|name| unit.export(&format!("@{name}"), &exported(name, copy)));
            Job { machine: Machine::host(processor, effort), ir: unit.finish() }
        };
        let processors = self.processors;
        match home {
            Home::Shared => self.jobs.extend(processors.last().map(|oldest| job(None, oldest, Effort::Light))),
            Home::Copies(copies) => {
                self.jobs.extend(copies.iter().map(|copy| job(Some(*copy), &processors[*copy], Effort::Full)))
            }
        }
    }
}

/// The name under which other pieces know a function. The dots keep it apart from every name in C.
fn exported(name: &str, copy: Option<usize>) -> String {
    copy.map_or_else(|| format!("@hetc.{name}"), |copy| format!("@hetc.{name}.{copy}"))
}

/// The value that goes with the copy that runs.
fn choose(f: &mut Function, ty: &str, choices: &[(usize, String)]) -> Option<String> {
    let ((_, last), others) = choices.split_last()?;
    if others.is_empty() {
        return Some(last.clone());
    }
    let global = f.unit.import(RUNNING_COPY.into());
    let running = compute!(f, "load atomic i8, ptr {global} unordered, align 1");
    Some(others.iter().fold(last.clone(), |otherwise, (copy, value)| {
        let is_running = compute!(f, "icmp eq i8 {running}, {copy}");
        compute!(f, "select i1 {is_running}, {ty} {value}, {ty} {otherwise}")
    }))
}

/// Whether the branches on the width of vectors let a processor reach an operation.
fn may_run(op: Op, processor: &Processor) -> bool {
    let width_tested = |branch: Op| {
        let test = branch.operand(0).defined_by(Kind::CmpI).filter(|test| Predicate::of(*test) == Predicate::Eq)?;
        test.operand(0).defined_by(Kind::VectorBytes).and(test.operand(1).as_int())
    };
    std::iter::once(op).chain(op.ancestors()).all(|inner| {
        let branch = inner.parent().filter(|outer| outer.kind() == Kind::If);
        branch.zip(branch.and_then(width_tested)).is_none_or(|(branch, width)| {
            (inner.parent_block() == branch.block(0)) == (width == processor.vector_bytes())
        })
    })
}

/// Whether a loop may spend its time in the function itself. A stub's loops that touch no memory only choose sizes.
fn computes(function: Op) -> bool {
    let does_work =
        |each: Op| function.has("signature") || each.descendants().into_iter().any(|op| Access::of(op).is_some());
    let loops = function.descendants().into_iter().filter(|op| op.kind().is_loop());
    loops.filter(|each| !each.blocks().into_iter().any(starts_tasks)).any(does_work)
}

/// Whether every way through a block starts a task, given that its loops run.
fn starts_tasks(block: Block) -> bool {
    block.iter().any(|op| match op.kind() {
        Kind::Launch | Kind::Dispatch | Kind::Fork => true,
        Kind::If => op.blocks().into_iter().all(starts_tasks),
        _ => op.blocks().into_iter().any(starts_tasks),
    })
}
