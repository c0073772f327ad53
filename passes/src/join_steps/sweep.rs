//! Recognises a *sweep*: a stage that stores each cell of its box in one grid, from the cells around it in another.

use hetc_dialects::par::Access;
use hetc_dialects::{Loop, Op, Type, Value};
use indexmap::IndexSet;

use super::stage::Stage;
use crate::analysis::effects::{same_value, same_values};

pub struct Sweep {
    pub stage: Stage,
    pub source: Value,
    pub target: Value,
    pub ty: Type,
    /// Of both grids.
    pub shape: Vec<Value>,
}

/// The grid that a nest writes, if it is a sweep.
pub fn target_of(nest: Op) -> Option<Value> {
    Access::within(nest).into_iter().find(Access::writes).map(|store| store.buffer())
}

impl Sweep {
    /// All that it uses besides the two grids is the same throughout `scope`, provided that nothing else is written there.
    pub fn of(nest: Loop, source: Value, scope: Op) -> Option<Self> {
        let target = target_of(nest.op()).filter(|target| *target != source)?;
        let stage = Stage::of(nest, &IndexSet::from([source, target]), scope)?;
        let Access { op: store, address, ty } = stage.store.clone();
        let is_in_place = |(access, _): &(Access, _)| {
            let reads_source = access.reads() && access.buffer() == source;
            (reads_source || access.op == store) && same_values(&access.address.shape, &address.shape)
        };
        let suits = stage.suits_tiles()
            && store.parent() == Some(nest.op())
            && address.shape.len() == nest.depth()
            && stage.neighbours.len() > 1
            && stage.neighbours.iter().all(is_in_place);
        suits.then_some(Self { stage, source, target, ty, shape: address.shape })
    }

    pub fn has_grids_like(&self, other: &Self) -> bool {
        self.ty == other.ty && same_values(&self.shape, &other.shape)
    }

    pub fn copies_all_to(&self, grid: Value) -> bool {
        let Stage { nest, store, neighbours, counters, .. } = &self.stage;
        let own = neighbours.iter().find(|(load, _)| store.op.operand(0).definition() == Some(load.op));
        // A store is in bounds, so a box as large as the grid is the grid.
        self.target == grid
            && own.is_some_and(|(_, distances)| distances.iter().all(|distance| *distance == 0))
            && counters
                .iter()
                .flatten()
                .zip(&self.shape)
                .all(|(counter, size)| same_value(nest.trips()[*counter], *size))
    }

    /// How far it reads along an axis, backwards and forwards.
    pub fn reach(&self, axis: usize) -> [i64; 2] {
        [-1, 1].map(|way| self.stage.loads().map(|(_, distances)| way * distances[axis]).fold(0, i64::max))
    }
}
