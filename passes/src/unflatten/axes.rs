//! Divides the indices of one axis by a *pitch*, into rows and columns. The rows may be divided again.
//!
//! If each part is within its axis, they give the same place as the flat index, which is then in bounds too. All of a
//! nest's accesses to a buffer get the same shape, or none changes.

use hetc_dialects::par::{Access, source_name};
use hetc_dialects::{Kind, Loop, Op, Predicate, Value};
use indexmap::{IndexMap, IndexSet};

use super::columns::Index;
use super::guard::{Division, Guard};
use super::polynomial::Polynomial;
use super::{LEAVES_TAIL, MIN_CONSTANT_PITCH, blocks, split};
use crate::analysis::effects::same_value;
use crate::analysis::facts::comparison;
use crate::marks;

const MAX_NEW_AXES: usize = 7;
const MAX_PITCHES: usize = 4;
const MAX_SPLITS: usize = 32;

/// One axis of the accesses that see a buffer in one shape.
struct Axis<'a> {
    accesses: &'a [Access],
    position: usize,
    is_written: bool,
    /// The pitches whose rows were not proved to hold their columns, but are tested to.
    tested: &'a [Polynomial],
}

struct Layout {
    indices: Vec<Index>,
    /// The innermost first.
    divisions: Vec<(Polynomial, Division)>,
}

enum Obstacle {
    Flat,
    /// A loop runs over several rows of this pitch, and must be split first.
    Sweep(Loop, Polynomial),
}

/// For each axis that was divided, whether its buffer is written.
pub fn recover(guard: &mut Guard) -> Vec<bool> {
    let (mut recovered, mut tested) = (Vec::new(), Vec::new());
    for _ in 0..MAX_SPLITS {
        let Err((sweep, pitch)) = recover_all(guard, &mut recovered, &mut tested) else { break };
        split::in_rows(guard, sweep, &pitch);
    }
    recovered
}

fn recover_all(
    guard: &mut Guard,
    recovered: &mut Vec<bool>,
    tested: &mut Vec<Polynomial>,
) -> Result<(), (Loop, Polynomial)> {
    let mut groups: IndexMap<_, Vec<_>> = IndexMap::new();
    for access in guard.accesses() {
        groups.entry((access.buffer(), access.address.shape.clone())).or_default().push(access);
    }
    groups.sort_by_cached_key(|_, accesses| !accesses.iter().any(Access::writes));
    for mut accesses in groups.into_values() {
        let is_written = accesses.iter().any(Access::writes);
        for position in (0..accesses[0].address.shape.len()).rev() {
            let axis = Axis { accesses: &accesses, position, is_written, tested };
            match guard.attempt(|guard| axis.layout(guard)) {
                Ok(layout) => {
                    axis.apply(&layout, guard);
                    if layout.indices.iter().any(|index| index.is_tested) {
                        tested.extend(layout.divisions.into_iter().map(|(pitch, _)| pitch));
                    }
                    recovered.push(is_written);
                    accesses = accesses.iter().filter_map(|access| Access::of(access.op)).collect();
                }
                Err(Obstacle::Sweep(sweep, pitch)) => return Err((sweep, pitch)),
                Err(Obstacle::Flat) => {}
            }
        }
    }
    Ok(())
}

impl Axis<'_> {
    fn size(&self) -> Value {
        self.accesses[0].address.shape[self.position]
    }

    fn layout(&self, guard: &mut Guard) -> Result<Layout, Obstacle> {
        let mut sites: IndexMap<_, Vec<_>> = IndexMap::new();
        self.accesses.iter().for_each(|it| sites.entry(it.address.indices[self.position]).or_default().push(it.op));
        let indices = sites.into_iter().map(|(flat, accesses)| Index::new(flat, accesses, guard)).collect();
        let (mut layout, mut size) = (Layout { indices, divisions: Vec::new() }, self.size());
        if guard.algebra.varies(size) || pitches(&layout.indices, size, guard).is_empty() {
            return Err(Obstacle::Flat);
        }
        layout.indices.iter_mut().for_each(|index| index.sites.extend(checks_of(index.flat, size, guard)));
        'axes: while layout.divisions.len() < MAX_NEW_AXES {
            for pitch in pitches(&layout.indices, size, guard) {
                match guard.attempt(|guard| self.divide(&layout.indices, size, &pitch, guard)) {
                    Ok((indices, division)) => {
                        (layout.indices, size) = (indices, division.rows);
                        layout.divisions.push((pitch, division));
                        continue 'axes;
                    }
                    Err(Obstacle::Flat) => {}
                    Err(sweep) => return Err(sweep),
                }
            }
            break;
        }
        let fits =
            !layout.divisions.is_empty() && layout.indices.iter_mut().all(|index| index.confine_rows(size, guard));
        if fits { Ok(layout) } else { Err(Obstacle::Flat) }
    }

    fn divide(
        &self,
        indices: &[Index],
        size: Value,
        pitch: &Polynomial,
        guard: &mut Guard,
    ) -> Result<(Vec<Index>, Division), Obstacle> {
        let columns = indices.iter().map(|index| guard.algebra.strides(&index.rows.divide(pitch).1));
        let steps: Vec<_> = columns.flatten().flatten().collect();
        let is_constant = pitch.as_constant().is_some();
        if steps.is_empty() || is_constant && guard.declared_rows(size, pitch).is_none() {
            return Err(Obstacle::Flat);
        }
        for (sweep, trips) in steps.iter().filter_map(|(atom, _)| Loop::counting(*atom)) {
            let spans_rows = |rows: Polynomial| rows.as_constant().is_none_or(|count| is_constant && count > 1);
            if blocks::is_cut_short(trips, pitch, guard) {
                return Err(Obstacle::Flat);
            }
            if trips == size || guard.declared_rows(trips, pitch).is_some_and(spans_rows) {
                return Err(if split::suits(sweep, guard) {
                    Obstacle::Sweep(sweep, pitch.clone())
                } else {
                    Obstacle::Flat
                });
            }
        }
        // The rows of a window that is only read, as a convolution's, commonly overlap.
        let may_test = !is_constant
            && (self.is_written || self.tested.contains(pitch))
            && steps.iter().all(|(_, stride)| stride.as_constant().is_some());
        let division = guard.divide(size, pitch, self.position > 0);
        let divided = indices.iter().map(|index| index.divide(pitch, division.pitch, may_test, guard));
        Ok((divided.collect::<Option<_>>().ok_or(Obstacle::Flat)?, division))
    }

    fn apply(&self, Layout { indices, divisions }: &Layout, guard: &Guard) {
        let rows = divisions.last().map(|(_, division)| division.rows);
        let shape: Vec<_> = rows.into_iter().chain(divisions.iter().rev().map(|(_, it)| it.pitch)).collect();
        let (buffer, place) = (self.accesses[0].buffer(), self.position..=self.position);
        for index in indices {
            for site in &index.sites {
                let Some(access) = Access::of(*site) else {
                    site.erase();
                    continue;
                };
                let mut address = access.address.clone();
                address.indices.splice(place.clone(), index.parts.iter().rev().copied());
                address.shape.splice(place.clone(), shape.iter().copied());
                access.redirect(&address);
                site.remove_attr(marks::COUNTERS);
            }
            if index.is_tested && self.is_written {
                guard.note_proviso(&index.rows, &format!("the rows of `{}` do not overlap", source_name(buffer)));
            }
        }
        let is_whole = divisions.iter().all(|(_, division)| guard.leaves_nothing_over(division));
        if !is_whole {
            shape[0].defined_by(Kind::Size).inspect(|rows| _ = rows.with_flag(LEAVES_TAIL, true));
        }
        let is_own = |alloc: &Op| guard.algebra.varies(buffer) && alloc.operands() == [self.size()];
        buffer.defined_by(Kind::Alloc).filter(|it| is_whole && is_own(it)).inspect(|alloc| alloc.set_operands(&shape));
    }
}

/// The likeliest first: those that divide the size, and then the shortest.
fn pitches(indices: &[Index], size: Value, guard: &Guard) -> Vec<Polynomial> {
    let strides: Option<Vec<_>> = indices.iter().map(|index| guard.algebra.strides(&index.rows)).collect();
    let mut found = IndexSet::new();
    for (atom, stride) in strides.into_iter().flatten().flatten() {
        let stride = Polynomial::default().plus(&stride, stride.leading_coefficient().signum());
        let is_step = |constant: i64| {
            let range = Loop::counting(atom).and_then(|(_, trips)| trips.defined_by(Kind::Trips));
            range.and_then(|range| range.operand(2).as_int()).is_some_and(|step| step.wrapping_abs() == constant)
        };
        if stride.as_constant().is_none_or(|constant| constant >= MIN_CONSTANT_PITCH && !is_step(constant)) {
            // A diagonal's stride is one more than the pitch.
            let leading = stride.terms().next_back();
            found.extend([stride].into_iter().chain(leading));
        }
    }
    let mut found: Vec<_> = found.into_iter().collect();
    found.sort_by_cached_key(|it| (guard.declared_rows(size, it).is_none(), it.degree(), it.leading_coefficient()));
    found.truncate(MAX_PITCHES);
    found
}

fn checks_of(index: Value, size: Value, guard: &Guard) -> Vec<Op> {
    let is_bound = |test: &Value| {
        comparison(*test, true)
            .is_some_and(|(how, lhs, rhs)| (how, lhs) == (Predicate::Ult, index) && same_value(rhs, size))
    };
    let uses = index.users().into_iter().flat_map(Op::results).filter(is_bound).flat_map(Value::uses);
    let is_in_fast_copy = |op: Op| op.ancestor_in(guard.branch.block(0)).is_some();
    uses.filter(|(user, at)| user.kind() == Kind::Check && *at == 0 && is_in_fast_copy(*user)).map(|it| it.0).collect()
}
