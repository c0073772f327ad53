//! A copy of a task that runs one part of it: its rows count from any start, and its accesses go through windows.

use hetc_abi::task::{PART_SUFFIX, PartWord};
use hetc_dialects::par::{Access, Address};
use hetc_dialects::{Attr, Builder, Mapping, Module, Op, Type, Value};
use indexmap::IndexMap;

use super::cutting::Cutting;
use super::windows::{Anchor, distance};
use crate::simplify::simplify;

struct Part {
    cutting: Cutting,
    /// Its arguments, in order.
    words: IndexMap<PartWord, Value>,
    names: Vec<String>,
}

/// Adds the copy after all other tasks, whose kernels so keep their names. Returns what it takes.
pub fn build(module: Module, task: Op) -> Vec<PartWord> {
    let copy = module.builder().clone_op(task, &mut Mapping::default());
    copy.set_attr("sym_name", Attr::string(&(task.symbol() + PART_SUFFIX)));
    let cutting = Cutting::of(copy).expect("a copy is cut as its original is");
    let words = copy.block(0).arguments().into_iter().map(|it| (cutting.plain_word(it), it)).collect();
    let mut part = Part { cutting, words, names: copy.attr("names").map(Attr::as_strings).unwrap_or_default() };
    part.names.resize(part.words.len(), String::new());
    part.narrow();
    part.restart_totals();
    copy.set_attr("names", Attr::strings(&part.names));
    copy.block(0).ops().into_iter().filter(|op| op.kind().is_loop()).for_each(simplify);
    part.words.into_keys().collect()
}

impl Part {
    fn word(&mut self, word: PartWord, ty: Type, name: &str) -> Value {
        *self.words.entry(word).or_insert_with(|| {
            self.names.push(name.into());
            self.cutting.task.block(0).add_argument(ty)
        })
    }

    fn narrow(&mut self) {
        let (nest, row) = (self.cutting.nest, self.cutting.row());
        let distances: Vec<Vec<_>> =
            self.cutting.groups.iter().map(|it| it.accesses.iter().map(|it| distance(it, row)).collect()).collect();
        let sizes: Vec<_> = (0..distances.len()).map(|group| self.cutting.size_word(group)).collect();

        let (first, uses) = (self.word(PartWord::FirstRow, Type::i64(), "first_row"), row.uses());
        let global = Builder::at_start(nest.body()).plus(row, first);
        uses.into_iter().for_each(|(user, position)| user.set_operand(position, global));
        let count = self.word(PartWord::RowCount, Type::i64(), "rows");
        nest.op().set_operand(if nest.is_parallel() { self.cutting.axis } else { 1 }, count);

        for (at, group) in std::mem::take(&mut self.cutting.groups).into_iter().enumerate() {
            let name = self.names[group.buffer.position()].clone();
            for (access, distance) in group.accesses.iter().zip(&distances[at]) {
                // Its operands have changed since the analysis saw them.
                let Some(access) = Access::of(access.op) else { continue };
                let (b, mut address) = (Builder::before(access.op), access.address.clone());
                address.buffer = self.word(PartWord::WindowAddress(at), Type::buffer(), &name);
                address.shape[0] = self.word(sizes[at], Type::i64(), "window_size");
                address.indices[0] = match distance.filter(|_| group.anchor == Anchor::Row) {
                    Some(distance) => b.plus(row, b.i64(distance)),
                    None => {
                        b.minus(address.indices[0], self.word(PartWord::WindowStart(at), Type::i64(), "window_start"))
                    }
                };
                access.redirect(&address);
            }
        }
    }

    /// Only the first part starts its accumulators as the task does.
    fn restart_totals(&mut self) {
        let (nest, first) = (self.cutting.nest, self.words[&PartWord::FirstRow]);
        let (before, after, count) = (Builder::before(nest.op()), Builder::after(nest.op()), nest.op().result_count());
        for (slot, start) in nest.inits().into_iter().enumerate() {
            let ty = start.ty();
            let later = match nest.reductions().get(slot) {
                _ if self.cutting.can_repeat_start(slot) => continue,
                Some(reduction) => before.constant(ty, reduction.neutral_bits(ty)),
                None => {
                    let [index, size] = [slot, count].map(|words| after.i64((8 * words as u64 / ty.bytes()) as i64));
                    let totals = self.word(PartWord::TotalsAddress, Type::buffer(), "totals");
                    after.store(nest.op().result(slot), &Address::new(totals, &[index], &[size]));
                    self.word(PartWord::Carried(slot), ty, "carried")
                }
            };
            let start = before.select(before.equal(first, before.i64(0)), start, later);
            nest.op().set_operand(nest.first_init() + slot, start);
        }
    }
}
