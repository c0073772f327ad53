//! The products that gather finished blocks into the rest of a factorisation.
//!
//! They follow the recursion that halves the matrix. After an odd multiple of 2^p blocks, the last 2^p go into the next
//! 2^p rows and columns. So most of the work is in a few long sums, and a cell is read and written only a few times.

use hetc_dialects::{Builder, Kind, Mapping, Op, Value};

use super::form::Form;
use super::lines::region_of;
use super::panels;
use super::rule::{Regions, Rule};
use super::stay_in_order;
use crate::block_triangles::phases::Span;
use crate::marks;
use crate::nest::kernel::for_one_gpu;

/// `end` is a multiple of the block, which is a power of two.
pub fn gather(b: Builder, form: &Form, end: Value, aside: &[Value]) {
    let (extent, length) = (form.triangle.extent, b.and(end, b.minus(b.i64(0), end)));
    let (steps, rest) = (Span { start: b.minus(end, length), end }, Span { start: end, end: extent });
    let next = Span { start: end, end: b.min(b.plus(end, length), extent) };
    for rule in &form.gathers {
        match rule.regions {
            Regions::ALL => {
                let parts = b.select(b.less(next.end, extent), b.i64(2), b.i64(1));
                stay_in_order(b.repeat(parts, |b, part| {
                    let is_first = b.equal(part, b.i64(0));
                    let rows = Span { end: b.select(is_first, extent, next.end), ..rest };
                    let [start, end] = [[end, next.end], [next.end, extent]].map(|[x, y]| b.select(is_first, x, y));
                    product(b, form, rule, steps, aside, &[rows, Span { start, end }]);
                }));
            }
            Regions::DIAGONAL => product(b, form, rule, steps, aside, &[next]),
            regions if regions.meets(Regions::LOWER) => product(b, form, rule, steps, aside, &[rest, next]),
            _ => product(b, form, rule, steps, aside, &[next, rest]),
        }
    }
}

fn product(b: Builder, form: &Form, rule: &Rule, steps: Span, aside: &[Value], cells: &[Span]) {
    let (b, layer) = (b.at(rule.store().op.location()), &form.layers[form.layer_of(rule.store())]);
    let (length, descends) = (|span: &Span| b.minus(span.end, span.start), form.triangle.descends());
    let least = |span: &Span| if descends { b.minus(form.triangle.extent, span.end) } else { span.start };
    let (firsts, step_count): (Vec<_>, _) = (cells.iter().map(least).collect(), length(&steps));
    b.effect(Kind::Fence, &[]);
    let nest = b.par_for(&cells.iter().map(length).collect::<Vec<_>>(), &[], &[], |b, counters, _| {
        let [row, column] = [0, cells.len() - 1].map(|axis| b.plus(counters[axis], firsts[axis]));
        let cell = layer.at(&[row, column]);
        b.when(rule.regions.hold(b, if descends { [column, row] } else { [row, column] }), |b| {
            let total = b.fold(step_count, &[b.load(&cell, layer.ty)], |b, step, old| {
                let position = b.plus(step, steps.start);
                let given = |b: Builder, op: Op, mapping: &Mapping| {
                    let load = rule.cell_load(op)?;
                    if rule.is_own(load) {
                        return Some(old[0]);
                    }
                    let (layer, region) = (form.layer_of(load), region_of(&rule.roles(load)));
                    let address = match region == Regions::DIAGONAL && form.layers[layer].stored.meets(region) {
                        true => panels::in_aside(b, form, aside[layer], [position; 2]),
                        false => load.address.mapped(mapping),
                    };
                    b.load(&address, load.ty).definition().map(|load| load.with_flag(marks::OPERAND, true).result(0))
                };
                let step = form.index(b, position);
                vec![rule.apply(b, rule.at(b, [step, row, column]), &|_| old[0], &given)]
            });
            b.store(total[0], &cell);
        });
        Vec::new()
    });
    for_one_gpu(nest.op());
    b.effect(Kind::Fence, &[]);
}
