//! Makes a plain reduction of `if offer < best { best = offer; }` on floats, so that tiles can take it.
//!
//! The least offer is compared with the start only once. That is exact unless it is a zero, whose sign depends on the
//! order; the loop then runs again as it was written.

use hetc_dialects::par::Reduction;
use hetc_dialects::{Builder, FloatPredicate, Kind, Loop, Mapping, Op, Value};

use crate::analysis::accumulator::{Chain, Extreme, Update};

struct Comparison {
    extreme: Extreme,
    test: Op,
    select: Op,
    offer: Value,
}

/// Changes the loop only if each value that it carries is such an extreme.
pub fn make_plain(fold: Loop) -> Option<()> {
    let op = fold.op();
    let comparisons: Vec<_> = (0..op.result_count()).map(|slot| Comparison::of(fold, slot)).collect::<Option<_>>()?;
    let (b, inits) = (Builder::after(op), fold.inits());
    let uses: Vec<_> = op.results().into_iter().map(Value::uses).collect();
    let (mut is_unsure, mut bests) = (b.bool(false), Vec::new());
    for ((comparison, total), init) in comparisons.iter().zip(op.results()).zip(&inits) {
        let beats = b.compare_floats(comparison.extreme.predicate(), total, *init);
        is_unsure = b.or(is_unsure, b.and(beats, b.compare_floats(FloatPredicate::Oeq, total, b.zero(total.ty()))));
        bests.push(b.select(beats, total, *init));
    }
    let results = b.branch(is_unsure, |b, reruns| match reruns {
        true => b.clone_op(op, &mut Mapping::default()).results(),
        false => bests.clone(),
    });
    for (slot, Comparison { extreme, test, select, offer }) in comparisons.into_iter().enumerate() {
        let (b, kind) = (Builder::before(select), [if extreme.is_minimum { Reduction::Min } else { Reduction::Max }]);
        offer.replace_uses_inside(select, b.combine(&kind, &[fold.carried()[slot]], &[offer])[0]);
        test.replace_with(&[Builder::before(test).bool(true)]);
        op.set_operand(fold.first_init() + slot, Builder::before(op).neutrals(&kind, &[offer])[0]);
        uses[slot].iter().for_each(|(user, position)| user.set_operand(*position, results[slot]));
    }
    Some(())
}

impl Comparison {
    fn of(fold: Loop, slot: usize) -> Option<Self> {
        let chain = Chain::of_carried(fold, slot).ok()?;
        let (Update::Compared(extreme), &[(select, offer)]) = (chain.update, &chain.offers[..]) else { return None };
        let test = fold.carried()[slot].users().into_iter().find(|user| user.kind() == Kind::CmpF)?;
        (!extreme.takes_nan).then_some(Self { extreme, test, select, offer })
    }
}
