//! Tasks that the runtime starts, on a device of its choice and perhaps in parts.

use std::mem::offset_of;

use hetc_abi::call::Call;
use hetc_abi::task::{ATTRIBUTE, PART_SUFFIX, Task};
use hetc_dialects::{Kind, Module, Op};

use super::{Host, call_runtime, field, store_words};
use crate::llvm::{Function, Pointer, Result, Unit, compute, emit};

/// In the order of [`hetc_abi::Metadata::tasks`].
pub fn tasks(module: Module) -> impl Iterator<Item = Op> {
    module.items(Kind::Task).into_iter().filter(|task| task.has(ATTRIBUTE))
}

pub fn describe_tasks(module: Module) -> Result<Vec<Task>> {
    let read = |task: Op| serde_json::from_str(&task.get(ATTRIBUTE).as_string()).map_err(|error| error.to_string());
    tasks(module).map(read).collect()
}

/// Each task and each task's part, with the name of its [`hetc_abi::call::Start`].
pub fn starts(module: Module) -> Vec<(String, Op)> {
    let is_started = |task: &Op| task.has(ATTRIBUTE) || task.symbol().ends_with(PART_SUFFIX);
    module.items(Kind::Task).into_iter().filter(is_started).map(|task| (start_name(&task.symbol()), task)).collect()
}

pub fn is_scheduled(f: &mut Function) -> String {
    let word = field(f, offset_of!(Call, is_scheduled), "i64");
    compute!(f, "icmp ne i64 {word}, 0")
}

impl Host<'_> {
    pub(super) fn start(&self, unit: &mut Unit, task: Op, name: &str) {
        let mut f = Function::new(unit);
        let words = task.block(0).arguments().into_iter().map(|argument| {
            let ty = if argument.ty().is_buffer() { "ptr" } else { "i64" };
            let place = f.word_at("ptr", "%words", argument.position());
            format!("{ty} {}", compute!(f, "load {ty}, {place}"))
        });
        let words = words.collect();
        self.call_stub(&mut f, &task.symbol(), words);
        emit!(f, "ret void");
        f.define(&format!("internal void @{name}(ptr %call, ptr %words) noinline optnone"));
    }

    pub(super) fn launch_or_schedule(&self, f: &mut Function, launch: Op) {
        let (whole, operands) = (launch.callee(), launch.operands());
        let Some(number) = self.scheduled.get_index_of(&whole) else { return self.launch(f, launch) };
        let (is_scheduled, [scheduled, direct, next]) = (is_scheduled(f), [(); 3].map(|()| f.fresh()));
        emit!(f, "br i1 {is_scheduled}, label {scheduled}, label {direct}");

        f.start_block(&direct);
        self.launch(f, launch);
        emit!(f, "br label {next}");

        f.start_block(&scheduled);
        let words = f.stack(8 * operands.len() as u64);
        store_words(f, &words, &operands, Pointer::HANDLE);
        let part = Some(format!("{whole}{PART_SUFFIX}")).filter(|part| self.tasks.contains_key(part));
        let [whole, part] =
            [&whole, part.as_ref().unwrap_or(&whole)].map(|task| self.homes.address(f, &start_name(task)));
        let arguments = format!("ptr %call, i64 {number}, ptr {words}, ptr {whole}, ptr {part}");
        call_runtime(f, offset_of!(Call, schedule), "void", &arguments);
        emit!(f, "br label {next}");
        f.start_block(&next);
    }
}

fn start_name(task: &str) -> String {
    format!("{task}.start")
}
