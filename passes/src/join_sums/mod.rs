//! `join-sums`: lets a GPU sum along a table's rows and down its columns in one pass, as for `Aᵀ (A x)`.
//!
//! The two nests of such a [`crossing`] get an alternative, for tables whose rows fit in a group's registers. In its
//! [`kernel`] each group takes some of the rows, and leaves its own totals of the columns. A small nest combines those.

mod crossing;
mod kernel;

use crossing::Crossing;
use hetc_dialects::par::Address;
use hetc_dialects::{Builder, Kind, Loop, Module, Value};
use kernel::Band;

use crate::device::has_one_gpu;
use crate::nest::kernel::for_one_gpu;
use crate::nest::neighbours::join_neighbours;
use crate::place_transfers::upload_for;
use crate::rows::device_scratch;
use crate::simplify::simplify;
use crate::slices::THREADS;
use crate::{Options, Outcome};

/// Shorter rows would leave some of a group's threads idle.
const SHORTEST_ROW: i64 = THREADS;
/// On the nests that have their alternative.
const CROSSED: &str = "crossed";

pub fn run(module: Module, options: &Options) -> Outcome {
    let entries = module.items(Kind::Func).into_iter().filter(|function| function.has("signature"));
    let join = |nests: [Loop; 2]| {
        let crossing = nests.iter().all(|nest| !nest.op().has(CROSSED)).then(|| Crossing::of(nests)).flatten();
        crossing.map(|crossing| add_alternative(&crossing, nests)).is_some()
    };
    for entry in entries.filter(|_| options.gpu && !options.no_fusion) {
        if join_neighbours(entry.block(0), &join) {
            simplify(entry);
        }
    }
    Ok(())
}

fn add_alternative(crossing: &Crossing, nests: [Loop; 2]) {
    let (b, bands) = (Builder::before(nests[1].op()), Band::all(crossing));
    let [height, width] = crossing.shape();
    let is_large = [b.less(b.i64(0), height), b.less(b.i64(SHORTEST_ROW - 1), width)];
    let fits = b.all(is_large.into_iter().chain(bands.last().map(|widest| widest.fits(b, width))));
    b.branch(b.and(has_one_gpu(b), fits), |b, fits| {
        match fits {
            true => run_joined(b, crossing, &bands),
            false => nests.iter().for_each(|nest| b.insert(nest.op().with_flag(CROSSED, true))),
        }
        Vec::new()
    });
}

fn run_joined(b: Builder, crossing: &Crossing, bands: &[Band]) {
    let [height, width] = crossing.shape();
    let groups =
        bands.iter().rfold(b.i64(1), |other, band| b.select(band.fits(b, width), band.groups(b, height), other));
    let totals = device_scratch(b, "totals", b.times(groups, width), crossing.total().bytes());
    let home = |group: Value, column: Value| Address::new(totals, &[group, column], &[groups, width]);
    // The nests show better than the kernel does which elements are needed.
    [&crossing.rows, &crossing.columns].iter().for_each(|each| upload_for(b, each.nest.op()));
    launch_first_fitting(b, bands, width, &|b, band| kernel::launch(b, crossing, band, groups, home));
    for_one_gpu(crossing.columns.finish(b, groups, |column, group| vec![home(group, column[0])]).op());
}

fn launch_first_fitting(b: Builder, bands: &[Band], width: Value, launch: &impl Fn(Builder, Band)) {
    let [band, others @ ..] = bands else { return };
    let fits = if others.is_empty() { b.bool(true) } else { band.fits(b, width) };
    b.branch(fits, |b, fits| {
        if fits {
            launch(b, *band)
        } else {
            launch_first_fitting(b, others, width, launch)
        }
        Vec::new()
    });
}
