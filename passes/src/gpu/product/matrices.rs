//! The operands in the form that matrix units' kernels copy: batches of rows that start on 16-byte boundaries.
//!
//! An operand that is computed, or that lies otherwise, is first *packed* into scratch memory. That is one more
//! pass over it, against the many that the product makes.

use hetc_dialects::nv::{CHUNK_BYTES, Format};
use hetc_dialects::par::{Access, Address};
use hetc_dialects::{Builder, FloatPredicate, Kind, Predicate, Type, Value};

use crate::contraction::Contraction;
use crate::gpu::{Kernels, mapping};
use crate::rows::device_scratch;
use crate::tuning::GPU_F32_STAGES;
use crate::{Options, nest};

/// The copy engine's limit.
const MAX_STRIDE_BYTES: i64 = 1 << 40;

#[derive(Clone, Copy)]
pub struct Matrix {
    pub format: Format,
    /// Whether a row runs along k.
    pub is_along_depth: bool,
    /// The elements in a row, the rows, and the batches.
    pub sizes: [Value; 3],
    pub place: Place,
}

/// In bytes.
#[derive(Clone, Copy)]
pub struct Place {
    pub buffer: Value,
    pub offset: Value,
    /// Between rows, and between batches.
    pub strides: [Value; 2],
}

pub struct Sources<'a>([Source<'a>; 2]);

struct Source<'a> {
    contraction: &'a Contraction,
    side: usize,
    format: Format,
    is_along_depth: bool,
    sizes: [Value; 3],
    /// Where the operand lies, if it is a plain load; and whether a kernel can read it there.
    own_place: Option<Place>,
    is_in_place: Value,
    /// The batches, rows and padded width of a packed copy.
    packed_shape: [Value; 3],
}

/// The formats in which the kernels that copy matrices would multiply the operands, if they may.
pub fn formats(contraction: &Contraction, options: &Options) -> Option<[Format; 2]> {
    let ty = contraction.accumulator_type();
    if !contraction.is_sum_of_products() || ty.is_float() && options.strict_float {
        return None;
    }
    let holds = |format, side: usize| is_exact(contraction.operands[side].value, format);
    match (ty.is_float(), ty.bits()) {
        (true, 64) => Some([Format::F64; 2]),
        (true, _) => {
            let half = [Format::F16, Format::Bf16].into_iter().find(|format| holds(*format, 0) && holds(*format, 1));
            // Copies of computed operands would cost ordinary arithmetic more than it could gain.
            let is_loaded = |side: usize| contraction.operands[side].value.defined_by(Kind::Load).is_some();
            let is_plain = is_loaded(0) && is_loaded(1) && contraction.rows.inner.depth() == 1;
            let single = (is_plain && options.tuning.get(&GPU_F32_STAGES) > 0).then_some(Format::F32);
            half.or(options.tf32.then_some(Format::Tf32)).or(single).map(|format| [format; 2])
        }
        (false, 32) => {
            let byte = |side| [Format::S8, Format::U8].into_iter().find(|format| holds(*format, side));
            Some([byte(0)?, byte(1)?])
        }
        _ => None,
    }
}

/// Whether a narrow format holds all that a value can be.
fn is_exact(value: Value, format: Format) -> bool {
    let Some(op) = value.definition() else { return false };
    let all = |values: &[Value]| values.iter().all(|value| is_exact(*value, format));
    match op.kind() {
        Kind::ExtF => op.operand(0).ty() == format.ty(),
        Kind::SiToFp | Kind::UiToFp => op.operand(0).ty().bits() <= 8,
        Kind::ExtSI => format == Format::S8 && op.operand(0).ty() == format.ty(),
        Kind::ExtUI => format == Format::U8 && op.operand(0).ty() == format.ty(),
        Kind::Constant => op.get("value").try_bits() == Some(0),
        Kind::Select => all(&op.operands()[1..]),
        Kind::If => all(&[0, 1].map(|side| op.block(side).yielded()[value.position()])),
        Kind::AbsF | Kind::MinNumF | Kind::MaxNumF => all(&op.operands()),
        _ => false,
    }
}

impl Matrix {
    /// A warp that reads only one row of a tile at a time has no bank conflicts to avoid.
    pub fn is_swizzled(&self) -> bool {
        self.is_along_depth || self.format != Format::F32
    }
}

impl<'a> Sources<'a> {
    pub fn new(b: Builder, contraction: &'a Contraction, formats: [Format; 2]) -> Self {
        Self([0, 1].map(|side| Source::new(b, contraction, side, formats[side])))
    }

    /// Whether the packed copies take less than this.
    pub fn fit_in(&self, b: Builder, bytes: i64) -> Value {
        b.all(self.0.iter().map(|source| b.less(source.packed_count(b), b.i64(bytes / 2 / source.format.bytes()))))
    }

    /// The bytes of each copy.
    pub fn packed_bytes(&self, b: Builder) -> [Value; 2] {
        self.0.each_ref().map(|source| b.times(source.packed_count(b), b.i64(source.format.bytes())))
    }

    pub fn with_matrices(&self, b: Builder, kernels: &mut Kernels, body: impl FnOnce(&[Matrix; 2], &mut Kernels)) {
        let copies = self.0.each_ref().map(|source| source.pack(b, kernels));
        body(&[0, 1].map(|side| self.0[side].matrix(b, copies[side])), kernels);
        copies.into_iter().for_each(|copy| _ = b.effect(Kind::Free, &[copy]));
    }
}

impl<'a> Source<'a> {
    fn new(b: Builder, contraction: &'a Contraction, side: usize, format: Format) -> Self {
        // These cannot be transposed on their way to the unit.
        let is_along_depth =
            contraction.operands[side].is_along_depth || matches!(format, Format::Tf32 | Format::S8 | Format::U8);
        let mut sizes = [side, 2].map(|axis| contraction.extents()[axis]);
        sizes.rotate_left(is_along_depth.into());
        let ([width, height], batches) = (sizes, nest::iterations(b, &contraction.batch_trips()));
        let chunk = b.i64(CHUNK_BYTES / format.bytes());
        let packed_shape = [batches, height, b.times(b.divide_up(width, chunk), chunk)];
        let (sizes, is_in_place) = ([width, height, batches], b.bool(false));
        let mut source =
            Self { contraction, side, format, is_along_depth, sizes, own_place: None, is_in_place, packed_shape };
        if let Some((place, is_usable)) = source.find_place(b) {
            (source.own_place, source.is_in_place) = (Some(place), is_usable);
        }
        source
    }

    fn find_place(&self, b: Builder) -> Option<(Place, Value)> {
        let value = self.contraction.operands[self.side].value;
        let (stored, is_unguarded) = self.contraction.unguarded(b, as_stored(value, self.format)?)?;
        let load = Access::of(stored.definition()?).filter(|load| load.buffer().definition().is_none())?;
        let layout = self.contraction.layout(b, self.side, &load)?;
        let [mut along_row, mut between_rows, mut between_batches] = layout.strides;
        if self.is_along_depth {
            std::mem::swap(&mut along_row, &mut between_rows);
        }
        between_batches = b.select(b.equal(self.sizes[2], b.i64(1)), between_rows, between_batches);
        let is_apart = |stride| {
            let is_near = b.less(stride, b.i64(MAX_STRIDE_BYTES / self.format.bytes()));
            b.and(b.compare(Predicate::Sge, stride, self.sizes[0]), is_near)
        };
        let in_bytes = |count| b.times(count, b.i64(self.format.bytes()));
        let (offset, strides) = (in_bytes(layout.offset), [between_rows, between_batches].map(in_bytes));
        let misalignment = b.and(b.or(offset, b.or(strides[0], strides[1])), b.i64(CHUNK_BYTES - 1));
        let is_usable = b.all([
            is_unguarded,
            layout.is_even,
            b.equal(along_row, b.i64(1)),
            is_apart(between_rows),
            is_apart(between_batches),
            b.equal(misalignment, b.i64(0)),
        ]);
        Some((Place { buffer: load.buffer(), offset, strides }, is_usable))
    }

    fn packed_count(&self, b: Builder) -> Value {
        b.select(self.is_in_place, b.i64(0), nest::iterations(b, &self.packed_shape))
    }

    /// The copy is empty if the operand can stay where it is.
    fn pack(&self, b: Builder, kernels: &mut Kernels) -> Value {
        let copy = device_scratch(b, "packed", self.packed_count(b), self.format.bytes() as u64);
        b.when(b.invert(self.is_in_place), |b| {
            let batch_trips = self.contraction.batch_trips();
            let trips = [&batch_trips[..], &[self.sizes[1], self.sizes[0]]].concat();
            let elements = b.par_for(&trips, &[], &[], |b, counters, _| {
                let (batch, place) = counters.split_at(batch_trips.len());
                let [position, step] = if self.is_along_depth { [place[0], place[1]] } else { [place[1], place[0]] };
                let value = narrow(b, self.contraction.operand(b, self.side, batch, position, step), self.format);
                b.store(value, &Address::new(copy, counters, &[&batch_trips[..], &self.packed_shape[1..]].concat()));
                Vec::new()
            });
            crate::simplify::simplify(elements.op());
            mapping::map_task(nest::arrange(elements), kernels);
        });
        copy
    }

    fn matrix(&self, b: Builder, copy: Value) -> Matrix {
        let row_bytes = b.times(self.packed_shape[2], b.i64(self.format.bytes()));
        let packed = Place { buffer: copy, offset: b.i64(0), strides: [row_bytes, b.times(row_bytes, self.sizes[1])] };
        let place = self.own_place.map_or(packed, |own| Place {
            buffer: b.value(Kind::Either, &[self.is_in_place, own.buffer, copy], Type::buffer(), &[]),
            offset: b.select(self.is_in_place, own.offset, packed.offset),
            strides: [0, 1].map(|axis| b.select(self.is_in_place, own.strides[axis], packed.strides[axis])),
        });
        Matrix { format: self.format, is_along_depth: self.is_along_depth, sizes: self.sizes, place }
    }
}

/// The value in its format, if that takes no work.
fn as_stored(value: Value, format: Format) -> Option<Value> {
    if matches!(format, Format::F32 | Format::F64) {
        return Some(value);
    }
    let widening = value.definition().filter(|op| matches!(op.kind(), Kind::ExtF | Kind::ExtSI | Kind::ExtUI))?;
    Some(widening.operand(0)).filter(|source| source.ty() == format.ty() && format != Format::Tf32)
}

fn narrow(b: Builder, value: Value, format: Format) -> Value {
    if format == Format::Tf32 {
        // The unit drops the low 13 bits, so half of their range rounds to the nearest.
        let bits = b.convert(Kind::Bitcast, value, Type::int(32));
        let rounded = b.convert(Kind::Bitcast, b.plus(bits, b.int(bits.ty(), 1 << 12)), value.ty());
        let quiet = b.constant(value.ty(), f32::NAN.to_bits().into());
        return b.select(b.compare_floats(FloatPredicate::Une, value, value), quiet, rounded);
    }
    let kind = if value.ty().is_float() { Kind::TruncF } else { Kind::TruncI };
    as_stored(value, format).unwrap_or_else(|| b.convert(kind, value, format.ty()))
}
