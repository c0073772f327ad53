//! A thread's place in the grid, and its dealings with the status block, which `hetc_abi::call` describes.

use hetc_abi::call::{log, status};
use hetc_dialects::{Kind, Op, Value};

use super::expression::Expression;
use super::function::Function;
use super::types::Lane;

const STATUS: &str = "hetc_status";
const FIRST_GROUP: &str = "hetc_first_group";

impl Function<'_, '_> {
    /// The parameters that every kernel starts with.
    pub(super) fn status_parameters(&self) -> Vec<String> {
        vec![format!("__global ulong *{STATUS}"), format!("uint {FIRST_GROUP}")]
    }

    /// Both fit 32 bits, which the cast tells the driver's compiler.
    pub(super) fn grid_position(&mut self, op: Op) {
        let (role, value) = match op.kind() {
            Kind::ThreadId => ("thread", "(uint)get_local_id(0)".into()),
            _ => ("group", format!("{FIRST_GROUP} + (uint)get_group_id(0)")),
        };
        let name = self.names.local(role, role);
        self.line(format!("long {name} = {value};"));
        self.set(op.result(0), Expression::name(&name, Lane::Signed(64)));
    }

    pub(super) fn status(&mut self, op: Op) {
        match op.kind() {
            Kind::Leave => {
                let condition = self.get(op.operand(0));
                self.effect(format!("if ({condition}) return;"));
            }
            Kind::Failed => {
                // Only a loop could reuse an earlier reading, and one that may be cached is much cheaper.
                let is_repeated = op.ancestors().any(|outer| outer.kind().is_loop());
                let (name, qualifier) =
                    if is_repeated { ("has_failed_since", "volatile ") } else { ("has_failed", "") };
                let function = self.unit.helper(name, &has_failed(qualifier));
                let mut value =
                    Expression::call(&function, &[Expression::name(STATUS, Lane::Unsigned(64))], Lane::Bool);
                value.reads_memory = true;
                self.define(op.result(0), value);
            }
            _ => self.message(op),
        }
    }

    /// A failure or a printed line. Its helper takes the message's number and as many words as it has.
    fn message(&mut self, op: Op) {
        let (count, messages) = (op.operand_count(), self.unit.messages);
        let parameters: String = (0..count).map(|index| format!(", ulong value{index}")).collect();
        let header = format!("static void $(__global ulong *status, uint message{parameters})");
        let function = match op.kind() {
            Kind::Print => self.unit.helper(&format!("print{count}"), &print(&header, count, messages.most_values())),
            _ => self.unit.helper(&format!("fail{count}"), &fail(&header, count)),
        };
        let words: String = op.operands().into_iter().map(|value| format!(", {}", self.word(value))).collect();
        self.effect(format!("{function}({STATUS}, {}{words});", messages.number(op)));
    }

    /// What converts to the value's bits, zero-extended.
    fn word(&mut self, value: Value) -> Expression {
        match Lane::of(value.ty()) {
            Lane::Float(bits) => {
                let word = Lane::Unsigned(bits);
                Expression::call(&format!("as_{word}"), &[self.get(value)], word)
            }
            Lane::Signed(64) => self.assigned(value),
            _ => self.integer(value, false),
        }
    }
}

fn has_failed(qualifier: &str) -> String {
    let failed = status::FAILED;
    format!("static bool $(__global ulong *status) {{\n    return *({qualifier}__global uint *)&status[{failed}];\n}}")
}

fn fail(header: &str, count: usize) -> String {
    let (failed, stores) = (status::FAILED, stores("status", status::VALUES, count));
    format!(
        "{header} {{\n    if (atomic_cmpxchg((__global uint *)&status[{failed}], 0, message + 1)) return;\n{stores}}}"
    )
}

fn print(header: &str, count: usize, most_values: u64) -> String {
    let (printed, records, message) = (status::PRINTED, status::LOG_RECORDS, log::MESSAGE);
    let (first, size, stores) =
        (status::VALUES + most_values, log::VALUES + most_values, stores("record", log::VALUES, count));
    format!(
        "{header} {{\n    \
         __global uint *printed = (__global uint *)&status[{printed}];\n    \
         if (atomic_or(printed, 0) > status[{records}]) return;\n    \
         ulong ticket = atomic_inc(printed);\n    \
         if (ticket >= status[{records}]) return;\n    \
         __global ulong *record = &status[{first} + ticket * {size}];\n    \
         record[{message}] = message;\n{stores}}}"
    )
}

fn stores(array: &str, first: u64, count: usize) -> String {
    (first..).zip(0..count).map(|(word, index)| format!("    {array}[{word}] = value{index};\n")).collect()
}
