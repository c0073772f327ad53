//! `mut` arguments that are certain to overlap.

use super::Folder;
use crate::Diagnostic;
use crate::typed::{Call, ExprId, ExprKind};

/// One step from a variable towards a part of it.
#[derive(Clone, Copy)]
enum Step {
    /// A field or an index.
    One(Option<i64>),
    /// Further indices count from its start.
    Range(Option<(i64, i64)>),
}

impl Folder<'_, '_> {
    pub(super) fn check_disjoint(&mut self, call: &Call) {
        let places = call.arguments.iter().filter(|argument| argument.mutable);
        let places: Vec<_> = places.filter_map(|it| Some((self.body.root(it.value)?, it.value))).collect();
        if !self.afford(places.len().pow(2), call.span) {
            return;
        }
        let paths: Vec<_> = places.iter().map(|&(_, place)| self.extent(place)).collect();
        let overlap =
            |a: usize, b: usize| paths[a].as_ref().zip(paths[b].as_ref()).is_some_and(|(a, b)| must_overlap(a, b));
        for (at, &(root, place)) in places.iter().enumerate() {
            if let Some(earlier) = (0..at).find(|&it| places[it].0 == root && overlap(it, at)) {
                let message = format!("two `mut` arguments overlap in `{}`", self.body.locals[root].name);
                self.error(
                    Diagnostic::new(self.span(place), message).and(self.span(places[earlier].1), "the other one"),
                );
            }
        }
    }

    /// A path to the same elements as a place.
    fn extent(&self, place: ExprId) -> Option<Vec<Step>> {
        match self.body.exprs[place].kind {
            ExprKind::Reshape(base, _) => self.extent(base),
            _ => self.path(place),
        }
    }

    /// None leads into a reshaped array, whose indices do not compare with others.
    fn path(&self, place: ExprId) -> Option<Vec<Step>> {
        let (base, steps): (_, Vec<_>) = match &self.body.exprs[place].kind {
            ExprKind::Field(base, position) => (base, vec![Step::One(Some(*position as i64))]),
            ExprKind::Index { base, indices, range, .. } => {
                let known = |expr: ExprId| self.facts[expr].integer();
                let range = range.map(|[low, high]| Step::Range(known(low).zip(known(high))));
                (base, indices.iter().map(|&index| Step::One(known(index))).chain(range).collect())
            }
            ExprKind::Reshape(..) => return None,
            _ => return Some(Vec::new()),
        };
        let mut path = self.path(*base)?;
        for step in steps {
            let start = match path.pop_if(|last| matches!(last, Step::Range(_))) {
                Some(outer) => outer.bounds().map(|(low, _)| low),
                None => Some(0),
            };
            let shift = |offset: i64| start?.checked_add(offset);
            path.push(match step {
                Step::One(index) => Step::One(index.and_then(shift)),
                Step::Range(range) => Step::Range(range.and_then(|(low, high)| shift(low).zip(shift(high)))),
            });
        }
        Some(path)
    }
}

impl Step {
    fn bounds(self) -> Option<(i64, i64)> {
        match self {
            Self::One(index) => index.map(|index| (index, index.saturating_add(1))),
            Self::Range(range) => range,
        }
    }

    fn may_be_empty(self) -> bool {
        matches!(self, Self::Range(range) if range.is_none_or(|(low, high)| low >= high))
    }
}

fn must_overlap(first: &[Step], second: &[Step]) -> bool {
    let intersect =
        |(a, b): (&Step, &Step)| a.bounds().zip(b.bounds()).is_some_and(|(a, b)| a.0.max(b.0) < a.1.min(b.1));
    first.iter().zip(second).all(intersect) && !first.iter().chain(second).any(|step| step.may_be_empty())
}
