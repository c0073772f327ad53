//! Cuts the skewed coordinates into *tiles*. A *wave* is the tiles whose numbers along the axes have one sum, and which
//! therefore do not depend on each other. Fourier-Motzkin elimination bounds the waves, and the tiles of each.

use hetc_dialects::{Attr, Builder, Kind, Type, Value};

use super::Wavefront;

pub struct Tiling<'a> {
    pub front: &'a Wavefront,
    /// A tile's size along each axis. Along the last lie its *columns*.
    pub sides: Vec<i64>,
    pub waves: Value,
    first_wave: Value,
    /// Where the tiles numbered zero along the last axis start.
    origin: Value,
    /// Their variables are the wave's number, and the tile's along each axis but the last.
    inequalities: Vec<Inequality>,
}

pub struct Wave<'a> {
    tiling: &'a Tiling<'a>,
    number: Value,
    /// A box around its tiles, along each axis but the last.
    starts: Vec<Value>,
    pub counts: Vec<Value>,
}

pub struct Tile<'a> {
    pub tiling: &'a Tiling<'a>,
    /// Its least skewed coordinates.
    pub corner: Vec<Value>,
    /// False for most tiles that have nothing to do.
    pub is_needed: Value,
}

/// A constant plus a multiple of each variable, which is not negative.
#[derive(Clone)]
struct Inequality {
    factors: Vec<i64>,
    constant: Value,
    /// A bit for each side of the domain that it comes from.
    sources: u32,
}

impl<'a> Tiling<'a> {
    pub fn new(b: Builder, front: &'a Wavefront, sides: &[i64]) -> Self {
        // Tiles that the domain cuts short get no early terms, and a triangle's first columns have the fewest.
        let origin = if front.terms.is_some() { front.domain.end(b) } else { b.i64(0) };
        let last = sides.len() - 1;
        let inequalities = front.domain.sides.iter().enumerate().map(|(at, side)| {
            let factors = front.skew.restate(&side.factors);
            let within: i64 = factors.iter().zip(sides).map(|(factor, side)| factor.max(&0) * (side - 1)).sum();
            let constant = b.plus(b.plus(side.at(b, &[]), b.times(origin, b.i64(factors[last]))), b.i64(within));
            let of_wave = factors[last] * sides[last];
            let of_tile = (0..last).map(|axis| factors[axis] * sides[axis] - of_wave);
            Inequality::reduced(b, std::iter::once(of_wave).chain(of_tile).collect(), constant, 1 << at)
        });
        let inequalities: Vec<_> = inequalities.collect();
        let (first_wave, waves) = range(b, &inequalities, 0, b.i64(0));
        Self { front, sides: sides.to_vec(), waves, first_wave, origin, inequalities }
    }

    pub fn columns(&self) -> i64 {
        self.sides[self.sides.len() - 1]
    }

    /// The sides without the columns.
    pub fn rows(&self) -> &[i64] {
        &self.sides[..self.sides.len() - 1]
    }

    /// Whether a wave has at least so much work on average.
    pub fn has_in_each_wave(&self, b: Builder, work: i64) -> Value {
        b.less(self.waves, b.quotient(self.front.work(b), b.i64(work)))
    }

    /// The most tiles that a wave has along the first axis.
    pub fn widest_wave(&self, b: Builder) -> Value {
        b.fold(self.waves, &[b.i64(0)], |b, wave, most| {
            vec![b.max(most[0], range(b, &self.inequalities, 1, b.plus(self.first_wave, wave)).1)]
        })[0]
    }

    pub fn each_wave(&self, b: Builder, body: impl FnOnce(Builder, &Wave)) {
        b.repeat(self.waves, |b, wave| {
            let number = b.plus(self.first_wave, wave);
            let (starts, counts) = (1..self.sides.len()).map(|axis| range(b, &self.inequalities, axis, number)).unzip();
            body(b, &Wave { tiling: self, number, starts, counts });
        });
    }
}

impl Wave<'_> {
    /// The tile at a place in the wave's box.
    pub fn tile(&self, b: Builder, place: &[Value]) -> Tile<'_> {
        let tiling = self.tiling;
        let mut numbers: Vec<_> = self.starts.iter().zip(place).map(|(start, at)| b.plus(*start, *at)).collect();
        let variables = [&[self.number], &numbers[..]].concat();
        let is_needed = b.all(tiling.inequalities.iter().map(|it| b.less(b.i64(-1), it.at(b, &variables))));
        numbers.push(numbers.iter().fold(self.number, |rest, number| b.minus(rest, *number)));
        let mut corner: Vec<_> =
            numbers.iter().zip(&tiling.sides).map(|(at, side)| b.times(*at, b.i64(*side))).collect();
        corner[place.len()] = b.plus(corner[place.len()], tiling.origin);
        Tile { tiling, corner, is_needed }
    }
}

impl Tile<'_> {
    /// The position in the first column of the row at a place.
    pub fn position(&self, b: Builder, place: &[Value]) -> Vec<Value> {
        let mut skewed = self.corner.clone();
        skewed.iter_mut().zip(place).for_each(|(corner, at)| *corner = b.plus(*corner, *at));
        self.tiling.front.skew.position(b, &skewed)
    }

    /// A trip count that is zero unless the tile is needed. Drivers fare badly with a barrier under a branch.
    pub fn trips(&self, b: Builder, count: i64) -> Value {
        b.select(self.is_needed, b.i64(count), b.i64(0))
    }
}

/// An explicit kernel with a mark. The body gets the group's place and the thread's number.
pub fn kernel(b: Builder, groups: &[Value], threads: i64, mark: &str, body: impl FnOnce(Builder, &[Value], Value)) {
    let unused = 3 - groups.len();
    let trips = [&vec![b.i64(1); unused], groups, &[b.i64(1), b.i64(1), b.i64(threads)]].concat();
    let kernel = b.create(Kind::Kernel, &trips, &[], &[(mark, Attr::unit())], &[&[Type::i64(); 6]]);
    let (inside, ids) = (b.inside(kernel.block(0)), kernel.block(0).arguments());
    body(inside, &ids[unused..3], ids[5]);
    inside.effect(Kind::ParYield, &[]);
}

impl Inequality {
    fn reduced(b: Builder, factors: Vec<i64>, constant: Value, sources: u32) -> Self {
        let divisor = factors.iter().fold(0, |divisor, factor| greatest_common_divisor(divisor, factor.abs())).max(1);
        let factors = factors.into_iter().map(|factor| factor / divisor).collect();
        Self { factors, constant: divide_down(b, constant, divisor), sources }
    }

    /// The value at the first variables that are given, with zeros for the rest.
    fn at(&self, b: Builder, variables: &[Value]) -> Value {
        let terms = variables.iter().zip(&self.factors);
        terms.fold(self.constant, |sum, (variable, factor)| b.plus(sum, b.times(*variable, b.i64(*factor))))
    }
}

/// The least value that a variable may have in a wave, and how many it may have. The waves' own is the first.
fn range(b: Builder, inequalities: &[Inequality], variable: usize, wave: Value) -> (Value, Value) {
    let others = (1..inequalities[0].factors.len()).filter(|other| *other != variable);
    let left = others.zip(2..).fold(inequalities.to_vec(), |all, (other, most)| eliminate(b, &all, other, most));
    let [negated_start, last] = [1, -1].map(|direction| {
        let bounds = left.iter().filter(|it| it.factors[variable].signum() == direction);
        let bounds = bounds.map(|it| divide_down(b, it.at(b, &[wave]), it.factors[variable].abs()));
        bounds.reduce(|x, y| b.min(x, y)).expect("a domain is bounded")
    });
    (b.minus(b.i64(0), negated_start), b.max(b.plus(b.plus(last, negated_start), b.i64(1)), b.i64(0)))
}

/// What follows without a variable. An inequality from more than `most_sources` is redundant (Chernikov).
fn eliminate(b: Builder, inequalities: &[Inequality], variable: usize, most_sources: u32) -> Vec<Inequality> {
    let with_sign = |sign: i64| inequalities.iter().filter(move |it| it.factors[variable].signum() == sign);
    let pairs = with_sign(1).flat_map(|lower| with_sign(-1).map(move |upper| (lower, upper)));
    let sums = pairs.filter(|(x, y)| (x.sources | y.sources).count_ones() <= most_sources).map(|(x, y)| {
        let divisor = greatest_common_divisor(x.factors[variable], -y.factors[variable]);
        let (of_x, of_y) = (-y.factors[variable] / divisor, x.factors[variable] / divisor);
        let factors = x.factors.iter().zip(&y.factors).map(|(x, y)| x * of_x + y * of_y).collect();
        let constant = b.plus(b.times(x.constant, b.i64(of_x)), b.times(y.constant, b.i64(of_y)));
        Inequality::reduced(b, factors, constant, x.sources | y.sources)
    });
    with_sign(0).cloned().chain(sums).collect()
}

/// Rounds towards minus infinity.
fn divide_down(b: Builder, value: Value, divisor: i64) -> Value {
    if divisor.count_ones() == 1 {
        return b.binary(Kind::ShrSI, value, b.i64(divisor.ilog2().into()));
    }
    let bias = b.select(b.less(value, b.i64(0)), b.i64(divisor - 1), b.i64(0));
    b.binary(Kind::DivSI, b.minus(value, bias), b.i64(divisor))
}

fn greatest_common_divisor(x: i64, y: i64) -> i64 {
    if y == 0 { x } else { greatest_common_divisor(y, x % y) }
}
