//! Runs the commonest factorisations and substitutions on a GPU, with one kernel for each block of steps.
//!
//! The nest must have the [`form`] in which each statement is a [`rule`] for whole triangles. A factorisation then gets
//! the kernel of [`panels`], and [`products`] between its launches. A substitution needs only that of [`vector`].

mod domain;
mod form;
mod inputs;
mod lines;
mod panels;
mod products;
mod rule;
mod run;
mod vector;

pub use form::Form;
use hetc_dialects::par::{Address, source_name};
use hetc_dialects::{Builder, Kind, Loop};
use inputs::Prepared;

use crate::join_launches::LAUNCHED;
use crate::marks;
use crate::nest::kernel::for_one_gpu;

/// A smaller nest is quicker in order.
pub const FEWEST_STEPS: i64 = 8;

pub enum Method<'a> {
    Panels { form: &'a Form<'a>, strict_float: bool },
    Vector { form: &'a Form<'a>, inputs: Prepared<'a>, chunk: i64 },
}

impl<'a> Method<'a> {
    pub fn of(form: &'a Form<'a>, strict_float: bool) -> Option<Self> {
        if form.rank() == 2 {
            return panels::suits(form).then_some(Self::Panels { form, strict_float });
        }
        let inputs = Prepared::of(form, strict_float)?;
        Some(Self::Vector { form, chunk: vector::chunk(form, &inputs)?, inputs })
    }

    pub fn form(&self) -> &Form<'a> {
        let (Self::Panels { form, .. } | Self::Vector { form, .. }) = self;
        form
    }

    pub fn build(&self, b: Builder) {
        let (form, extent) = (self.form(), self.form().triangle.extent);
        let block = b.i64(if form.rank() == 2 { panels::BLOCK } else { vector::BLOCK });
        let shape = &[extent, block][..form.rank()];
        let aside: Vec<_> =
            form.layers.iter().map(|it| b.alloc(&source_name(it.buffer), shape, it.ty.bytes())).collect();
        stay_in_order(b.repeat(b.divide_up(extent, block), |b, number| {
            let start = b.times(number, block);
            match self {
                Self::Vector { inputs, chunk, .. } => vector::launch(b, form, inputs, *chunk, start, &aside),
                Self::Panels { strict_float, .. } => {
                    panels::launch(b, form, start, &aside, *strict_float);
                    let end = b.plus(start, block);
                    let left_to_next = if panels::catches_up(form) { b.and(end, block) } else { b.i64(0) };
                    b.when(b.and(b.less(end, extent), b.equal(left_to_next, b.i64(0))), |b| {
                        products::gather(b, form, end, &aside)
                    });
                }
            }
        }));
        let put_back = b.par_for(shape, &[], &[], |b, at, _| {
            let column = at.get(1).map_or(at[0], |within| b.plus(b.minus(at[0], b.remainder(at[0], block)), *within));
            let cell = [at[0], column];
            for (number, layer) in form.layers.iter().enumerate() {
                let exists = if form.rank() == 2 { b.less(column, extent) } else { b.bool(true) };
                b.when(b.and(layer.stored.hold(b, cell), exists), |b| {
                    let value = b.load(&Address::new(aside[number], at, shape), layer.ty);
                    b.store(value, &form.address(b, number, &cell));
                });
            }
            Vec::new()
        });
        for_one_gpu(put_back.op());
        b.effect(Kind::Fence, &[]);
    }
}

fn stay_in_order(launches: Loop) {
    launches.op().with_flag(marks::IN_ORDER, true).with_flag(LAUNCHED, true);
}
