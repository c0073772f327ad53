//! An array of states or partials, with a buffer for each of their scalars.

use hetc_dialects::par::Address;
use hetc_dialects::{Builder, Kind, Type, Value};

use crate::nest;
use crate::rows::device_scratch;

pub struct Table {
    columns: Vec<(Value, Type)>,
    shape: Vec<Value>,
}

impl Table {
    pub fn new(types: &[Type], shape: &[Value], allocate: impl Fn(Type) -> Value) -> Self {
        Self { columns: types.iter().map(|ty| (allocate(*ty), *ty)).collect(), shape: shape.to_vec() }
    }

    /// For a stub, which must free it.
    pub fn scratch(b: Builder, name: &str, types: &[Type], shape: &[Value]) -> Self {
        let count = nest::iterations(b, shape);
        Self::new(types, shape, |ty| device_scratch(b, name, count, ty.bytes()))
    }

    pub fn shared(b: Builder, name: &str, types: &[Type], count: i64) -> Self {
        let shape = [b.i64(count)];
        Self::new(types, &shape, |ty| b.shared(name, &shape, ty))
    }

    pub fn address(&self, scalar: usize, at: &[Value]) -> Address {
        Address::new(self.columns[scalar].0, at, &self.shape)
    }

    pub fn load(&self, b: Builder, at: &[Value]) -> Vec<Value> {
        self.columns.iter().enumerate().map(|(scalar, (_, ty))| b.load(&self.address(scalar, at), *ty)).collect()
    }

    pub fn store(&self, b: Builder, at: &[Value], values: &[Value]) {
        values.iter().enumerate().for_each(|(scalar, value)| _ = b.store(*value, &self.address(scalar, at)));
    }

    pub fn free(&self, b: Builder) {
        self.columns.iter().for_each(|(buffer, _)| _ = b.effect(Kind::Free, &[*buffer]));
    }
}
