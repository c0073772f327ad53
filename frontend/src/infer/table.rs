//! Unification of element types.

use hetc_abi::Scalar;

use crate::types::{Element, Type};

/// What an undecided element may still become.
#[derive(Clone, Copy, PartialEq)]
pub enum Open {
    Any,
    Integer,
    Float,
}

#[derive(Clone, Copy)]
enum State {
    Open(Open),
    Same(Element),
}

#[derive(Default)]
pub struct Table {
    states: Vec<State>,
}

impl Open {
    pub fn admits(self, scalar: Scalar) -> bool {
        match self {
            Self::Any => true,
            Self::Integer => scalar.is_integer(),
            Self::Float => scalar.is_float(),
        }
    }
}

impl Table {
    pub fn fresh(&mut self, open: Open) -> Element {
        self.states.push(State::Open(open));
        Element::Variable(self.states.len() - 1)
    }

    /// The decided element, or the one variable that stands for all that must be the same.
    pub fn resolve(&mut self, element: Element) -> Element {
        let mut end = element;
        while let Some((_, next)) = self.link(end) {
            end = next;
        }
        let mut current = element;
        while let Some((variable, next)) = self.link(current) {
            self.states[variable] = State::Same(end);
            current = next;
        }
        end
    }

    pub fn open(&mut self, element: Element) -> Option<Open> {
        let Element::Variable(variable) = self.resolve(element) else { return None };
        let State::Open(open) = self.states[variable] else { return None };
        Some(open)
    }

    /// Gives an element a meaning, unless it has one.
    pub fn decide(&mut self, element: Element, meaning: Element) {
        if let Element::Variable(variable) = self.resolve(element) {
            self.states[variable] = State::Same(meaning);
        }
    }

    pub fn unify(&mut self, first: Type, second: Type) -> bool {
        let (a, b) = (self.resolve(first.element), self.resolve(second.element));
        if a == Element::Unknown || b == Element::Unknown {
            self.decide(a, Element::Unknown);
            self.decide(b, Element::Unknown);
            return true;
        }
        first.rank == second.rank && (a == b || self.narrow(a, b) || self.narrow(b, a))
    }

    pub fn apply_defaults(&mut self) {
        for state in &mut self.states {
            if let State::Open(open) = *state {
                *state = State::Same(match open {
                    Open::Integer => Element::Scalar(Scalar::I64),
                    Open::Float => Element::Scalar(Scalar::F64),
                    Open::Any => Element::Unknown,
                });
            }
        }
    }

    /// Makes `wide` the same as `narrow`, if it is open to all that `narrow` can be.
    fn narrow(&mut self, wide: Element, narrow: Element) -> bool {
        let Some(open) = self.open(wide) else { return false };
        let admits = open == Open::Any
            || self.open(narrow) == Some(open)
            || narrow.scalar().is_some_and(|scalar| open.admits(scalar));
        if admits {
            self.decide(wide, narrow);
        }
        admits
    }

    fn link(&self, element: Element) -> Option<(usize, Element)> {
        let Element::Variable(variable) = element else { return None };
        let State::Same(next) = self.states[variable] else { return None };
        Some((variable, next))
    }
}
