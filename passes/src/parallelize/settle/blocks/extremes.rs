//! Makes a plain reduction of `if offer < best { best = offer; }` on floats, so that tiles can take it.
//!
//! The least offer is compared with the start only once. That is exact unless it is a zero, whose sign depends on the
//! order; the loop then runs again as it was written.

use hetc_dialects::par::Reduction;
use hetc_dialects::{Builder, FloatPredicate, Kind, Loop, Mapping};

use crate::analysis::accumulator::{Chain, Update};

/// For a loop that carries one value.
pub fn make_plain(fold: Loop) -> Option<()> {
    let (op, &[best]) = (fold.op(), &fold.carried()[..]) else { return None };
    let chain = Chain::of_carried(fold, 0).ok()?;
    let (Update::Compared(extreme), &[(select, offer)]) = (chain.update, &chain.offers[..]) else { return None };
    let test = best.users().into_iter().find(|user| user.kind() == Kind::CmpF).filter(|_| !extreme.takes_nan)?;

    let (b, total, start) = (Builder::after(op), op.result(0), fold.inits()[0]);
    let uses = total.uses();
    let beats = b.compare_floats(extreme.predicate(), total, start);
    let is_unsure = b.and(beats, b.compare_floats(FloatPredicate::Oeq, total, b.zero(total.ty())));
    let result = b.branch(is_unsure, |b, reruns| match reruns {
        true => b.clone_op(op, &mut Mapping::default()).results(),
        false => vec![b.select(beats, total, start)],
    });
    uses.into_iter().for_each(|(user, position)| user.set_operand(position, result[0]));

    let kind = [if extreme.is_minimum { Reduction::Min } else { Reduction::Max }];
    offer.replace_uses_inside(select, Builder::before(select).combine(&kind, &[best], &[offer])[0]);
    test.replace_with(&[Builder::before(test).bool(true)]);
    op.set_operand(fold.first_init(), Builder::before(op).neutrals(&kind, &[offer])[0]);
    Some(())
}
