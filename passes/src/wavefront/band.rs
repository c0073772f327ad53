//! Recognises a *band*: some nested loops whose innermost body is a *cell*.
//!
//! One run of the innermost loop is a *row*. Several innermost loops over one range, such as `parallelize` splits off,
//! are the *pieces* of one cell. The statements before and after them are the row's *head* and *tail*, which count as
//! one more cell at each end.

use hetc_dialects::par::{Access, fits_on_stack};
use hetc_dialects::{Block, Kind, Loop, Op, Value};
use indexmap::IndexSet;

use super::forms::Forms;
use crate::analysis::effects::{captured, has_side_effects, holds, same_value, written_buffers};
use crate::rows::is_long_loop;
use crate::{marks, outline};

const MAX_DEPTH: usize = 4;

pub struct Band {
    /// Their ranges are fixed.
    pub outer: Vec<Loop>,
    pub pieces: Vec<Loop>,
    /// The statements between the loops that give the same at any time, so that each tile repeats them.
    pub free: Vec<Op>,
    pub head: Vec<Op>,
    pub tail: Vec<Op>,
    pub slots: Vec<Slot>,
    /// The arrays in which one piece of a cell hands a scalar to another.
    pub expanded: Vec<Op>,
    pub forms: Forms,
}

/// A scalar that passes along a row.
pub struct Slot {
    /// What the head leaves.
    pub first: Value,
    /// What a cell receives, and what it leaves.
    pub current: Value,
    pub next: Value,
    /// What the tail receives.
    pub last: Value,
}

impl Band {
    /// The bands that start with a loop, deepest first.
    pub fn all_from(root: Op) -> Vec<Self> {
        let mut outer: Vec<Loop> = Vec::new();
        let mut next = Some(root);
        while let Some(level) = next.filter(|op| is_level(*op) && outer.len() < MAX_DEPTH - 1).and_then(Loop::of) {
            if level.trips()[0].is_defined_inside(root) {
                break;
            }
            outer.push(level);
            next = level.body().statements().pop();
        }
        (1..=outer.len()).rev().filter_map(|depth| Self::of(&outer[..depth])).collect()
    }

    fn of(outer: &[Loop]) -> Option<Self> {
        let (root, row) = (outer[0].op(), outer[outer.len() - 1].body());
        let statements = row.statements();
        let pieces: Vec<_> = statements.iter().filter(|op| is_long_loop(**op)).filter_map(|op| Loop::of(*op)).collect();
        let trips = pieces.first()?.trips()[0];
        let is_piece = |piece: &Loop| {
            (is_level(piece.op()) || piece.is_parallel() && piece.depth() == 1) && same_value(piece.trips()[0], trips)
        };
        let expanded: Vec<_> = row.iter().filter(|op| is_expanded_scalar(*op, &pieces)).collect();
        let are_tied = pieces.len() == 1 || !expanded.is_empty();
        // A parallel loop that stores has a better mapping of its own.
        let may_be_in_cell = |op: &Op| {
            let is_map = op.kind() == Kind::ParFor && has_side_effects(*op);
            let is_inside = pieces.iter().any(|it| it.op().contains(*op) && (are_tied || !it.is_parallel()));
            !is_long_loop(*op) || pieces.iter().any(|piece| piece.op() == *op) || is_inside && !is_map
        };
        let above: Vec<_> = outer[..outer.len() - 1].iter().flat_map(|level| all_but_last(level.body())).collect();
        // Each row of each tile would repeat a loop between the outer ones.
        let suits = pieces.iter().all(is_piece)
            && !above.iter().flat_map(|op| op.with_descendants()).any(is_long_loop)
            && row.iter().flat_map(Op::with_descendants).all(|op| may_be_in_cell(&op))
            && root.descendants().into_iter().all(|op| is_plain(op) || expanded.contains(&op));
        suits.then_some(())?;

        let written = written_buffers(root);
        // Otherwise the rows meet only at their ends, and the inner loop is just a part of one statement.
        let mut in_cells = pieces.iter().flat_map(|piece| Access::within(piece.op()));
        in_cells
            .any(|access| written.contains(&access.buffer()) && !access.buffer().is_defined_inside(root))
            .then_some(())?;
        let mut bound: IndexSet<_> = outer.iter().chain(&pieces).flat_map(|level| level.carried()).collect();
        bound.extend(pieces.iter().flat_map(|piece| piece.op().results()));
        let [start, end] = [pieces[0], pieces[pieces.len() - 1]].map(Loop::op);
        let before: Vec<_> = above.into_iter().chain(row.iter().take_while(|op| *op != end)).collect();
        let before: Vec<_> =
            before.into_iter().filter(|op| !expanded.contains(op) && pieces.iter().all(|it| it.op() != *op)).collect();
        let (free, head) = partition_free(&before, &written, &mut bound);
        let tail: Vec<_> = statements.into_iter().skip_while(|op| *op != end).skip(1).collect();
        let is_in_place = |op: &Op| op.parent_block() == row && op.is_before(start);
        (head.iter().all(is_in_place) && !bound.contains(&trips)).then_some(())?;

        let later: Vec<_> = pieces.iter().flat_map(|piece| piece.body().ops()).collect();
        let is_from_head = |value: &Value| value.definition().is_some_and(|op| head.contains(&op));
        let is_from_piece = |value: &Value| pieces.iter().any(|piece| value.definition() == Some(piece.op()));
        let kept = captured(&[&later[..], &tail].concat()).into_iter().filter(is_from_head);
        let mut slots: Vec<_> = kept.map(|it| Slot { first: it, current: it, next: it, last: it }).collect();
        for piece in &pieces {
            slots.extend(piece.carried().into_iter().enumerate().map(|(at, current)| Slot {
                first: piece.inits()[at],
                current,
                next: piece.body().yielded()[at],
                last: piece.op().result(at),
            }));
        }
        let is_whole = slots.iter().all(|slot| !slot.first.ty().is_buffer() && !is_from_piece(&slot.first))
            && !captured(&later).iter().any(is_from_piece);
        is_whole.then(|| Self {
            forms: Forms::new(outer, &pieces),
            outer: outer.to_vec(),
            pieces,
            free,
            head,
            tail,
            slots,
            expanded,
        })
    }

    pub fn root(&self) -> Op {
        self.outer[0].op()
    }

    pub fn has_parallel_rows(&self) -> bool {
        self.pieces.iter().all(|piece| piece.is_parallel())
    }

    pub fn depth(&self) -> usize {
        self.outer.len() + 1
    }

    pub fn outer_trips(&self) -> Vec<Value> {
        self.outer.iter().map(|level| level.trips()[0]).collect()
    }

    pub fn row_trips(&self) -> Value {
        self.pieces[0].trips()[0]
    }

    /// Whether even a row without cells has something to do before them.
    pub fn has_head(&self) -> bool {
        !self.head.is_empty() || !self.slots.is_empty() || self.free.iter().any(|op| holds(*op, &[Kind::Check]))
    }

    pub fn has_tail(&self) -> bool {
        !self.tail.is_empty()
    }

    /// Every operation of a cell.
    pub fn cell(&self) -> Vec<Op> {
        self.pieces.iter().flat_map(|piece| piece.op().descendants()).collect()
    }

    pub fn long_loops(&self) -> Vec<Op> {
        self.cell().into_iter().filter(|op| is_long_loop(*op)).collect()
    }
}

/// Parts the statements that could run at any time from the rest, whose results it adds to `bound`.
pub fn partition_free(statements: &[Op], written: &IndexSet<Value>, bound: &mut IndexSet<Value>) -> (Vec<Op>, Vec<Op>) {
    // A load may rest on any check before it.
    let mut awaits_check = false;
    statements.iter().copied().partition(|op| {
        let is_free = (op.kind().is_pure() || !awaits_check && op.kind() != Kind::Alloc && !has_side_effects(*op))
            && !captured(&[*op]).iter().any(|value| bound.contains(value) || written.contains(value));
        if !is_free {
            bound.extend(op.results());
            awaits_check |= op.kind() == Kind::Check;
        }
        is_free
    })
}

/// Whether it declares an array of which each cell touches only its own element.
fn is_expanded_scalar(op: Op, pieces: &[Loop]) -> bool {
    let is_own = |access: Access| {
        access.ty.bytes() == op.get("element_bytes").as_i64() as u64
            && pieces.iter().any(|piece| access.address.indices == piece.counters())
    };
    op.kind() == Kind::Alloc && op.result(0).users().into_iter().all(|user| Access::of(user).is_some_and(is_own))
}

fn all_but_last(block: Block) -> Vec<Op> {
    let mut statements = block.statements();
    statements.pop();
    statements
}

pub fn is_level(op: Op) -> bool {
    let is_left_alone = [marks::IN_ORDER, marks::USER_REDUCTION, marks::LIKELY_TO_FAIL].iter().any(|it| op.has(it));
    let is_short = |level: Loop| level.trips()[0].as_int().is_some_and(|trips| trips < 2) || outline::is_tiny(level);
    op.kind() == Kind::For && !is_left_alone && !Loop::of(op).is_some_and(is_short)
}

pub fn is_plain(op: Op) -> bool {
    match op.kind() {
        Kind::Load | Kind::Store | Kind::Check | Kind::If | Kind::For | Kind::ParFor => true,
        Kind::Alloc => fits_on_stack(op),
        kind => kind.is_pure() || kind.is_terminator(),
    }
}
