//! Code that finds ranges of bytes which hold all that some accesses may touch.

use hetc_dialects::par::Access;
use hetc_dialects::{Builder, Kind, Loop, Mapping, Op, Predicate, Value};
use indexmap::IndexSet;

use super::{Extent, bytes_between};
use crate::analysis::bounds::{Bounds, can_bound};
use crate::analysis::effects::{same_value, same_values};
use crate::analysis::facts::Path;
use crate::analysis::linear::Ranges;

/// Indices that differ by no more than this, as a stencil's do, share one range.
const NEAR: u64 = 16;
/// With more ranges than this, the whole buffer is taken.
const MAX_RANGES: usize = 8;

/// Accesses whose indices differ only by small constants.
struct Cluster<'a> {
    accesses: Vec<&'a Access>,
    /// For each axis, the least index and the greatest, each with its distance from the first access's.
    extremes: Vec<[(i64, Value); 2]>,
}

pub fn touched_bytes(b: Builder, accesses: &[&Access], scope: Op) -> Vec<Extent> {
    let (ranges, mut clusters) = (Ranges::default(), Vec::<Cluster>::new());
    for access in accesses {
        if !clusters.iter_mut().any(|cluster| cluster.admit(access, &ranges)) {
            let extremes = access.address.indices.iter().map(|index| [(0, *index); 2]).collect();
            clusters.push(Cluster { accesses: vec![access], extremes });
        }
        if clusters.len() > MAX_RANGES {
            return vec![whole_if_reached(b, accesses, scope)];
        }
    }
    let (parts, wholes): (Vec<_>, Vec<_>) = clusters.into_iter().partition(|cluster| cluster.is_part(scope));
    let wholes: Vec<_> = wholes.into_iter().flat_map(|cluster| cluster.accesses).collect();
    match (!wholes.is_empty()).then(|| whole_if_reached(b, &wholes, scope)) {
        Some(Extent::Whole) => vec![Extent::Whole],
        whole => whole.into_iter().chain(parts.iter().map(|cluster| cluster.extent(b, scope))).collect(),
    }
}

pub fn whole_if_reached(b: Builder, accesses: &[&Access], scope: Op) -> Extent {
    Extent::whole_if(b, may_be_reached(b, accesses, scope))
}

/// Whether a loop's body runs at all, if that can be known before it starts.
pub fn runs_once(b: Builder, repetition: Op) -> Option<Value> {
    if let Some(nest) = Loop::of(repetition) {
        return Some(b.all(nest.trips().into_iter().map(|trips| b.less(b.i64(0), trips))));
    }
    let test = Some(repetition).filter(|op| op.kind() == Kind::While)?.block(0);
    let is_pure = test.statements().iter().all(|op| op.kind().is_pure());
    is_pure.then(|| b.clone_block(test, &repetition.operands(), &mut Mapping::default())[0])
}

/// False if what is fixed throughout `scope` keeps every access from running, on a buffer that has any bytes.
fn may_be_reached(b: Builder, accesses: &[&Access], scope: Op) -> Value {
    let mut blocks = IndexSet::new();
    let one = |access: &&Access| {
        let (path, is_fixed) = (Path::to(access.op, scope), |value: &Value| !value.is_defined_inside(scope));
        let is_size = |trips: &Value| access.address.shape.iter().any(|size| same_value(*size, *trips));
        let trips = path.counters.into_iter().filter_map(Loop::counting).map(|(_, trips)| trips);
        let loops = trips.filter(|trips| is_fixed(trips) && !is_size(trips)).map(|trips| b.less(b.i64(0), trips));
        let branches = path.conditions.into_iter().filter(|(condition, _)| is_fixed(condition));
        b.all(loops.chain(branches.map(|(condition, truth)| if truth { condition } else { b.invert(condition) })))
    };
    let each = accesses.iter().filter(|access| blocks.insert(access.op.parent_block())).map(one);
    let any = each.fold(b.bool(false), |any, next| b.or(any, next));
    runs_once(b, scope).filter(|_| scope.kind() == Kind::While).map_or(any, |runs| b.and(any, runs))
}

impl<'a> Cluster<'a> {
    fn admit(&mut self, access: &'a Access, ranges: &Ranges) -> bool {
        let (first, address) = (self.accesses[0], &access.address);
        let distance = |(index, origin): (&Value, &Value)| {
            let difference = ranges.expansion(*index).plus(&ranges.expansion(*origin), -1).as_constant();
            difference.filter(|distance| distance.unsigned_abs() <= NEAR)
        };
        let is_alike = access.ty.bytes() == first.ty.bytes() && same_values(&address.shape, &first.address.shape);
        let distances: Option<Vec<_>> = address.indices.iter().zip(&first.address.indices).map(distance).collect();
        let Some(distances) = distances.filter(|_| is_alike) else { return false };
        for ([least, greatest], own) in self.extremes.iter_mut().zip(distances.into_iter().zip(address.indices.clone()))
        {
            *least = if own.0 < least.0 { own } else { *least };
            *greatest = if own.0 > greatest.0 { own } else { *greatest };
        }
        self.accesses.push(access);
        true
    }

    fn shape(&self) -> &[Value] {
        &self.accesses[0].address.shape
    }

    /// Whether more may be known of an axis than that its indices are in bounds.
    fn is_bounded(&self, axis: usize, scope: Op) -> bool {
        let spans = |index| Loop::counting(index).is_some_and(|(_, trips)| same_value(trips, self.shape()[axis]));
        let is_swept = |index: Value| index.is_defined_inside(scope) && spans(index);
        self.extremes[axis].iter().all(|(_, index)| can_bound(*index, scope) && !is_swept(*index))
    }

    fn is_part(&self, scope: Op) -> bool {
        let is_fixed = self.shape().iter().all(|size| !size.is_defined_inside(scope));
        is_fixed && !self.shape().is_empty() && self.is_bounded(0, scope)
    }

    fn extent(&self, b: Builder, scope: Op) -> Extent {
        let corners = |(axis, [(_, least), (_, greatest)]): (usize, &[(i64, Value); 2])| {
            let (first, last) = (b.i64(0), b.minus(self.shape()[axis], b.i64(1)));
            if !self.is_bounded(axis, scope) {
                return [first, last];
            }
            let mut bounds = Bounds::new(b, scope);
            let ends = [bounds.of(*least).0, bounds.of(*greatest).1];
            // A guarded index may be out of bounds, and one that wraps may pass its neighbours.
            let are_valid = b.and(bounds.are_valid, b.compare(Predicate::Sle, ends[0], ends[1]));
            let [low, high] = ends.map(|end| b.max(b.min(end, last), first));
            [b.select(are_valid, low, first), b.select(are_valid, high, last)]
        };
        let corners: Vec<_> = self.extremes.iter().enumerate().map(corners).collect();
        let extent = bytes_between(b, &corners, self.shape(), self.accesses[0].ty.bytes());
        extent.only_if(b, may_be_reached(b, &self.accesses, scope))
    }
}
