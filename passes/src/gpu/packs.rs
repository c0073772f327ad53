//! Joins the accesses of a block that fall in one aligned pack of an array with one axis.

use hetc_dialects::par::{Access, Address};
use hetc_dialects::{Block, Builder, Kind, Type};

use super::wide_access::load_pack;
use crate::analysis::linear::{Linear, Ranges};

const PACK_BYTES: u64 = 16;
const MAX_LANES: u64 = 4;

/// Accesses to the scalars of one aligned pack.
struct Pack {
    start: Linear,
    /// Each with its lane.
    members: Vec<(Access, usize)>,
}

/// A load may fetch scalars that nothing wants, but they lie in the same 16 bytes as one that is wanted.
pub fn join_accesses(block: Block, may_join: impl Fn(&Access) -> bool) {
    let (ranges, mut packs) = (Ranges::default(), Vec::<Pack>::new());
    let width = |ty: Type| (PACK_BYTES / ty.bytes()).min(MAX_LANES) as i64;
    for access in block.iter().filter_map(Access::of).filter(may_join) {
        let ([index], width) = (&access.address.indices[..], width(access.ty)) else { continue };
        let mut start = ranges.expansion(*index);
        let is_table = access.buffer().defined_by(Kind::Table).is_some();
        if access.ty == Type::bool() || is_table || start.terms.iter().any(|term| term.1 % width != 0) {
            continue;
        }
        let lane = start.constant.rem_euclid(width);
        start.constant -= lane;
        let is_home = |pack: &&mut Pack| {
            let last = &pack.members[pack.members.len() - 1].0;
            (last.buffer(), last.ty, last.writes()) == (access.buffer(), access.ty, access.writes())
                && pack.start.clone().plus(&start, -1).as_constant() == Some(0)
                && (!access.writes() || last.op.next() == Some(access.op))
        };
        match packs.iter_mut().find(is_home) {
            Some(pack) => pack.members.push((access, lane as usize)),
            None => packs.push(Pack { start, members: vec![(access, lane as usize)] }),
        }
    }
    for Pack { members, .. } in packs.into_iter().filter(|pack| pack.members.iter().any(|it| it.1 != pack.members[0].1))
    {
        let ((first, lane), width) = (&members[0], width(members[0].0.ty) as usize);
        let b = Builder::before(first.op);
        let start = b.minus(first.address.indices[0], b.i64(*lane as i64));
        let address = Address::new(first.buffer(), &[start], &first.address.shape);
        if !first.writes() {
            let values = load_pack(b, &address, first.ty, width);
            members.iter().for_each(|(load, lane)| load.op.replace_with(&[values[*lane]]));
        } else if members.iter().map(|member| member.1).eq(0..width) {
            let values: Vec<_> = members.iter().map(|(store, _)| store.op.operand(0)).collect();
            b.store(b.pack(&values), &address).with_flag("aligned", true);
            members.iter().for_each(|(store, _)| store.op.erase());
        }
    }
}
