//! Everything that the app's parameters can name.

use std::collections::HashMap;

use hetc_abi::{Array, Element, Parameter, Scalar, Signature, Size, SizeOperator};

use crate::Result;
use crate::app::{App, misdeclared, name_of};
use crate::fragment::{Csr, Fragment};
use crate::machine::{Machine, Operand};

pub struct Arguments {
    operands: HashMap<String, Operand>,
    /// Inner and outer.
    vertices: u64,
}

impl Arguments {
    pub fn new(app: &App, machine: &Machine, fragment: &mut Fragment, settings: Vec<(String, Array)>) -> Result<Self> {
        let mut arguments = Self { operands: HashMap::new(), vertices: fragment.ids.count() as u64 };
        arguments.set("inner", Operand::Bits(fragment.inner as u64));
        arguments.set("vertices", Operand::Bits(fragment.vertices));
        arguments.set("directed", Operand::Bits(fragment.is_directed.into()));
        let mut provide = |names: &[String], array: Option<Array>| {
            if let Some(array) = array.filter(|_| names.iter().any(|name| app.parameter(name).is_some())) {
                let operand = machine.hold(array)?;
                names.iter().for_each(|name| arguments.set(name, operand.clone()));
            }
            Result::<()>::Ok(())
        };
        let outgoing: &[_] = if fragment.is_directed { &["out"] } else { &["out", "in"] };
        for (sides, csr) in [(outgoing, fragment.outgoing.take()), (&["in"], fragment.incoming.take())] {
            let Some(Csr { offsets, edges, data }) = csr else { continue };
            let names = |part: &str| Vec::from_iter(sides.iter().map(|side| format!("{side}_{part}")));
            provide(&names("offsets"), Some(offsets))?;
            provide(&names("edges"), Some(edges))?;
            provide(&[names("weights"), names("lengths")].concat(), data)?;
        }
        provide(&["data".into()], fragment.vertex_data.take())?;
        provide(&["ids".into()], app.parameter("ids").map(|_| ids(fragment)).transpose()?)?;
        settings.into_iter().try_for_each(|(name, array)| provide(&[name], Some(array)))?;
        Ok(arguments)
    }

    /// Makes the state, which starts as zeros.
    pub fn reset(&mut self, app: &App, machine: &Machine) -> Result<()> {
        self.set("round", Operand::Bits(0));
        self.set("updated", machine.hold_numbers(&[])?);
        self.set("value", machine.zeros(app.value, &[self.vertices])?);
        for entry in app.entries() {
            let known = self.sizes(entry)?;
            for parameter in &entry.parameters {
                let name = name_of(parameter);
                if !parameter.mutable || self.operands.contains_key(name) {
                    continue;
                }
                let size = |size| evaluate(size, &known).and_then(|size| u64::try_from(size).ok());
                let shape: Option<Vec<_>> = parameter.sizes.iter().map(size).collect();
                let problem = "needs sizes of 0 or more that follow, by + - * / %, from the fragment and the settings";
                let shape = shape.ok_or_else(|| misdeclared(entry, parameter, problem))?;
                self.set(name, machine.zeros(&parameter.element, &shape)?);
                if name == "sum" {
                    self.set("total", machine.hold(Array::zeros(parameter.element.clone(), shape)?)?);
                }
            }
        }
        Ok(())
    }

    pub fn retain(&mut self, keeps: impl Fn(&str) -> bool) {
        self.operands.retain(|name, _| keeps(name));
    }

    pub fn get(&self, name: &str) -> &Operand {
        &self.operands[name]
    }

    pub fn set(&mut self, name: &str, operand: Operand) {
        self.operands.insert(name.into(), operand);
    }

    pub fn take(&mut self, name: &str) -> Operand {
        self.operands.remove(name).expect("`reset` made the state")
    }

    pub fn of(&self, entry: &Signature) -> Vec<&Operand> {
        entry.parameters.iter().map(|it| self.get(name_of(it))).collect()
    }

    /// The values of an entry point's size names and integer parameters, as far as they never change.
    fn sizes<'a>(&self, entry: &'a Signature) -> Result<HashMap<&'a str, i64>> {
        let mut known = HashMap::new();
        let is_fixed = |parameter: &&Parameter| !["updated", "round", "total"].contains(&name_of(parameter));
        for parameter in entry.parameters.iter().filter(is_fixed) {
            match (self.operands.get(name_of(parameter)), &parameter.element) {
                (Some(&Operand::Bits(bits)), Element::Scalar(scalar)) if scalar.is_integer() => {
                    known.insert(parameter.name.as_str(), scalar.integer_value(bits) as i64);
                }
                (Some(operand), _) => {
                    let sizes = parameter.sizes.iter().zip(operand.shape()?);
                    known.extend(sizes.filter_map(|(size, given)| solve(size, given as i64)));
                }
                (None, _) => {}
            }
        }
        Ok(known)
    }
}

fn ids(fragment: &Fragment) -> Result<Array> {
    let mut array = Array::zeros(Element::Scalar(Scalar::U64), vec![fragment.ids.count() as u64])?;
    array
        .bytes
        .as_chunks_mut()
        .0
        .iter_mut()
        .enumerate()
        .for_each(|(vertex, word)| *word = fragment.ids.of(vertex).to_le_bytes());
    Ok(array)
}

fn solve(size: &Size, value: i64) -> Option<(&str, i64)> {
    match size {
        Size::Name(name) => Some((name, value)),
        Size::Binary(SizeOperator::Add, left, right) => match (&**left, &**right) {
            (rest, Size::Constant(term)) | (Size::Constant(term), rest) => solve(rest, value.checked_sub(*term)?),
            _ => None,
        },
        _ => None,
    }
}

fn evaluate(size: &Size, known: &HashMap<&str, i64>) -> Option<i64> {
    match size {
        Size::Constant(value) => Some(*value),
        Size::Name(name) | Size::Parameter(name) => known.get(name.as_str()).copied(),
        Size::Binary(operator, left, right) => {
            let operation = match operator {
                SizeOperator::Add => i64::checked_add,
                SizeOperator::Subtract => i64::checked_sub,
                SizeOperator::Multiply => i64::checked_mul,
                SizeOperator::Divide => i64::checked_div,
                SizeOperator::Remainder => i64::checked_rem,
            };
            operation(evaluate(left, known)?, evaluate(right, known)?)
        }
        Size::Other(_) => None,
    }
}
