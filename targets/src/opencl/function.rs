//! One function's text, and the choice of which values get a variable.
//!
//! A value with one use, in its own block, is written into that use, unless the source has a name for it. If it
//! reads memory, it gets a variable after all when a statement with an effect comes between the two.

use std::collections::HashMap;

use hetc_dialects::par::{Access, source_name};
use hetc_dialects::plan::group_size;
use hetc_dialects::{Block, Kind, Op, Value};

use super::expression::Expression;
use super::memory::Memory;
use super::names::{Namer, counter_name};
use super::tables::Tables;
use super::types::{CType, Lane};
use super::{Result, Unit, unsupported};

/// A longer expression gets a variable, which also bounds how deeply parentheses nest.
const LONGEST_OPERAND: usize = 60;
const INDENT: &str = "    ";

pub struct Function<'a, 'b> {
    pub unit: &'a mut Unit<'b>,
    pub names: Namer,
    /// The declarations that may stand only at the top of a kernel.
    pub prologue: Vec<String>,
    pub memories: HashMap<Value, Memory>,
    pub tables: Tables,
    /// Indented from the innermost open block.
    lines: Vec<String>,
    values: HashMap<Value, Expression>,
    /// The values that read memory and still wait for their use.
    unread: Vec<Value>,
}

impl<'a, 'b> Function<'a, 'b> {
    pub fn new(unit: &'a mut Unit<'b>) -> Self {
        let (names, prologue, memories, tables, lines, values, unread) = Default::default();
        Self { unit, names, prologue, memories, tables, lines, values, unread }
    }

    pub fn kernel(mut self, kernel: Op, name: &str) -> Result {
        let mut parameters = self.status_parameters();
        for argument in kernel.block(0).arguments() {
            parameters.push(match argument.ty().is_buffer() {
                true => self.buffer_parameter(argument, kernel),
                false => self.parameter(argument, Lane::of(argument.ty()).stored()),
            });
        }
        self.statements(kernel.block(0))?;
        parameters.extend(self.tables.parameter());
        self.unit.table_buffer = std::mem::take(&mut self.tables.buffer);
        let threads = group_size(kernel);
        let line = kernel.position().map_or(0, |position| position.line);
        self.finish(&format!(
            "// From line {line}.\n__kernel __attribute__((reqd_work_group_size({threads}, 1, 1)))\n\
             void {name}(\n{INDENT}{}\n)",
            parameters.join(&format!(",\n{INDENT}"))
        ));
        Ok(())
    }

    pub fn library_function(mut self, source: Op) -> Result {
        let body = source.block(0);
        let parameters: Vec<_> = body.arguments().into_iter().map(|it| self.parameter(it, Lane::of(it.ty()))).collect();
        self.statements(body)?;
        let [result] = body.yielded()[..] else { return Err(unsupported(source)) };
        let (value, name) = (self.assigned(result), self.unit.names.global(&source.symbol()));
        self.line(format!("return {value};"));
        self.unit.callees.insert(source.symbol(), name.clone());
        self.finish(&format!("static {} {name}({})", CType::of(result.ty()), parameters.join(", ")));
        Ok(())
    }

    pub fn statements(&mut self, block: Block) -> Result {
        for op in block.statements() {
            match op.kind() {
                Kind::If => self.branch(op)?,
                Kind::For => self.counted_loop(op)?,
                Kind::While => self.while_loop(op)?,
                Kind::Alloc => self.allocate(op)?,
                Kind::Table => self.table(op),
                Kind::Load | Kind::Store | Kind::Atomic | Kind::Cas => self.access(op)?,
                Kind::Barrier => self.effect("barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);".into()),
                Kind::ThreadId | Kind::BlockId => self.grid_position(op),
                Kind::Report | Kind::Failed | Kind::Leave | Kind::Print => self.status(op),
                Kind::HasWarps => self.set(op.result(0), Expression::constant(Lane::Bool, 0)),
                kind if kind.is_pure() => self.arithmetic(op)?,
                _ => return Err(unsupported(op)),
            }
        }
        Ok(())
    }

    /// The value's expression, which must be written once.
    pub fn get(&mut self, value: Value) -> Expression {
        self.unread.retain(|other| *other != value);
        self.values[&value].clone()
    }

    /// For the right of `=`, and for an argument of a function that is not overloaded.
    pub fn assigned(&mut self, value: Value) -> Expression {
        self.get(value).implicitly(Lane::of(value.ty()))
    }

    /// An expression that may be written many times, or not at all.
    pub fn atom(&mut self, value: Value) -> Expression {
        let expression = self.get(value);
        let atom = match expression.is_atom() {
            true => expression,
            false => self.declare(counter_name(value), &expression),
        };
        self.set(value, atom.clone());
        atom
    }

    /// For an operand that C may skip. A load stays outside, where it needs no branch.
    pub fn skippable(&mut self, value: Value) -> Expression {
        if self.values[&value].reads_memory { self.atom(value) } else { self.get(value) }
    }

    pub fn set(&mut self, value: Value, expression: Expression) {
        self.values.insert(value, expression);
    }

    /// Gives an operation's result its expression, and a variable if it needs one.
    pub fn define(&mut self, value: Value, expression: Expression) {
        let users = written_users(value);
        let stays_inline = matches!(users[..], [user] if user.parent_block() == value.block())
            && expression.length() <= LONGEST_OPERAND
            && counter_name(value).is_none();
        if stays_inline && expression.reads_memory {
            self.unread.push(value);
        }
        self.set(value, expression);
        if !stays_inline && !users.is_empty() {
            self.atom(value);
        }
    }

    pub fn temporary(&mut self, value: &Expression) -> Expression {
        self.declare(None, value)
    }

    fn declare(&mut self, wish: Option<String>, value: &Expression) -> Expression {
        let name = match wish {
            Some(wish) => self.names.local(&wish, "index"),
            None => self.names.temporary(),
        };
        self.line(format!("{} {name} = {value};", value.ty));
        Expression::name(&name, value.ty)
    }

    pub fn line(&mut self, text: String) {
        self.lines.push(text);
    }

    /// A statement that no load may pass. Its own operands are already in the text.
    pub fn effect(&mut self, text: String) {
        self.settle();
        self.line(text);
    }

    /// Performs the loads that wait for their use.
    pub fn settle(&mut self) {
        std::mem::take(&mut self.unread).into_iter().for_each(|value| _ = self.atom(value));
    }

    /// The lines that `write` adds, taken out and indented.
    pub fn nested<T>(&mut self, write: impl FnOnce(&mut Self) -> Result<T>) -> Result<(Vec<String>, T)> {
        self.settle();
        let outer = std::mem::take(&mut self.lines);
        let outcome = write(self)?;
        self.unread.clear();
        let inner = std::mem::replace(&mut self.lines, outer);
        Ok((inner.into_iter().map(|line| format!("{INDENT}{line}")).collect(), outcome))
    }

    pub fn enclose(&mut self, opening: String, lines: Vec<String>) {
        self.lines.extend([opening].into_iter().chain(lines).chain(["}".into()]));
    }

    /// Adds to the `if` that has just closed. A chain stays flat, since compilers limit how deeply braces nest.
    pub fn otherwise(&mut self, lines: Vec<String>) {
        self.lines.pop();
        let outer: Vec<_> = lines.iter().map(|line| &line[INDENT.len()..]).collect();
        match &outer[..] {
            [first, rest @ .., "}"]
                if first.starts_with("if (") && rest.iter().all(|it| it.starts_with([' ', '}'])) =>
            {
                self.enclose(format!("}} else {first}"), rest.iter().map(|line| line.to_string()).collect());
            }
            _ => self.enclose("} else {".into(), lines),
        }
    }

    fn parameter(&mut self, argument: Value, lane: Lane) -> String {
        let name = self.names.local(&source_name(argument), "arg");
        self.set(argument, Expression::name(&name, Lane::of(argument.ty())));
        format!("{lane} {name}")
    }

    fn finish(self, header: &str) {
        let body: String = self.prologue.iter().chain(&self.lines).flat_map(|line| [INDENT, line, "\n"]).collect();
        self.unit.items.push(format!("{header} {{\n{body}}}\n"));
    }
}

/// One for each use. No address depends on the size of its first axis.
fn written_users(value: Value) -> Vec<Op> {
    let is_first_size = |&(user, position): &(Op, usize)| {
        Access::of(user).is_some_and(|access| position + access.address.shape.len() == user.operand_count())
    };
    value.uses().into_iter().filter(|it| !is_first_size(it)).map(|(user, _)| user).collect()
}
