//! A nest all of whose statements are [`Rule`]s, and that may run step by step: first the step finishes its pivot, then
//! its lines, each in the order of the text, and then it gathers into all later cells.

use hetc_dialects::par::{Access, Address};
use hetc_dialects::{Builder, Mapping, Op, Type, Value};

use super::rule::{Regions, Rule};
use crate::analysis::effects::{between, same_values};
use crate::analysis::problem::Formula;
use crate::block_triangles::order::{Statement, keeps};
use crate::block_triangles::triangle::Triangle;
use crate::simplify::simplify;

pub struct Form<'a> {
    pub triangle: &'a Triangle,
    pub layers: Vec<Layer>,
    /// No two apply to one cell.
    pub gathers: Vec<Rule<'a>>,
    /// In the order of the text.
    pub finishes: Vec<Rule<'a>>,
    text: Vec<Op>,
}

/// An array that the nest writes.
pub struct Layer {
    pub buffer: Value,
    pub shape: Vec<Value>,
    pub ty: Type,
    pub gathered: Regions,
    /// By a gather or a finish.
    pub stored: Regions,
}

impl Layer {
    /// A vector takes only the row.
    pub fn at(&self, indices: &[Value]) -> Address {
        Address::new(self.buffer, &indices[..self.shape.len()], &self.shape)
    }
}

impl<'a> Form<'a> {
    pub fn of(triangle: &'a Triangle, statements: &'a [Statement]) -> Option<Self> {
        let root = triangle.nest.op();
        let stepped = statements.iter().filter(|it| it.step.is_some());
        let rules: Vec<_> = stepped.map(|it| Rule::of(triangle, it)).collect::<Option<_>>()?;
        let mut form =
            Self { triangle, layers: Vec::new(), gathers: Vec::new(), finishes: Vec::new(), text: root.descendants() };
        for rule in rules {
            let is_in_sides =
                between(rule.store().op, root).all(|op| !op.kind().is_loop() || triangle.side(op).is_some());
            is_in_sides.then_some(())?;
            rule.statement.loads.iter().chain([rule.store()]).try_for_each(|access| form.note(access))?;
            form.add(rule)?;
        }
        let is_flat = form.layers.iter().all(|layer| (1..=2).contains(&layer.shape.len()));
        (is_flat && !form.gathers.is_empty() && form.keeps_dependences(statements)).then_some(form)
    }

    pub fn rank(&self) -> usize {
        self.layers.iter().map(|layer| layer.shape.len()).max().unwrap_or(0)
    }

    pub fn layer_of(&self, access: &Access) -> usize {
        self.layers.iter().position(|layer| layer.buffer == access.buffer()).expect("a layer")
    }

    /// Whether every layer has all the cells within the extent.
    pub fn has_all_cells(&self, b: Builder) -> Value {
        let sizes = self.layers.iter().flat_map(|layer| &layer.shape);
        b.all(sizes.map(|size| b.invert(b.less(*size, self.triangle.extent))))
    }

    /// The index at a *position*, which counts in the steps' direction.
    pub fn index(&self, b: Builder, position: Value) -> Value {
        if self.triangle.descends() { b.minus(b.minus(self.triangle.extent, b.i64(1)), position) } else { position }
    }

    pub fn address(&self, b: Builder, layer: usize, positions: &[Value]) -> Address {
        self.layers[layer].at(&positions.iter().map(|position| self.index(b, *position)).collect::<Vec<_>>())
    }

    pub fn precedes(&self, first: Op, second: Op) -> bool {
        let place = |op| self.text.iter().position(|known| *known == op);
        place(first) < place(second)
    }

    fn note(&mut self, Access { address: Address { buffer, shape, .. }, ty, .. }: &Access) -> Option<()> {
        if let Some(layer) = self.layers.iter().find(|layer| layer.buffer == *buffer) {
            return (layer.ty == *ty && same_values(&layer.shape, shape)).then_some(());
        }
        let (gathered, stored) = (Regions::NONE, Regions::NONE);
        self.layers.push(Layer { buffer: *buffer, shape: shape.clone(), ty: *ty, gathered, stored });
        Some(())
    }

    fn add(&mut self, mut rule: Rule<'a>) -> Option<()> {
        let at = self.layer_of(rule.store());
        let layer = &mut self.layers[at];
        layer.stored = layer.stored.with(rule.regions);
        if !rule.gathers {
            self.finishes.push(rule);
            return Some(());
        }
        (!layer.gathered.meets(rule.regions)).then_some(())?;
        layer.gathered = layer.gathered.with(rule.regions);
        let is_convex = |regions: Regions| regions.meets(Regions::DIAGONAL);
        let joins = |other: &Rule| is_convex(other.regions.with(rule.regions)) && self.are_alike(other, &rule);
        if let Some(at) = self.gathers.iter().position(joins) {
            let other = self.gathers.remove(at);
            let regions = other.regions.with(rule.regions);
            rule = if other.regions == Regions::DIAGONAL { rule } else { other };
            rule.regions = regions;
        }
        self.gathers.push(rule);
        Some(())
    }

    /// Whether one gather can stand for both, as for the two triangles of LU, or for a triangle and its diagonal.
    fn are_alike(&self, one: &Rule, other: &Rule) -> bool {
        if one.store().buffer() != other.store().buffer() {
            return false;
        }
        let (b, layer) = (Builder::before(self.triangle.nest.op()), self.layer_of(one.store()));
        let column = if [one.regions, other.regions].contains(&Regions::DIAGONAL) { 1 } else { 2 };
        let probe = b.par_for(&[self.triangle.extent; 3], &[], &[], |b, at, _| {
            let cell = |at: &[Value]| self.layers[layer].at(at);
            let old = |b: Builder| b.load(&cell(&[at[1], at[column]]), self.layers[layer].ty);
            let given = |_: Builder, _: Op, _: &Mapping| None;
            let [x, y] = [one, other].map(|rule| rule.apply(b, rule.at(b, [at[0], at[1], at[column]]), &old, &given));
            b.store(x, &cell(&at[..2]));
            b.store(y, &cell(&at[1..]));
            Vec::new()
        });
        simplify(probe.op());
        let stores = Access::within(probe.op()).into_iter().filter(Access::writes);
        let stored: Vec<_> = stores.map(|store| store.op.operand(0)).collect();
        probe.op().erase();
        stored[0] == stored[1]
    }

    /// It is known that no dependence goes to an earlier step.
    fn keeps_dependences(&self, statements: &[Statement]) -> bool {
        let finishes = |statement: &Statement| self.finishes.iter().any(|rule| rule.store().op == statement.store.op);
        keeps(self.triangle, statements, &|problem, [(earlier, first), (later, second)], instances| {
            let (Some(from), Some(to)) = (earlier.step, later.step.filter(|_| finishes(later))) else { return None };
            let [(from, earlier_ends), (to, later_ends)] =
                [(earlier, from, 0), (later, to, 1)].map(|(it, step, at)| {
                    let mut exact = |side: usize| problem.exact(it.sides[side], instances[at]);
                    (exact(step), [exact(0), exact(it.sides.len() - 1)])
                });
            let (was_line, is_pivot) =
                (earlier_ends[0].differs(&earlier_ends[1]), later_ends[0].equals(&later_ends[1]));
            let is_reversed = match finishes(earlier) {
                false => Formula::TRUE,
                true if self.precedes(first.op, second.op) => Formula::All(vec![was_line, is_pivot]),
                true => Formula::Any(vec![was_line, is_pivot]),
            };
            Some(Formula::All(vec![from.equals(&to), is_reversed]))
        })
    }
}
