//! The reductions that find a selection's winner.
//!
//! The last pass is a maximum of words that hold a 32-bit rank above the iteration's number. Each earlier key, and a key
//! of 64 bits, costs a pass before it. A loop of more than 2^32 iterations loses the number's low bits, and so gives a
//! window of several.

use hetc_dialects::par::{Address, Reduction};
use hetc_dialects::{Builder, Kind, Loop, Mapping, Op, Predicate, Type, Value};

use super::Selection;
use super::columns::Columns;
use super::offers::Offer;
use crate::analysis::effects::holds;
use crate::analysis::facts::Facts;
use crate::marks;
use crate::reduce::rank::least;
use crate::reduce::rewrite::Workshop;

/// A block has at least so many light iterations, and a loop has about two to this power of them at most.
const LIGHT_BLOCK: i64 = 4096;
const LOG_MAX_BLOCKS: i64 = 16;

pub struct Plan {
    /// The bits in each rank that matters.
    widths: Vec<u32>,
    prefers_last: bool,
    /// Whether no value of the last key has the least rank.
    has_spare_rank: bool,
    pub columns: Option<Columns>,
}

/// The iterations to replay, and the winner's number as its word has it.
pub struct Window {
    pub start: Value,
    pub length: Value,
    pub number: Value,
}

impl Plan {
    pub fn of(Selection { contest, order, .. }: &Selection) -> Self {
        let (mut keys, mut prefers_last, nest) = (&order.keys[..], order.takes_ties, contest.nest);
        // Breaking ties by the loop's own variable only says which end to prefer.
        if let [earlier @ .., (last, is_minimum)] = keys
            && let key = &contest.keys[*last]
            && !earlier.is_empty()
            && key.is_unsigned == Some(false)
            && key.offered.ty().is_integer()
            && contest.site == nest.body()
        {
            let mut form = Facts::at(nest.op()).ranges.exact(key.offered);
            form.terms.retain(|term| term.0.is_defined_inside(nest.op()));
            if let [(atom, step)] = form.terms[..]
                && atom == nest.counters()[0]
            {
                (keys, prefers_last) = (earlier, (step > 0) != *is_minimum);
            }
        }
        let types: Vec<_> = keys.iter().map(|(key, _)| contest.keys[*key].offered.ty()).collect();
        let mut widths: Vec<_> = types.iter().map(|ty| ty.bits().max(32)).collect();
        widths.extend(types.is_empty().then_some(32));
        Self { widths, prefers_last, has_spare_rank: types.last().is_none_or(|ty| ty.is_float()), columns: None }
    }

    pub fn passes(&self) -> usize {
        self.widths.len() + usize::from(self.widths.last() == Some(&64))
    }

    /// Whether a block's best rank says if any of its iterations competes, and one more pass would otherwise be needed.
    pub fn suits_blocks(&self, all_compete: bool) -> bool {
        self.widths == [64] && (self.has_spare_rank || all_compete)
    }

    /// The first pass is the loop itself.
    pub fn by_passes(&self, shop: &mut Workshop, nest: Loop, own: Offer, copy: Loop) -> Window {
        let (mut pass, mut offer, mut floors) = (nest, own, Vec::new());
        for key in 0..self.passes() - 1 {
            floors.push(greatest(shop, pass, &offer, key));
            pass = run(shop.end(), copy, shop.end().i64(0), nest.trips()[0]);
            offer = Offer::take(pass);
            for (rank, floor) in offer.ranks.iter().zip(&floors).take(self.widths.len() - 1) {
                offer.competes = offer.b.and(offer.competes, offer.b.compare(Predicate::Sge, *rank, *floor));
            }
        }
        self.locate(shop, pass, &offer, floors.get(self.widths.len() - 1).copied())
    }

    /// For one key of 64 bits: notes each block's best rank, so that the last pass covers only one block.
    pub fn by_blocks(&self, shop: &mut Workshop, copy: Loop) -> Window {
        let b = shop.end();
        let total = b.max(copy.trips()[0], b.i64(0));
        let shortest = if copy.body().iter().any(has_loop) { 1 } else { LIGHT_BLOCK };
        let length = b.max(b.shift_right(total, b.i64(LOG_MAX_BLOCKS)), b.i64(shortest));
        let (blocks, count) = (b.divide_up(total, length), b.min(length, total));
        let start_of = |b: Builder, block| b.min(b.times(block, length), b.minus(total, count));
        let tops = b.alloc("best of each block", &[blocks], 8);
        let independent = |each: Loop| each.op().with_flag(marks::INDEPENDENT, true).result(0);
        let best = independent(b.for_(blocks, &[least(b, Type::i64())], |b, block, best| {
            let pass = run(b, copy, start_of(b, block), count);
            let top = greatest(shop, pass, &Offer::take(pass), 0);
            b.store(top, &Address::new(tops, &[block], &[blocks]));
            vec![b.max(best[0], top)]
        }));
        let (choice, none) = if self.prefers_last { (Kind::MaxSI, b.i64(0)) } else { (Kind::MinSI, blocks) };
        let block = independent(b.for_(blocks, &[none], |b, block, chosen| {
            let is_best = b.equal(b.load(&Address::new(tops, &[block], &[blocks]), Type::i64()), best);
            vec![b.binary(choice, chosen[0], b.select(is_best, block, none))]
        }));
        let first = start_of(b, block);
        let pass = run(b, copy, first, count);
        let window = self.locate(shop, pass, &Offer::take(pass), Some(best));
        Window { start: b.plus(first, window.start), ..window }
    }

    /// The last pass. A rank of 64 bits counts by how far it falls short of the `best`.
    fn locate(&self, shop: &mut Workshop, pass: Loop, offer: &Offer, best: Option<Value>) -> Window {
        let (b, word) = (Builder::before(pass.op()), Type::int(32));
        let count = b.max(pass.trips()[0], b.i64(0));
        let lost = b.max(b.minus(b.i64(32), b.unary(Kind::Ctlz, count)), b.i64(0));
        let favoured = |b: Builder, number| {
            b.and(if self.prefers_last { number } else { b.invert(number) }, b.i64(u32::MAX.into()))
        };
        let (winner, b, mut rank) =
            (shop.total(b, Reduction::Max, Type::i64()), offer.b, offer.ranks[self.widths.len() - 1]);
        if let Some(best) = best {
            let gap = b.binary(Kind::MinUI, b.minus(best, b.min(rank, best)), b.i64(i32::MAX.into()));
            rank = b.minus(b.zero(word), b.convert(Kind::TruncI, gap, word));
        }
        let pack = |rank| {
            let high = b.shift_left(b.convert(Kind::ExtUI, rank, Type::i64()), b.i64(32));
            let row = b.shift_right(pass.counters()[0], lost);
            b.or(high, favoured(b, self.columns.map_or(row, |columns| columns.extend(b, row))))
        };
        let term = match self.has_spare_rank || best.is_some() {
            true => pack(b.select(offer.competes, rank, least(b, word))),
            false => b.select(offer.competes, pack(rank), least(b, Type::i64())),
        };
        winner.add(b, term);
        let b = shop.end();
        let (length, number) = (b.min(b.shift_left(b.i64(1), lost), count), favoured(b, winner.get(b)));
        let row = self.columns.map_or(number, |columns| b.shift_right(number, columns.bits));
        Window { start: b.min(b.shift_left(row, lost), b.minus(count, length)), length, number }
    }
}

pub fn has_loop(op: Op) -> bool {
    holds(op, &[Kind::For, Kind::ParFor, Kind::While])
}

/// Makes a pass find the greatest of one rank.
fn greatest(shop: &mut Workshop, pass: Loop, offer: &Offer, key: usize) -> Value {
    let (b, rank) = (offer.b, offer.ranks[key]);
    let total = shop.total(Builder::before(pass.op()), Reduction::Max, rank.ty());
    total.add(b, b.select(offer.competes, rank, least(b, rank.ty())));
    total.get(Builder::after(pass.op()))
}

/// A pass over some iterations of a rehearsal that has no state.
fn run(b: Builder, copy: Loop, start: Value, count: Value) -> Loop {
    let pass = b.repeat(count, |b, step| {
        b.clone_block(copy.body(), &[vec![b.plus(start, step)], copy.inits()].concat(), &mut Mapping::default());
    });
    pass.op().with_flag(marks::INDEPENDENT, true);
    pass
}
