//! Estimates each entry point's tasks and transfers from its plan, for `auto`.

mod terms;

use std::collections::HashMap;

use hetc_abi::estimate::{CopyLoad, Estimate, Operator, Style, TaskLoad, TermId};
use hetc_dialects::par::Access;
use hetc_dialects::plan::{GUARD, Intent, intent_of, range_of};
use hetc_dialects::{Block, Kind, Loop, Module, Op, Predicate, Value};
use indexmap::IndexMap;
use terms::Terms;

use crate::analysis::facts::comparison;
use crate::{join_launches, scan};

/// The iterations assumed of a loop that the data steers, and that has no known limit.
const UNKNOWN_TRIPS: i64 = 64;
/// One group of a GPU runs a loop whose launches were joined.
const GROUP_THREADS: i64 = 256;
/// The operations in a float built-in.
const CALL_OPERATIONS: i64 = 20;

/// One for each entry point of a module whose transfers are placed.
pub fn estimates(module: Module) -> Vec<Estimate> {
    let tasks = module.items(Kind::Task).into_iter().map(|task| (task.symbol(), task)).collect();
    let entries = module.items(Kind::Func).into_iter().filter(|it| it.has("signature") && !it.has(GUARD));
    entries.map(|entry| Plan::estimate(entry.block(0), &tasks)).collect()
}

struct Plan<'a> {
    tasks: &'a HashMap<String, Op>,
    terms: Terms,
    /// The longest axis of an argument. It stands for the length of a task that the data decides.
    longest: TermId,
    buffers: IndexMap<Value, Buffer>,
    loads: Vec<TaskLoad>,
    copies: Vec<CopyLoad>,
    host_operations: TermId,
    is_guess: bool,
}

#[derive(Default)]
struct Buffer {
    bytes: Option<TermId>,
    /// How often the device has written it, and how often the host has.
    writes: [Option<TermId>; 2],
    /// Each transfer that wants its contents, with how often it runs.
    requests: Vec<(Op, TermId)>,
}

/// What one run of a task does.
struct Tally {
    width: TermId,
    operations: TermId,
    /// For each buffer: the bytes of all its accesses, and its size.
    traffic: IndexMap<Value, [TermId; 2]>,
}

impl<'a> Plan<'a> {
    fn estimate(entry: Block, tasks: &'a HashMap<String, Op>) -> Estimate {
        let mut terms = Terms::new(entry);
        let sizes: Vec<_> =
            entry.iter().filter(|op| op.kind() == Kind::Size).filter_map(|op| terms.of(op.operand(0))).collect();
        let (least, once) = (terms.constant(UNKNOWN_TRIPS), terms.constant(1));
        let longest = sizes.into_iter().fold(least, |most, size| terms.apply(Operator::Max, most, size));
        let mut plan = Self {
            tasks,
            terms,
            longest,
            buffers: IndexMap::new(),
            loads: Vec::new(),
            copies: Vec::new(),
            host_operations: once,
            is_guess: false,
        };
        plan.host(entry, once);
        std::mem::take(&mut plan.buffers).into_iter().for_each(|(value, buffer)| plan.add_copies(value, buffer, entry));
        Estimate {
            terms: plan.terms.all.into_iter().collect(),
            tasks: plan.loads,
            copies: plan.copies,
            host_operations: plan.host_operations,
            is_guess: plan.is_guess,
        }
    }

    fn host(&mut self, block: Block, runs: TermId) {
        self.host_operations = self.add_operations(self.host_operations, block, runs);
        for op in block.iter() {
            match op.kind() {
                Kind::Launch => self.launch(op, runs),
                Kind::Upload | Kind::Download => {
                    let (buffer, intent) = (self.buffers.entry(op.operand(0)).or_default(), intent_of(op));
                    buffer.requests.extend((intent != Intent::Overwrite).then_some((op, runs)));
                    if intent != Intent::Read {
                        let writes = &mut buffer.writes[usize::from(op.kind() == Kind::Download)];
                        *writes = Some(writes.map_or(runs, |earlier| self.terms.apply(Operator::Add, earlier, runs)));
                    }
                }
                _ => {
                    for (inner, times) in self.enter(op) {
                        let runs = self.terms.times(runs, times);
                        self.host(inner, runs);
                    }
                }
            }
        }
    }

    fn launch(&mut self, launch: Op, runs: TermId) {
        let task = self.tasks[&launch.callee()];
        self.terms.pass(&launch.operands(), &task.block(0).arguments());
        let once = self.terms.constant(1);
        let mut tally = Tally { width: once, operations: once, traffic: IndexMap::new() };
        self.work(task.block(0), once, once, &mut tally);
        let mut bytes = self.terms.constant(0);
        for (buffer, [accessed, size]) in tally.traffic {
            let own = self.terms.apply(Operator::Min, accessed, size);
            bytes = self.terms.apply(Operator::Add, bytes, own);
            if buffer.block() == task.block(0) && buffer.definition().is_none() {
                self.buffers.entry(launch.operand(buffer.position())).or_default().bytes.get_or_insert(size);
            }
        }
        if task.block(0).iter().filter_map(Loop::parallel).any(join_launches::is_joined) {
            let most = self.terms.on_gpu_else_one(GROUP_THREADS);
            tally.width = self.terms.apply(Operator::Min, tally.width, most);
        }
        self.loads.push(TaskLoad { runs, width: tally.width, operations: tally.operations, bytes, style: style(task) });
    }

    fn work(&mut self, block: Block, runs: TermId, width: TermId, tally: &mut Tally) {
        tally.operations = self.add_operations(tally.operations, block, runs);
        tally.width = self.terms.apply(Operator::Max, tally.width, width);
        for op in block.iter() {
            if let Some(access) = Access::of(op) {
                let element = self.terms.constant(access.ty.bytes() as i64);
                let size =
                    access.address.shape.iter().fold(element, |bytes, size| {
                        self.terms.times(bytes, self.terms.of(*size).unwrap_or(self.longest))
                    });
                let (accessed, nothing) = (self.terms.times(runs, element), self.terms.constant(0));
                let [all, _] = tally.traffic.entry(access.buffer()).or_insert([nothing, size]);
                *all = self.terms.apply(Operator::Add, *all, accessed);
            }
            for (inner, times) in self.enter(op) {
                let is_parallel = matches!(op.kind(), Kind::ParFor | Kind::Kernel) || scan::is_marked(op);
                let (runs, width) =
                    (self.terms.times(runs, times), if is_parallel { self.terms.times(width, times) } else { width });
                self.work(inner, runs, width, tally);
            }
        }
    }

    fn add_operations(&mut self, total: TermId, block: Block, runs: TermId) -> TermId {
        let weight = |op: Op| match op.kind() {
            Kind::Call => CALL_OPERATIONS,
            kind => (kind != Kind::Constant && !kind.is_terminator()).into(),
        };
        let operations = self.terms.apply_constant(Operator::Multiply, runs, block.iter().map(weight).sum());
        self.terms.apply(Operator::Add, total, operations)
    }

    /// Notes what the operation computes. Returns each of its blocks, and how often that runs.
    fn enter(&mut self, op: Op) -> Vec<(Block, TermId)> {
        let unknown = self.terms.constant(UNKNOWN_TRIPS);
        let is_steered = |nest: Loop| nest.trips().into_iter().any(|trips| self.terms.of(trips).is_none());
        self.is_guess |= op.kind() == Kind::While || Loop::of(op).is_some_and(is_steered);
        let times = match Loop::of(op) {
            Some(nest) => {
                let is_task = op.parent().is_some_and(|parent| parent.kind() == Kind::Task);
                let mut iterations = self.terms.constant(1);
                for (counter, trips) in nest.counters().into_iter().zip(nest.trips()) {
                    let trips = self.terms.of(trips).unwrap_or(if is_task { self.longest } else { unknown });
                    let trips = self.terms.apply_constant(Operator::Max, trips, 0);
                    self.terms.set_counter(counter, trips);
                    iterations = self.terms.times(iterations, trips);
                }
                vec![iterations]
            }
            None if op.kind() == Kind::If => self.terms.chances(op).to_vec(),
            None if op.kind() == Kind::While => vec![self.half_of_limit(op).unwrap_or(unknown); 2],
            None => {
                self.terms.note(op);
                Vec::new()
            }
        };
        op.blocks().into_iter().zip(times).collect()
    }

    /// For a `while` that counts up to a known limit, as a `for` with a `break` does.
    fn half_of_limit(&mut self, repeat: Op) -> Option<TermId> {
        let test = repeat.block(0);
        let results = test.iter().flat_map(Op::with_descendants).flat_map(Op::results);
        let limit = results.filter_map(|result| comparison(result, true)).find_map(|(predicate, count, limit)| {
            let counts = test.arguments().contains(&count) && matches!(predicate, Predicate::Slt | Predicate::Sle);
            self.terms.of(limit).filter(|_| counts)
        })?;
        let half = self.terms.apply_constant(Operator::Divide, limit, 2);
        Some(self.terms.apply_constant(Operator::Max, half, 1))
    }

    fn add_copies(&mut self, value: Value, buffer: Buffer, entry: Block) {
        let Some(whole) = buffer.bytes else { return };
        let (once, is_argument) = (self.terms.constant(1), value.definition().is_none());
        let comes_in = is_argument && buffer.requests.iter().any(|(op, _)| op.kind() == Kind::Upload);
        let goes_out = buffer.writes[0].is_some() && (is_argument || entry.yielded().contains(&value));
        let edges = usize::from(comes_in) + usize::from(goes_out);
        self.copies.extend(vec![CopyLoad { runs: once, bytes: whole, is_at_edge: true }; edges]);
        // A request moves nothing unless the other side has written since the last.
        for (op, runs) in buffer.requests {
            let Some(writes) = buffer.writes[usize::from(op.kind() == Kind::Upload)] else { continue };
            let ends = range_of(op).and_then(|[start, end]| self.terms.of(start).zip(self.terms.of(end)));
            let span = ends.map_or(whole, |(start, end)| self.terms.apply(Operator::Subtract, end, start));
            let (runs, bytes) =
                (self.terms.apply(Operator::Min, runs, writes), self.terms.apply(Operator::Min, span, whole));
            self.copies.push(CopyLoad { runs, bytes, is_at_edge: false });
        }
    }
}

/// Judged by its deepest loop.
fn style(task: Op) -> Style {
    let depth = |op: Op| op.ancestors().chain([op]).filter_map(Loop::of).map(Loop::depth).sum::<usize>();
    let deepest = task.descendants().into_iter().filter(|op| op.kind().is_loop()).max_by_key(|op| depth(*op));
    let is_straight = |op: &Op| op.descendants().iter().all(|it| it.region_count() == 0 && it.kind() != Kind::Atomic);
    match deepest
        .filter(|op| op.kind() == Kind::ParFor || op.kind() == Kind::For && op.result_count() == 0)
        .filter(is_straight)
    {
        Some(sum) if sum.result_count() == 1 && sum.parent().is_some_and(|cell| depth(cell) >= 2) => Style::Product,
        Some(_) => Style::Vector,
        None => Style::Scalar,
    }
}
