//! The positions that a band visits, as inequalities.

use hetc_dialects::{Builder, Kind, Type, Value};
use indexmap::IndexSet;

use super::band::Band;
use super::forms::{Affine, MAX_INPUT, length};
use crate::analysis::linear::Linear;
use crate::nest;

pub struct Domain {
    /// None of these is negative at a cell, a head or a tail.
    pub sides: Vec<Affine>,
    /// The values that must be small for that to hold.
    pub inputs: IndexSet<Value>,
    /// A row's length is the least of these.
    lengths: Vec<Affine>,
}

impl Domain {
    pub fn of(band: &Band) -> Option<Self> {
        let (mut inputs, mut sides) = (IndexSet::new(), Vec::new());
        let (shift, row_length) = (&band.forms.shift, length(band.row_trips()));
        let lengths = band.forms.ceilings(&row_length, &mut inputs)?;
        // For each axis, its start negated and its end, each with a margin.
        let mut ranges: Vec<_> =
            band.outer_trips().into_iter().map(|trips| [(Linear::default(), 0), (Linear::atom(trips), -1)]).collect();
        ranges.push([
            (Linear::default().plus(shift, -1), band.has_head().into()),
            (row_length.plus(shift, 1), i64::from(band.has_tail()) - 1),
        ]);
        for (axis, range) in ranges.into_iter().enumerate() {
            for ((bound, margin), direction) in range.into_iter().zip([1, -1]) {
                for mut side in band.forms.ceilings(&bound, &mut inputs)? {
                    side.factors[axis] += direction;
                    side.fixed.constant += margin;
                    sides.push(side);
                }
            }
        }
        Some(Self { sides, inputs, lengths })
    }

    /// Whether the sides are right, the band has rows, and each tail comes after its head.
    pub fn holds(&self, b: Builder, band: &Band) -> Value {
        let is_small = |input: &Value| {
            let input = b.convert(Kind::ExtSI, *input, Type::i64());
            b.and(b.less(b.i64(-MAX_INPUT), input), b.less(input, b.i64(MAX_INPUT)))
        };
        let trips = band.outer_trips();
        let is_never_negative = |length: &Affine| {
            let worst =
                |(trips, factor): (&Value, &i64)| if *factor < 0 { b.minus(*trips, b.i64(1)) } else { b.i64(0) };
            b.less(b.i64(-1), length.at(b, &trips.iter().zip(&length.factors).map(worst).collect::<Vec<_>>()))
        };
        let have_ends = self.lengths.iter().filter(|_| band.has_head() || band.has_tail()).map(is_never_negative);
        b.all(self.inputs.iter().map(is_small).chain(trips.iter().map(|it| b.less(b.i64(0), *it))).chain(have_ends))
    }

    pub fn middle_length(&self, b: Builder, band: &Band) -> Value {
        let middle: Vec<_> = band.outer_trips().into_iter().map(|trips| b.shift_right(trips, b.i64(1))).collect();
        self.lengths.iter().map(|length| length.at(b, &middle)).reduce(|x, y| b.min(x, y)).expect("a length")
    }

    /// About how many cells there are.
    pub fn cells(&self, b: Builder, band: &Band) -> Value {
        nest::iterations(b, &[band.outer_trips(), vec![self.middle_length(b, band)]].concat())
    }

    /// Where the first row would end, by one of its bounds.
    pub fn end(&self, b: Builder) -> Value {
        b.plus(self.sides[self.sides.len() - 1].at(b, &[]), b.i64(1))
    }
}
