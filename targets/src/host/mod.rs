//! Entry points, stubs and workers as LLVM IR for the CPU, against the interface in `hetc_abi::call`.

mod pieces;
mod program;
mod saturate;
mod scheduled;

use std::collections::HashMap;
use std::mem::offset_of;

use hetc_abi::call::{Call, DEVICE_CPU};
use hetc_abi::shader::Factors;
use hetc_abi::{Place, Target};
use hetc_dialects::par::{Access, fits_on_stack, is_managed};
use hetc_dialects::plan::{
    CPU_STUB, GPU_STUB, GUARD, MOSTLY, RESIDENT, UNCLEARED, UNCOPIED, factors_of, group_size, intent_of, is_written,
    range_of,
};
use hetc_dialects::{Block, Kind, Module, Op, Value};
use indexmap::{IndexMap, IndexSet};

use self::pieces::{Home, Homes, Pieces};
pub use self::program::describe;
pub use self::scheduled::describe_tasks;
use crate::kernels::Library;
use crate::llvm::machine::Job;
use crate::llvm::{Function, Platform, Pointer, Result, Unit, compute, emit, unsupported};
use crate::{Messages, Processor};

/// A nest of this [`height`] keeps its branches inside.
const UNCOPIED_HEIGHT: usize = 3;
/// That of the copy of an entry point for known sizes.
const SIZED_SUFFIX: &str = ".sized";
const ENTRY_PARAMETERS: &str = "(ptr %call, ptr %arguments, ptr %results)";

/// All the host code but what [`describe`] adds, which needs the homes.
pub fn translate<'a>(
    module: Module,
    messages: &Messages,
    targets: &[Target],
    processors: &'a [Processor],
) -> Result<(Vec<Job>, Homes<'a>)> {
    let kernels = module.kernels().into_iter().map(|kernel| (kernel.symbol(), group_size(kernel))).collect();
    let tasks = module.items(Kind::Task).into_iter().map(|task| (task.symbol(), task)).collect();
    let scheduled = scheduled::tasks(module).map(Op::symbol).collect();
    let (library, functions): (Vec<_>, _) = module.items(Kind::Func).into_iter().partition(|it| it.has("library"));
    let (library, functions) = (Library::of(library), with_names(functions));
    let mut homes = Homes::find(module, &functions, processors);
    let starts = scheduled::starts(module);
    homes.of.extend(starts.iter().map(|(name, _)| (name.clone(), Home::Shared)));
    let host = Host { messages, targets, kernels, workers: workers(module), tasks, scheduled, homes: &homes };

    let mut pieces = Pieces::new(processors);
    for (name, source) in functions.into_iter().chain(starts) {
        let piece = pieces.for_home(&homes.of[&name]);
        if source.kind() == Kind::Task {
            host.start(&mut piece.unit, source, &name);
        } else {
            for callee in library.called_in(source).into_iter().filter(|callee| piece.library.insert(*callee)) {
                piece.unit.library_function(&host, callee)?;
            }
            match source.has("signature") {
                true => host.entry(&mut piece.unit, source, &name)?,
                false => host.routine(&mut piece.unit, source, &name)?,
            }
        }
        piece.exports.push(name);
    }
    Ok((pieces.finish(), homes))
}

/// The name by which each function is reached. Entry points are numbered, since theirs are the user's.
fn with_names(functions: Vec<Op>) -> Vec<(String, Op)> {
    let mut entries = 0;
    let name = |function: Op| {
        if !function.has("signature") {
            return (function.symbol(), function);
        }
        let name = entry_name(entries, function.has(GUARD));
        entries += usize::from(!function.has(GUARD));
        (name, function)
    };
    functions.into_iter().map(name).collect()
}

fn entry_name(number: usize, is_sized: bool) -> String {
    format!("entry{number}{}", if is_sized { SIZED_SUFFIX } else { "" })
}

/// Each function that the CPU's threads run, by its name.
pub fn workers(module: Module) -> IndexMap<String, Place> {
    let describe = |worker: Op| {
        let position = worker.position().unwrap_or_default();
        (worker.symbol(), Place { file: position.file, line: position.line })
    };
    module.items(Kind::Func).into_iter().filter(|function| function.has("worker")).map(describe).collect()
}

struct Host<'a> {
    messages: &'a Messages,
    targets: &'a [Target],
    /// The threads in each kernel's groups.
    kernels: IndexMap<String, i64>,
    workers: IndexMap<String, Place>,
    tasks: HashMap<String, Op>,
    /// The names of [`hetc_abi::Metadata::tasks`].
    scheduled: IndexSet<String>,
    homes: &'a Homes<'a>,
}

/// Calls a function of the runtime with typed arguments.
macro_rules! runtime {
    ($f:expr, $function:ident -> $result:literal $(, $argument:expr)*) => {{
        let arguments = ["ptr %call".to_owned() $(, $argument.to_string())*].join(", ");
        call_runtime($f, offset_of!(Call, $function), $result, &arguments)
    }};
}

impl Host<'_> {
    fn entry(&self, unit: &mut Unit, source: Op, name: &str) -> Result {
        let (mut f, body) = (Function::new(unit), source.block(0));
        // Tasks and stubs may have come between the two.
        let earlier = std::iter::successors(source.previous(), |op| op.previous()).find(|op| op.has("signature"));
        if let Some(guard) = earlier.and_then(|copy| copy.attr(GUARD)) {
            let differs = guard.as_i64s().chunks(2).fold("false".to_owned(), |differs, pair| {
                let place = f.word_at("ptr", "%arguments", pair[0]);
                let word = compute!(f, "load i64, {place}");
                let is_other = compute!(f, "icmp ne i64 {word}, {}", pair[1]);
                compute!(f, "or i1 {differs}, {is_other}")
            });
            f.unless(&differs, |f| {
                let sized = self.homes.address(f, &format!("{name}{SIZED_SUFFIX}"));
                emit!(f, "call void {sized}{ENTRY_PARAMETERS} noinline");
                emit!(f, "ret void");
            });
        }
        for (position, argument) in body.arguments().into_iter().enumerate() {
            let word = f.word_at("ptr", "%arguments", position);
            if argument.ty().is_buffer() {
                let handle = compute!(f, "load ptr, {word}");
                manage(&mut f, argument, &handle);
            } else {
                let word = compute!(f, "load i64, {word}");
                f.set_from_word(argument, word);
            }
        }
        f.statements(self, body)?;
        store_words(&mut f, "%results", &body.yielded(), Pointer::HANDLE);
        emit!(f, "ret void");
        f.define(&format!("internal void @{name}{ENTRY_PARAMETERS}"));
        Ok(())
    }

    /// A stub or a worker. Its buffers are addresses on the task's device, and do not overlap.
    fn routine(&self, unit: &mut Unit, source: Op, name: &str) -> Result {
        let (mut f, body) = (Function::new(unit), source.block(0));
        // The runtime passes a worker its arguments in an array.
        let inner = format!("@{name}{}", if source.has("worker") { ".body" } else { "" });
        let mut parameters = vec!["ptr %call".to_owned()];
        for argument in body.arguments() {
            let word = f.fresh();
            if argument.ty().is_buffer() {
                parameters.push(format!("ptr noalias {word}"));
                f.point(argument, Pointer::plain(word));
            } else {
                parameters.push(format!("i64 {word}"));
                f.set_from_word(argument, word);
            }
        }
        if source.has("worker") && source.descendants().iter().any(|op| op.kind() == Kind::Check) {
            f.enable_polling();
        }
        f.statements(self, body)?;
        emit!(f, "ret void");
        f.define(&format!("internal void {inner}({}) noinline", parameters.join(", ")));
        if source.has("worker") {
            let mut f = Function::new(unit);
            let mut arguments = vec!["ptr %call".to_owned(), "i64 %chunk".into()];
            for (position, argument) in body.arguments()[1..].iter().enumerate() {
                let (word, ty) =
                    (f.word_at("ptr", "%arguments", position), if argument.ty().is_buffer() { "ptr" } else { "i64" });
                arguments.push(format!("{ty} {}", compute!(f, "load {ty}, {word}")));
            }
            emit!(f, "call void {inner}({})", arguments.join(", "));
            emit!(f, "ret void");
            f.define(&format!("internal void @{name}(ptr %call, ptr %arguments, i64 %chunk)"));
        }
        Ok(())
    }

    fn has_gpu(&self) -> bool {
        self.targets.iter().any(|target| target.is_gpu())
    }

    /// What `--transfers all` does for each buffer of a task, told whether the task writes it.
    fn when_copying_all(&self, f: &mut Function, launch: Op, copy: impl Fn(&mut Function, String, bool)) {
        if !self.has_gpu() {
            return;
        }
        let copies_all = field(f, offset_of!(Call, copies_all), "i64");
        let (is_planned, copying, next) = (compute!(f, "icmp eq i64 {copies_all}, 0"), f.fresh(), f.fresh());
        emit!(f, "br i1 {is_planned}, label {next}, label {copying}");
        f.start_block(&copying);
        let pairs = launch.operands().into_iter().zip(self.tasks[&launch.callee()].block(0).arguments());
        for (buffer, parameter) in pairs.filter(|(buffer, _)| buffer.ty().is_buffer()) {
            let handle = typed_word(f, buffer, Pointer::HANDLE);
            copy(f, handle, is_written(parameter));
        }
        self.poll(f);
        emit!(f, "br label {next}");
        f.start_block(&next);
    }

    fn launch(&self, f: &mut Function, op: Op) {
        self.when_copying_all(f, op, |f, handle, _| _ = runtime!(f, send_all -> "void", handle));
        let words: Vec<_> = op.operands().into_iter().map(|operand| typed_word(f, operand, Pointer::DEVICE)).collect();
        self.call_stub(f, &op.callee(), words);
        self.poll(f);
        self.when_copying_all(f, op, |f, handle, is_written| {
            runtime!(f, fetch_all -> "void", handle, format!("i64 {}", u64::from(is_written)));
        });
    }

    fn call_stub(&self, f: &mut Function, task: &str, words: Vec<String>) {
        let address = |f: &mut Function, suffix| self.homes.address(f, &format!("{task}{suffix}"));
        let stub = match (self.has_gpu(), self.targets.contains(&Target::Cpu)) {
            (true, true) => {
                let [gpu, cpu] = [GPU_STUB, CPU_STUB].map(|suffix| address(f, suffix));
                let device = field(f, offset_of!(Call, device), "i64");
                let is_cpu = compute!(f, "icmp eq i64 {device}, {DEVICE_CPU}");
                compute!(f, "select i1 {is_cpu}, ptr {cpu}, ptr {gpu}")
            }
            (true, false) => address(f, GPU_STUB),
            (false, _) => address(f, CPU_STUB),
        };
        emit!(f, "call void {stub}({})", [vec!["ptr %call".into()], words].concat().join(", "));
    }

    fn report(&self, f: &mut Function, op: Op, function: usize, values: &[Value]) {
        let words = word_array(f, values);
        call_runtime(f, function, "void", &format!("ptr %call, i64 {}, {words}", self.messages.number(op)));
    }
}

impl Platform for Host<'_> {
    const CONSTANT_SPACE: &'static str = "";
    const ATOMIC_SCOPE: &'static str = "";

    fn saturate(&self, f: &mut Function, op: Op) -> Option<String> {
        saturate::saturate(f, op)
    }

    fn special(&self, f: &mut Function, op: Op) -> Result {
        let handle = |f: &mut Function, position| typed_word(f, op.operand(position), Pointer::HANDLE);
        let operands = op.operands();
        match op.kind() {
            Kind::Alloc if is_on_stack(op) => {
                f.allocate_on_stack(op);
                return Ok(());
            }
            Kind::VectorBytes => {
                let bytes = self.homes.vector_bytes(f);
                f.set(op.result(0), bytes);
                return Ok(());
            }
            Kind::Prefetch => {
                let base = f.base(operands[0], Pointer::HOST).1;
                let place = compute!(f, "getelementptr i8, ptr {base}, {}", f.typed(operands[1]));
                // Data, to be read, into every level of the cache.
                emit!(f, "call void @llvm.prefetch(ptr {place}, i32 0, i32 3, i32 1)");
                return Ok(());
            }
            Kind::Processors => {
                let mut count = field(f, offset_of!(Call, processors), "i64");
                if op.has("gpu_only") {
                    let device = field(f, offset_of!(Call, device), "i64");
                    let is_cpu = compute!(f, "icmp eq i64 {device}, {DEVICE_CPU}");
                    count = compute!(f, "select i1 {is_cpu}, i64 0, i64 {count}");
                }
                if op.has("unscheduled_only") {
                    let is_scheduled = scheduled::is_scheduled(f);
                    count = compute!(f, "select i1 {is_scheduled}, i64 0, i64 {count}");
                }
                f.set(op.result(0), count);
                return Ok(());
            }
            Kind::Arch => {
                let arch = field(f, offset_of!(Call, arch), "i64");
                f.set(op.result(0), arch);
                return Ok(());
            }
            Kind::HasMatrices => {
                let offered = field(f, offset_of!(Call, matrices), "i64");
                let own = compute!(f, "and i64 {offered}, {}", factors_of(op).map_or(0, Factors::bit));
                let has_own = compute!(f, "icmp ne i64 {own}, 0");
                f.set(op.result(0), has_own);
                return Ok(());
            }
            Kind::Either => {
                let [first, second] = [1, 2].map(|position| typed_word(f, operands[position], Pointer::DEVICE));
                let address = compute!(f, "select {}, {first}, {second}", f.typed(operands[0]));
                f.point(op.result(0), Pointer::plain(address));
                return Ok(());
            }
            Kind::Alloc => allocate(f, op),
            Kind::Free if operands[0].definition().is_none() => _ = runtime!(f, leave_device -> "void", handle(f, 0)),
            Kind::Free => _ = runtime!(f, free -> "void", handle(f, 0)),
            Kind::Swap | Kind::Move => {
                runtime!(f, swap -> "void", handle(f, 0), handle(f, 1));
                for side in [Pointer::HOST, Pointer::DEVICE] {
                    let [lhs, rhs] = [0, 1].map(|position| f.base(operands[position], side).1);
                    remember(f, operands[0], side, &rhs);
                    remember(f, operands[1], side, &lhs);
                }
            }
            Kind::Upload | Kind::Download => {
                let intent = format!("i64 {}", intent_of(op) as u64);
                let whole = || [0, i64::MAX].map(|end| format!("i64 {end}"));
                let [start, end] = range_of(op).map_or_else(whole, |range| range.map(|end| f.typed(end)));
                let (side, address) = match op.kind() {
                    Kind::Upload if !op.ancestors().any(|outer| outer.has("signature")) => {
                        (Pointer::DEVICE, runtime!(f, on_own_device -> "ptr", handle(f, 0), intent, start, end))
                    }
                    Kind::Upload => {
                        (Pointer::DEVICE, runtime!(f, on_device -> "ptr", handle(f, 0), intent, start, end))
                    }
                    _ => (Pointer::HOST, runtime!(f, on_host -> "ptr", handle(f, 0), intent, start, end)),
                };
                remember(f, operands[0], side, &address);
            }
            Kind::AwaitChecks => _ = runtime!(f, check_status -> "void"),
            Kind::IsAway => {
                let word = runtime!(f, is_away -> "i64", handle(f, 0), format!("i64 {}", u64::from(op.has(MOSTLY))));
                f.set_from_word(op.result(0), word);
            }
            // In a GPU's stub, whose buffers the host cannot reach.
            Kind::Load => {
                let access = Access::of(op).ok_or_else(|| unsupported(op))?;
                let word = runtime!(f, peek -> "i64", f.address(&access), format!("i64 {}", access.ty.bytes()));
                f.set_from_word(op.result(0), word);
            }
            Kind::Launch => self.launch_or_schedule(f, op),
            Kind::Dispatch => {
                let (number, _, threads) = self.kernels.get_full(&op.callee()).ok_or_else(|| unsupported(op))?;
                let [number, threads, count] =
                    [number as i64, *threads, operands.len() as i64 - 1].map(|word| format!("i64 {word}"));
                runtime!(f, dispatch -> "void", number, f.typed(operands[0]), threads, word_array(f, &operands[1..]), count);
            }
            Kind::Fork => {
                let number = self.workers.get_index_of(&op.callee()).ok_or_else(|| unsupported(op))?;
                let worker = self.homes.address(f, &op.callee());
                runtime!(f, fork -> "void", format!("ptr {worker}"), format!("i64 {number}"), word_array(f, &operands[1..]), f.typed(operands[0]));
            }
            Kind::Print => self.report(f, op, offset_of!(Call, print), &operands),
            _ => return Err(unsupported(op)),
        }
        self.poll(f);
        Ok(())
    }

    /// LLVM would copy a whole nest for each branch in it that does not vary, to save one test in thousands of steps.
    /// It copies no loop with a `convergent` call, and this one makes no code.
    fn begin_turn(&self, f: &mut Function, each: Op) {
        if each.has(UNCOPIED) || height(each) >= UNCOPIED_HEIGHT {
            emit!(f, "call void @llvm.sideeffect() convergent");
        }
    }

    fn can_reach(&self, access: Op) -> bool {
        let function = access.ancestors().find(|outer| outer.kind() == Kind::Func);
        !(access.has(RESIDENT) && function.is_some_and(|function| function.symbol().ends_with(GPU_STUB)))
    }

    fn fail(&self, f: &mut Function, check: Op) {
        self.report(f, check, offset_of!(Call, fail), &check.operands()[1..]);
        emit!(f, "ret void");
    }

    fn poll(&self, f: &mut Function) {
        let place = f.word_at("ptr", "%call", offset_of!(Call, failed) / 8);
        let failed = compute!(f, "load atomic i64, {place} monotonic, align 8");
        let is_well = compute!(f, "icmp eq i64 {failed}, 0");
        f.unless(&is_well, |f| emit!(f, "ret void"));
    }

    fn release(&self, f: &mut Function, op: Op) {
        if op.kind() == Kind::Alloc && !is_on_stack(op) && !is_managed(op.result(0)) {
            runtime!(f, release -> "void", typed_word(f, op.result(0), Pointer::HOST));
        }
    }
}

/// How deeply loops that cannot be unrolled away nest in an operation, itself included.
fn height(op: Op) -> usize {
    let stays = op.kind() == Kind::While || op.kind() == Kind::For && !op.operand(1).is_constant();
    usize::from(stays) + op.blocks().into_iter().flat_map(Block::iter).map(height).max().unwrap_or(0)
}

fn is_on_stack(alloc: Op) -> bool {
    fits_on_stack(alloc) && !is_managed(alloc.result(0))
}

/// A size that overflows stays too large for the runtime to accept.
fn allocate(f: &mut Function, alloc: Op) {
    let mut bytes = alloc.get("element_bytes").as_i64().to_string();
    for size in alloc.operands() {
        let pair = f.intrinsic("umul.with.overflow", "{i64, i1}", &[format!("i64 {bytes}"), f.typed(size)]);
        let [product, overflows] = [0, 1].map(|part| compute!(f, "extractvalue {{i64, i1}} {pair}, {part}"));
        bytes = compute!(f, "select i1 {overflows}, i64 -1, i64 {product}");
    }
    if is_managed(alloc.result(0)) {
        let handle = runtime!(f, allocate -> "ptr", format!("i64 {bytes}"));
        manage(f, alloc.result(0), &handle);
    } else {
        let zeroed = format!("i64 {}", u64::from(!alloc.has(UNCLEARED)));
        let memory = runtime!(f, scratch -> "noalias ptr", format!("i64 {bytes}"), zeroed);
        f.point(alloc.result(0), Pointer::plain(memory));
    }
}

fn manage(f: &mut Function, buffer: Value, handle: &str) {
    let slot = f.stack(24);
    f.point(buffer, Pointer::Managed(slot));
    for (side, address) in [(Pointer::HANDLE, handle), (Pointer::HOST, "null"), (Pointer::DEVICE, "null")] {
        remember(f, buffer, side, address);
    }
}

fn remember(f: &mut Function, buffer: Value, side: u64, address: &str) {
    if let Pointer::Managed(slot) = f.pointer(buffer) {
        let place = f.word_at("ptr", &slot, side);
        emit!(f, "store ptr {address}, {place}");
    }
}

/// A scalar's bits, or one of a buffer's addresses.
fn typed_word(f: &mut Function, value: Value, side: u64) -> String {
    if value.ty().is_buffer() { format!("ptr {}", f.base(value, side).1) } else { format!("i64 {}", f.word(value)) }
}

fn store_words(f: &mut Function, array: &str, values: &[Value], side: u64) {
    for (position, value) in values.iter().enumerate() {
        let (word, place) = (typed_word(f, *value, side), f.word_at("ptr", array, position));
        emit!(f, "store {word}, {place}");
    }
}

fn word_array(f: &mut Function, values: &[Value]) -> String {
    let array = f.stack(8 * values.len() as u64);
    store_words(f, &array, values, Pointer::DEVICE);
    format!("ptr {array}")
}

fn field(f: &mut Function, offset: usize, ty: &str) -> String {
    let place = f.word_at("ptr", "%call", offset / 8);
    compute!(f, "load {ty}, {place}")
}

fn call_runtime(f: &mut Function, offset: usize, result: &str, arguments: &str) -> String {
    let call = format!("call {result} {}({arguments})", field(f, offset, "ptr"));
    if result == "void" {
        f.line(&call);
        return String::new();
    }
    f.named(&call)
}
