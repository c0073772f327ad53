//! Results for a person: each with its type, and long arrays cut to their edges.

use std::io::{self, Write};

use hetc_abi::{Array, Element, Signature};

use super::result_names;
use crate::layout::View;

/// An array with more elements shows only the ends of each axis.
const WHOLE: u64 = 100;

pub fn write_text(out: &mut dyn Write, signature: &Signature, results: &[Array]) -> io::Result<()> {
    for (name, array) in result_names(signature).iter().zip(results) {
        write!(out, "{name}: {}", array.element.name())?;
        if !array.shape.is_empty() {
            write!(out, "{:?}", array.shape)?;
        }
        out.write_all(if axes_by_line(View::of(array)) > 0 { b" =\n" } else { b" = " })?;
        write_value(out, View::of(array), axes_by_line(View::of(array)))?;
        writeln!(out)?;
    }
    Ok(())
}

/// How many leading axes put each part on its own line.
fn axes_by_line(view: View) -> usize {
    match view.element {
        _ if view.bytes.is_empty() => 0,
        Element::Scalar(_) => view.shape.len().saturating_sub(1),
        Element::Struct(_) => view.shape.len(),
    }
}

fn write_value(out: &mut dyn Write, view: View, axes_by_line: usize) -> io::Result<()> {
    let is_cut = view.shape.iter().fold(1, |count: u64, &size| count.saturating_mul(size.max(1))) > WHOLE;
    write_part(out, view, 0, axes_by_line, is_cut)
}

fn write_part(out: &mut dyn Write, view: View, axis: usize, axes_by_line: usize, is_cut: bool) -> io::Result<()> {
    let Some(&size) = view.shape.first() else { return write_element(out, view) };
    let edge = if view.shape.len() > 2 { 1 } else { 3 };
    let hidden = if is_cut && size > 2 * edge { edge..size - edge } else { size..size };
    let separator = if axis < axes_by_line { format!(",\n{}", " ".repeat(axis + 1)) } else { ", ".into() };
    write!(out, "[")?;
    for index in (0..hidden.start).chain(hidden.end..size) {
        if index > 0 {
            write!(out, "{separator}")?;
        }
        if index == hidden.end {
            write!(out, "...{separator}")?;
        }
        write_part(out, view.at(index), axis + 1, axes_by_line, is_cut)?;
    }
    write!(out, "]")
}

fn write_element(out: &mut dyn Write, view: View) -> io::Result<()> {
    match view.element {
        Element::Scalar(scalar) => write!(out, "{}", scalar.render(scalar.load(view.bytes))),
        Element::Struct(record) => {
            write!(out, "{}(", record.name)?;
            for (index, (name, field)) in view.fields(record).enumerate() {
                write!(out, "{}{name}: ", if index > 0 { ", " } else { "" })?;
                write_value(out, field, 0)?;
            }
            write!(out, ")")
        }
    }
}
