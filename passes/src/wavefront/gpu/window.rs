//! A *window* is the box of an array that a tile's *regular* accesses reach: those whose indices are the same affine
//! functions of the position, but for small constants.

use hetc_dialects::Op;
use hetc_dialects::par::Access;

use crate::analysis::effects::{same_values, written_buffers};
use crate::analysis::linear::Linear;
use crate::wavefront::Wavefront;
use crate::wavefront::forms::Affine;

const MAX_OFFSET: u64 = 8;

pub struct Window {
    pub lead: Access,
    /// The lead's indices, as functions of the skewed coordinates.
    pub indices: Vec<Affine>,
    /// Each regular access, with what it adds to those.
    pub regular: Vec<(Op, Vec<i64>)>,
    /// If the band writes the array, its other accesses.
    pub strays: Option<Vec<Op>>,
}

/// A window for tiles of some size.
pub struct Layout {
    /// Where it starts, from the lead's element at the tile's corner.
    pub start: Vec<i64>,
    pub sizes: Vec<i64>,
    pub bytes: u64,
}

impl Window {
    /// Those that are written come first.
    pub fn all_of(front: &Wavefront) -> Vec<Self> {
        let (root, mut windows) = (front.band.root(), Vec::<Self>::new());
        let (written, all) = (written_buffers(root), Access::within(root));
        let mut in_cell: Vec<_> = front.band.cell().into_iter().filter_map(Access::of).collect();
        in_cell.sort_by_key(|access| (!access.writes(), !written.contains(&access.buffer())));
        for access in in_cell {
            let Some(indices) = indices_of(&access, front) else { continue };
            let is_alike = |other: &Access| other.buffer() == access.buffer() && other.ty == access.ty;
            let mut others = windows.iter_mut().filter(|window| is_alike(&window.lead));
            if others.any(|window| window.admit(&access, &indices) || window.strays.is_some()) {
                continue;
            }
            let mut strays = all.iter().filter(|other| is_alike(other));
            let is_written = written.contains(&access.buffer());
            if is_written && !strays.all(|other| same_values(&other.address.shape, &access.address.shape)) {
                continue;
            }
            let strays = all.iter().filter(|other| is_alike(other) && other.op != access.op).map(|other| other.op);
            let (strays, regular) = (is_written.then(|| strays.collect()), vec![(access.op, vec![0; indices.len()])]);
            windows.push(Self { lead: access, indices, regular, strays });
        }
        windows
    }

    pub fn layout(&self, sides: &[i64]) -> Layout {
        let along = |(axis, index): (usize, &Affine)| {
            let offsets = self.regular.iter().map(|(_, offsets)| offsets[axis]);
            let reaches = index.factors.iter().zip(sides).map(|(factor, side)| factor * (side - 1));
            let start = offsets.clone().fold(0, i64::min) + reaches.clone().map(|reach| reach.min(0)).sum::<i64>();
            (start, offsets.fold(0, i64::max) + reaches.map(|reach| reach.max(0)).sum::<i64>() + 1 - start)
        };
        let (start, mut sizes): (Vec<_>, Vec<_>) = self.indices.iter().enumerate().map(along).unzip();
        // Neighbouring threads meet different banks if they are an odd number of elements apart.
        if let [.., of_row, of_column] = self.strides(&sizes)[..]
            && let [_, .., width] = &mut sizes[..]
        {
            *width += i64::from((of_row - of_column) % 2 == 0);
        }
        let each = self.lead.ty.bytes() + u64::from(self.strays.is_some());
        Layout { start, bytes: sizes.iter().fold(each, |bytes, size| bytes.saturating_mul(*size as u64)), sizes }
    }

    /// For each element of the window, whether a regular access may reach it. Other groups may be writing the rest.
    pub fn reached(&self, sides: &[i64]) -> Vec<bool> {
        let Layout { start, sizes, .. } = self.layout(sides);
        let mut reached = vec![false; sizes.iter().product::<i64>() as usize];
        for (_, offsets) in &self.regular {
            reached[flat(offsets.iter().zip(&start).map(|(offset, start)| offset - start), &sizes) as usize] = true;
        }
        for (stride, side) in self.strides(&sizes).into_iter().zip(sides) {
            let so_far: Vec<_> = (0..).zip(&reached).filter(|(_, is_reached)| **is_reached).map(|it| it.0).collect();
            so_far
                .into_iter()
                .for_each(|at: i64| (0..*side).for_each(|step| reached[(at + step * stride) as usize] = true));
        }
        reached
    }

    /// How many elements a step along each skewed axis moves an access.
    fn strides(&self, sizes: &[i64]) -> Vec<i64> {
        let along = |axis: usize| flat(self.indices.iter().map(|index| index.factors[axis]), sizes);
        (0..self.indices[0].factors.len()).map(along).collect()
    }

    fn admit(&mut self, access: &Access, indices: &[Affine]) -> bool {
        let offset = |(index, lead): (&Affine, &Affine)| {
            let offset = index.fixed.clone().plus(&lead.fixed, -1).as_constant();
            offset.filter(|offset| offset.unsigned_abs() <= MAX_OFFSET && index.factors == lead.factors)
        };
        let offsets: Option<Vec<_>> = indices.iter().zip(&self.indices).map(offset).collect();
        let Some(offsets) = offsets.filter(|_| same_values(&access.address.shape, &self.lead.address.shape)) else {
            return false;
        };
        self.regular.push((access.op, offsets));
        self.strays.iter_mut().for_each(|strays| strays.retain(|stray| *stray != access.op));
        true
    }
}

/// As functions of the skewed coordinates, unless they all stay the same.
fn indices_of(access: &Access, front: &Wavefront) -> Option<Vec<Affine>> {
    let skewed = |index| {
        let Affine { factors, fixed } = front.band.forms.affine(&Linear::atom(index))?;
        Some(Affine { factors: front.skew.restate(&factors), fixed })
    };
    let indices: Vec<_> = access.address.indices.iter().copied().map(skewed).collect::<Option<_>>()?;
    let is_fixed =
        access.address.shape.iter().chain([&access.buffer()]).all(|it| !it.is_defined_inside(front.band.root()));
    (is_fixed && indices.iter().flat_map(|index| &index.factors).any(|factor| *factor != 0)).then_some(indices)
}

fn flat(place: impl Iterator<Item = i64>, sizes: &[i64]) -> i64 {
    place.zip(sizes).fold(0, |flat, (at, size)| flat.wrapping_mul(*size).wrapping_add(at))
}
