//! `acc[key] = f(acc[key], e)` under `@reduce`, in order within each key.
//!
//! The loop is cut into pieces, each with a partial for every key. A scan along the pieces then updates each key. If
//! more comes of the iterations, the pieces run again, each on its own copy of the states.

use hetc_dialects::par::{Access, Address, source_name};
use hetc_dialects::{Builder, Kind, Loop, Mapping, Op, Type, Value};

use super::accumulators::late_values;
use super::influence::Influence;
use super::monoid::Operator;
use super::plan::is_trusted;
use super::{Table, checks, combiners, only_if, ready, summary};
use crate::analysis::dependence::Dependences;
use crate::analysis::effects::between;
use crate::device::is_on_gpu;
use crate::lower_code::COMBINES;
use crate::parallelize::Verdict;
use crate::{marks, nest};

/// The pieces for each multiprocessor of a GPU, and the fewest iterations in a piece there and on a CPU.
const GPU_PIECES: i64 = 512;
const SHORTEST: [i64; 2] = [64, 1 << 14];
/// A GPU with fewer pieces than this is slower than the host, unless they are as short as a CPU's shortest.
const FEWEST_GPU_PIECES: i64 = 512;
/// The most partials in all.
const MAX_PARTIALS: i64 = 1 << 26;
/// Spare entries that keep the threads of a CPU out of each other's cache lines.
const PADDING: i64 = 64;

struct Keyed {
    nest: Loop,
    operator: Operator,
    /// Each call, with the loads of its accumulator's scalars.
    updates: Vec<(Op, Vec<Access>)>,
    /// How many of the array's axes make the key.
    rank: usize,
    /// What the array's contents affect.
    influence: Influence,
}

pub fn judge(nest: Loop, strict_float: bool) -> Option<(Verdict, String)> {
    let keyed =
        Keyed::of(nest).filter(|it| !strict_float || !combiners::rounds(nest.op(), &it.updates[0].0.callee()))?;
    if checks::would_be_missed(nest, &keyed.influence) {
        return None;
    }
    let name = source_name(keyed.buffer());
    Some(match keyed.other_effects().any(|op| op.kind() != Kind::Check && keyed.influence.affects(op)) {
        true => (Verdict::Scan, format!("its iterations meet only in the running values of `{name}`, by key")),
        false => {
            (Verdict::Reduction, format!("its iterations meet only in reducing `{name}`, in order within each key"))
        }
    })
}

/// Returns whether it is such a loop.
pub fn expand(nest: Loop) -> bool {
    let Some(keyed) = Keyed::of(nest) else { return false };
    let b = Builder::before(nest.op());
    let (trips, keys, on_gpu) = (nest::iterations(b, &nest.trips()), nest::iterations(b, keyed.shape()), is_on_gpu(b));
    let shortest = b.max(keys, b.select(on_gpu, b.i64(SHORTEST[0]), b.i64(SHORTEST[1])));
    let most = b.times(b.processors(), b.select(on_gpu, b.i64(GPU_PIECES), b.i64(1)));
    let most = b.min(most, b.quotient(b.i64(MAX_PARTIALS), b.max(keys, b.i64(1))));
    let pieces = b.max(b.min(most, b.quotient(trips, shortest)), b.i64(1));
    let length = b.divide_up(trips, pieces);
    let suits_gpu = b.or(b.less(length, b.i64(SHORTEST[1])), b.less(b.i64(FEWEST_GPU_PIECES), pieces));
    let pays = b.select(on_gpu, suits_gpu, b.less(b.i64(1 + i64::from(keyed.runs_again())), pieces));
    let width = b.plus(keys, b.select(on_gpu, b.i64(0), b.i64(PADDING)));
    only_if(nest.op(), pays);
    keyed.build([pieces, width], keys, [length, trips]);
    true
}

fn stores_to(op: Op, load: &Access) -> bool {
    Access::of(op).is_some_and(|store| !store.reads() && (store.ty, &store.address) == (load.ty, &load.address))
}

impl Keyed {
    fn of(nest: Loop) -> Option<Self> {
        let op = nest.op();
        let update = |call: Op| {
            let loads = |side: usize| {
                let own = &call.operands()[side * call.result_count()..][..call.result_count()];
                let loads = own.iter().map(|value| Access::of(value.defined_by(Kind::Load)?));
                let is_stored = |(load, new): (&Access, Value)| new.users().into_iter().any(|it| stores_to(it, load));
                loads.collect::<Option<Vec<_>>>().filter(|loads| loads.iter().zip(call.results()).all(is_stored))
            };
            let mut sides = (0..2).filter(|side| call.get(COMBINES).as_bools()[*side]);
            sides.find_map(|side| Some((Operator::Promised(call.callee(), side), (call, loads(side)?))))
        };
        let calls =
            if op.has(marks::USER_REDUCTION) && op.result_count() == 0 { combiners::calls(op) } else { Vec::new() };
        let (operators, updates): (Vec<_>, Vec<_>) = calls.into_iter().filter_map(update).unzip();
        let (call, first) = updates.first()?;
        let Address { buffer, indices, shape } = &first[0].address;
        let is_key = |axis: &usize| {
            let pair = |it: &Access| it.address.indices.get(*axis).copied().zip(it.address.shape.get(*axis).copied());
            first.iter().all(|load| pair(load) == Some((indices[*axis], shape[*axis])))
        };
        let accesses: Vec<_> = Access::within(op).into_iter().filter(|access| access.buffer() == *buffer).collect();
        let loaded = accesses.iter().filter(|access| access.reads()).map(|access| access.op.result(0));
        let keyed = Self {
            nest,
            operator: operators[0].clone(),
            rank: (0..indices.len()).take_while(is_key).count(),
            influence: Influence::of(nest, loaded.chain(late_values(nest))),
            updates: updates.clone(),
        };
        let dependences = Dependences::of(nest);
        let is_apart = |(other, accesses): (&Value, &Vec<Access>)| {
            other == buffer
                || is_trusted(accesses, nest)
                || dependences.conflicts(*other, nest.counters()[0]).next().is_none()
        };
        let fits = operators.iter().all(|operator| *operator == keyed.operator)
            && combiners::fits_in_a_thread(*call)
            && shape.iter().chain([buffer]).all(|value| !value.is_defined_inside(op))
            && accesses.iter().all(|access| keyed.field_of(access).is_some())
            && accesses.iter().filter(|it| it.writes()).count() == updates.len() * first.len()
            && updates.iter().all(|(call, loads)| keyed.is_plain_update(*call, loads, &accesses))
            && dependences.accesses.iter().all(is_apart);
        fits.then_some(keyed)
    }

    /// Whether the call alone changes its element, straight after the loads, by a term that the array does not affect.
    fn is_plain_update(&self, call: Op, loads: &[Access], accesses: &[Access]) -> bool {
        let is_own = |access: &Access| {
            let field = self.field_of(access).filter(|field| stores_to(access.op, &loads[*field]));
            field.is_some_and(|it| access.op.operand(0) == call.result(it))
                && access.op.parent_block() == call.parent_block()
        };
        let since = accesses.iter().skip_while(|access| loads.iter().all(|load| load.op != access.op));
        let stores: Vec<_> = since.filter(|access| access.writes()).take(loads.len()).collect();
        let is_near = |load: &Access| between(call, load.op.parent_block().owner()).all(|it| it.kind() == Kind::If);
        let key = &loads[0].address.indices[..self.rank];
        let is_in_place =
            |(at, load): (usize, &Access)| self.field_of(load) == Some(at) && load.address.indices.starts_with(key);
        stores.len() == loads.len()
            && stores.into_iter().all(is_own)
            && loads.iter().all(is_near)
            && loads.iter().enumerate().all(is_in_place)
            && !self.influence.reaches_any(self.term(call).into_iter().chain(key.iter().copied()))
            && !between(call, self.nest.op()).any(|outer| self.influence.steers(outer))
    }

    fn fields(&self) -> &[Access] {
        &self.updates[0].1
    }

    fn buffer(&self) -> Value {
        self.fields()[0].buffer()
    }

    fn shape(&self) -> &[Value] {
        &self.fields()[0].address.shape[..self.rank]
    }

    /// Which of an accumulator's scalars the access is to, whatever its key.
    fn field_of(&self, access: &Access) -> Option<usize> {
        let inner = access.address.indices.get(self.rank..).filter(|it| it.iter().all(|index| index.is_constant()))?;
        let is_same = |it: &Access| {
            (it.ty, &it.address.shape, &it.address.indices[self.rank..]) == (access.ty, &access.address.shape, inner)
        };
        self.fields().iter().position(is_same).filter(|_| matches!(access.op.kind(), Kind::Load | Kind::Store))
    }

    fn term(&self, call: Op) -> Vec<Value> {
        let is_first = matches!(self.operator, Operator::Promised(_, 0));
        call.operands()[usize::from(is_first) * call.result_count()..][..call.result_count()].to_vec()
    }

    fn other_effects(&self) -> impl Iterator<Item = Op> {
        summary::effects(self.nest).filter(|op| Access::of(*op).is_none_or(|access| access.buffer() != self.buffer()))
    }

    fn runs_again(&self) -> bool {
        self.other_effects().any(|op| op.kind() != Kind::Check || self.influence.affects(op))
    }

    /// `shape` is that of the tables: the pieces, and at least the keys.
    fn build(&self, shape: [Value; 2], keys: Value, lengths: [Value; 2]) {
        let (b, types) = (Builder::before(self.nest.op()), self.updates[0].0.result_types());
        let table = |name: &str, types: &[Type]| Table::new(types, &shape, |ty| b.alloc(name, &shape, ty.bytes()));
        let (partials, flags) = (table("partials", &types), table("has_partial", &[Type::bool()]));
        let states = self.runs_again().then(|| table("states", &types));
        self.each_piece(b, shape[0], lengths, |copy, piece| {
            let place = |(call, loads): &(Op, Vec<Access>)| [piece, copy.key(Builder::before(*call), &loads[0])];
            let places: Vec<_> = copy.updates.iter().map(place).collect();
            summary::strip(copy.nest, &copy.influence, |_| true);
            for ((call, _), at) in copy.updates.iter().zip(places) {
                let b = Builder::before(*call);
                let new = self.operator.apply_if(b, flags.load(b, &at)[0], &partials.load(b, &at), &self.term(*call));
                partials.store(b, &at, &new);
                flags.store(b, &at, &[b.bool(true)]);
            }
            summary::tidy(copy.nest);
        });
        b.par_for(&[keys], &[], &[], |b, key, _| {
            let indices = b.delinearize(key[0], self.shape());
            let home = |it: &Access| Address {
                indices: [&indices, &it.address.indices[self.rank..]].concat(),
                ..it.address.clone()
            };
            let inits: Vec<_> = self.fields().iter().map(|field| b.load(&home(field), field.ty)).collect();
            let along = b.for_(shape[0], &inits, |b, piece, state| {
                let at = [piece, key[0]];
                states.iter().for_each(|states| states.store(b, &at, state));
                let (has_partial, partial) = (flags.load(b, &at)[0], partials.load(b, &at));
                b.branch(
                    has_partial,
                    |b, has| if has { self.operator.apply(b, state, &partial) } else { state.to_vec() },
                )
            });
            self.fields().iter().zip(along.op().results()).for_each(|(field, value)| _ = b.store(value, &home(field)));
            ready(along, false);
            Vec::new()
        });
        if let Some(states) = states {
            self.each_piece(b, shape[0], lengths, |copy, piece| {
                for access in Access::within(copy.nest.op()).iter().filter(|access| access.buffer() == self.buffer()) {
                    let at = [piece, copy.key(Builder::before(access.op), access)];
                    copy.field_of(access).inspect(|field| access.redirect(&states.address(*field, &at)));
                }
            });
        }
        self.nest.op().erase();
    }

    fn key(&self, b: Builder, access: &Access) -> Value {
        b.linearize(&access.address.indices[..self.rank], self.shape())
    }

    /// A nest in which each piece runs its iterations of a copy of the loop, as `adapt` changes that.
    fn each_piece(&self, b: Builder, pieces: Value, [length, trips]: [Value; 2], adapt: impl FnOnce(&Self, Value)) {
        b.par_for(&[pieces], &[], &[], |b, piece, _| {
            let copy = Loop::of(b.clone_op(self.nest.op(), &mut Mapping::default())).and_then(Self::of);
            let copy = copy.expect("a copy of such a loop");
            adapt(&copy, piece[0]);
            // Every piece has the same count, from which a CPU can tell the work.
            b.repeat(length, |b, step| {
                let counter = b.plus(b.times(piece[0], length), step);
                b.when(b.less(counter, trips), |b| _ = b.absorb_block(copy.nest.body(), &[counter]));
            });
            copy.nest.op().erase();
            Vec::new()
        });
    }
}
