//! Lets the dependence analysis compare the indices that stay flat. It needs their products not to wrap, and a lone
//! stride, as in `y[i * stride]`, not to be zero.

use hetc_dialects::par::source_name;
use hetc_dialects::{Kind, Op, Predicate, Value};
use indexmap::{IndexMap, IndexSet};

use super::after;
use super::guard::Guard;
use super::polynomial::Polynomial;
use crate::analysis::bounds::{Bounds, can_bound};
use crate::analysis::linear::{Ranges, stepped_range};
use crate::hoist_checks::mark_exact_arithmetic;

/// Returns whether any index gained by it. With `parts_rows`, the guard also demands that stored rows do not overlap.
pub fn secure(guard: &mut Guard, parts_rows: bool) -> bool {
    let (b, branch, ranges, accesses) = (guard.b, guard.branch, Ranges::default(), guard.accesses());
    let stored: Vec<_> = accesses.iter().filter(|access| access.writes()).map(|access| access.buffer()).collect();
    let shared = accesses.iter().filter(|it| stored.contains(&it.buffer()));
    let mut indices = IndexMap::new();
    for access in shared {
        for index in &access.address.indices {
            indices.entry(*index).or_insert((access.buffer(), false)).1 |= access.writes();
        }
    }
    let (mut bounds, mut has_gained) = (Bounds::new(b, branch), false);
    let stride_of = |product: Op| product.operands().into_iter().find(|factor| !factor.is_defined_inside(branch));
    for (index, (buffer, is_stored)) in indices {
        let terms = ranges.expansion(index).terms.into_iter();
        let varying: Vec<Value> = terms.map(|term| term.0).filter(|atom| atom.is_defined_inside(branch)).collect();
        let products =
            varying.iter().filter(|atom| atom.ty() == index.ty()).filter_map(|atom| atom.defined_by(Kind::MulI));
        let (stepped, plain): (Vec<_>, Vec<_>) = products.partition(|product| stepped_range(*product).is_some());
        // A loop's own progress cannot wrap, but the end of a block that starts there might.
        for step in stepped.into_iter().filter(|_| is_stored && varying.len() > 1).filter_map(stride_of) {
            guard.limit(&guard.algebra.of(step), false);
            has_gained = true;
        }
        let strides: Vec<_> = plain.into_iter().filter_map(stride_of).collect();
        if strides.is_empty() || !can_bound(index, branch) {
            continue;
        }
        has_gained = true;
        bounds.of(index);
        strides.iter().for_each(|stride| guard.limit(&guard.algebra.of(*stride), false));
        if is_stored && varying.len() > 1 && parts_rows {
            let uses = accesses.iter().filter(|access| access.buffer() == buffer);
            keep_rows_apart(uses.flat_map(|it| it.address.indices.clone()).collect(), strides[0], &mut bounds, guard);
        } else if is_stored && varying.len() == 1 {
            let moves = b.compare(Predicate::Ne, strides[0], b.zero(strides[0].ty()));
            if !guard.facts_in(branch.block(0)).proves(moves) {
                guard.assume(moves);
                guard.note_proviso(
                    &guard.algebra.of(index),
                    &format!("its stride in `{}` is not zero", source_name(buffer)),
                );
            }
        }
    }
    guard.test(bounds.are_valid);
    mark_exact_arithmetic(branch, &bounds);
    has_gained
}

/// Whatever offset the rows start at, they are apart if all their columns lie within less than the stride.
fn keep_rows_apart(indices: IndexSet<Value>, stride: Value, bounds: &mut Bounds, guard: &mut Guard) -> Option<()> {
    let (b, pitch, mut ends) = (guard.b, guard.algebra.of(stride), Vec::new());
    for index in indices {
        let (rows, column) = guard.algebra.of(index).divide(&pitch);
        let moves = |term: &Polynomial| guard.algebra.atoms(term).iter().all(|atom| guard.algebra.varies(*atom));
        let column = column.terms().filter(moves).fold(Polynomial::default(), |sum, term| sum.plus(&term, 1));
        if rows.as_constant().is_none() {
            let is_plain = guard.algebra.strides(&column)?.iter().all(|(_, step)| step.as_constant().is_some());
            let value = guard.algebra.emit(&column, after(index));
            ends.push((is_plain && can_bound(value, guard.branch)).then(|| bounds.of(value))?);
            guard.algebra.loop_ends(&column).iter().for_each(|end| guard.limit(&guard.algebra.of(*end), false));
        }
    }
    let (least, greatest) = ends.into_iter().reduce(|x, y| (b.min(x.0, y.0), b.max(x.1, y.1)))?;
    let (are_apart, facts) = (b.less(b.minus(greatest, least), stride), guard.facts_in(guard.branch.block(0)));
    (!facts.proves(b.invert(are_apart))).then(|| guard.assume(are_apart))
}
