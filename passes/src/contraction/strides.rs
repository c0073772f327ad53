//! An access's address as an offset and a stride for each counter, all computed before the nest.

use std::collections::HashMap;

use hetc_dialects::par::Access;
use hetc_dialects::{Builder, Kind, Op, Type, Value};

use crate::rows::Rows;

/// They count elements, and wrap as the indices do.
pub struct Strides {
    pub offset: Value,
    strides: HashMap<Value, Value>,
}

impl Strides {
    /// `None` unless the address is affine in the counters of the nest and of its inner loop.
    pub fn of(b: Builder, access: &Access, rows: &Rows) -> Option<Self> {
        let (nest, counters) = (rows.nest.op(), [rows.nest.counters(), rows.inner.counters()].concat());
        let mut forms = Forms { b, nest, counters, known: HashMap::new() };
        let mut address = forms.fixed(b.i64(0));
        for (index, size) in access.address.indices.iter().zip(&access.address.shape) {
            let (index, size) = (forms.of(*index)?, forms.of(*size)?);
            address = forms.each(Kind::AddI, &forms.product(&address, &size)?, &index);
        }
        Some(forms.strides(&address))
    }

    /// Likewise for an integer in `nest`.
    pub fn of_value(b: Builder, value: Value, nest: Op, counters: &[Value]) -> Option<Self> {
        let mut forms = Forms { b, nest, counters: counters.to_vec(), known: HashMap::new() };
        forms.of(value).map(|form| forms.strides(&form))
    }

    pub fn along(&self, counter: Value) -> Value {
        self.strides[&counter]
    }
}

/// A *form* is a value where all counters are zero, and then its growth along each.
struct Forms {
    b: Builder,
    nest: Op,
    counters: Vec<Value>,
    known: HashMap<Value, Vec<Value>>,
}

impl Forms {
    fn strides(&self, form: &[Value]) -> Strides {
        Strides { offset: form[0], strides: self.counters.iter().copied().zip(form[1..].iter().copied()).collect() }
    }

    fn of(&mut self, value: Value) -> Option<Vec<Value>> {
        if let Some(known) = self.known.get(&value) {
            return Some(known.clone());
        }
        let form = self.derive(value)?;
        self.known.insert(value, form.clone());
        Some(form)
    }

    fn derive(&mut self, value: Value) -> Option<Vec<Value>> {
        if value.ty() != Type::i64() {
            return None;
        }
        if !value.is_defined_inside(self.nest) {
            return Some(self.fixed(value));
        }
        let Some(op) = value.definition() else {
            let mut form = self.fixed(self.b.i64(0));
            form[1 + self.counters.iter().position(|counter| *counter == value)?] = self.b.i64(1);
            return Some(form);
        };
        match op.kind() {
            Kind::Constant => Some(self.fixed(self.b.i64(value.as_int()?))),
            kind @ (Kind::AddI | Kind::SubI | Kind::MulI) => {
                let (lhs, rhs) = (self.of(op.operand(0))?, self.of(op.operand(1))?);
                if kind == Kind::MulI { self.product(&lhs, &rhs) } else { Some(self.each(kind, &lhs, &rhs)) }
            }
            _ => None,
        }
    }

    fn fixed(&self, value: Value) -> Vec<Value> {
        [vec![value], vec![self.b.i64(0); self.counters.len()]].concat()
    }

    fn each(&self, kind: Kind, lhs: &[Value], rhs: &[Value]) -> Vec<Value> {
        lhs.iter().zip(rhs).map(|(lhs, rhs)| self.b.binary(kind, *lhs, *rhs)).collect()
    }

    fn product(&self, lhs: &[Value], rhs: &[Value]) -> Option<Vec<Value>> {
        let is_fixed = |form: &[Value]| form[1..].iter().all(|stride| stride.as_int() == Some(0));
        let (form, factor) = [(lhs, rhs), (rhs, lhs)].into_iter().find(|(_, factor)| is_fixed(factor))?;
        Some(self.each(Kind::MulI, form, &vec![factor[0]; form.len()]))
    }
}
