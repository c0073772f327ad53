//! The items of every file, and looking them up by name.

mod declare;
mod define;
mod signature;
mod split;

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use hetc_abi::Scalar;
use indexmap::IndexMap;

pub use self::split::Split;
use crate::builtin::Builtin;
use crate::fold::{Fact, Value};
use crate::number::Number;
use crate::syntax::ast;
use crate::types::{Element, Signature, Type};
use crate::{Diagnostic, Span};

#[derive(Default)]
pub struct Program {
    pub structs: Vec<Struct>,
    pub constants: Vec<Rc<Constant>>,
    pub functions: Vec<Function>,
    scopes: HashMap<usize, Scope>,
}

pub struct Struct {
    pub name: ast::Name,
    /// Empty if the definition has an error.
    pub fields: IndexMap<String, Field>,
    pub layout: Layout,
    /// If it has run-time sizes. Its fields then have no shapes here, and their offsets mean nothing.
    pub split: Option<Split>,
}

pub struct Field {
    pub ty: Type,
    pub shape: Vec<u64>,
    pub offset: u64,
    pub span: Span,
}

/// The measures of an element type.
#[derive(Clone, Copy)]
pub struct Layout {
    pub bytes: u64,
    pub scalars: u64,
    alignment: u64,
    depth: usize,
    fields: usize,
    /// About how many bytes it takes to spell out the type.
    pub description: usize,
}

pub struct Constant {
    pub name: ast::Name,
    /// The element is [`Element::Exact`] if the constant adapts.
    pub ty: Type,
    /// Whether it adapts as a float literal does, rather than as an integer literal.
    pub is_float: bool,
    pub fact: Fact,
    /// An adapting array in each type that it is used at, or else the number that does not fit.
    pub adapted: RefCell<HashMap<Scalar, Result<Value, Number>>>,
}

pub struct Function {
    pub syntax: ast::Function,
    pub signature: Signature,
    pub unchecked: bool,
}

/// What a name before `(` can be.
#[derive(Clone, Copy)]
pub enum Callable {
    Function(usize),
    Struct(usize),
    Builtin(Builtin),
}

/// One file's names, each with the place that defines it.
#[derive(Default)]
struct Scope {
    imports: HashMap<String, (usize, Span)>,
    callables: HashMap<String, (Callable, Span)>,
    constants: HashMap<String, (usize, Span)>,
}

impl Program {
    /// The file whose items a path picks from.
    pub fn file_of(&self, path: &ast::Path) -> Result<usize, Diagnostic> {
        let Some(import) = &path.file else { return Ok(path.name.span.file) };
        let imports = &self.scopes[&import.span.file].imports;
        imports.get(&import.text).map(|&(file, _)| file).ok_or_else(|| {
            Diagnostic::new(import.span, format!("no file is imported as `{}`", import.text))
                .help(format!("add `import \"{}.het\";` to this file", import.text))
                .suggest(&import.text, imports.keys().map(String::as_str))
        })
    }

    pub fn callable_in(&self, file: usize, name: &str) -> Option<Callable> {
        self.scopes[&file].callables.get(name).map(|&(callable, _)| callable)
    }

    pub fn callable(&self, path: &ast::Path) -> Option<Callable> {
        let item = self.callable_in(self.file_of(path).ok()?, &path.name.text);
        item.or_else(|| Builtin::named(path.bare()?).map(Callable::Builtin))
    }

    pub fn constant(&self, path: &ast::Path) -> Option<usize> {
        self.scopes[&self.file_of(path).ok()?].constants.get(&path.name.text).map(|&(constant, _)| constant)
    }

    pub fn callable_names(&self, file: usize) -> impl Iterator<Item = &str> {
        self.scopes[&file].callables.keys().map(String::as_str)
    }

    pub fn constant_names(&self, file: usize) -> impl Iterator<Item = &str> {
        self.scopes[&file].constants.keys().map(String::as_str)
    }

    /// The error for a name that is not found. It suggests a close name, or the import that has this one.
    pub fn missing<'a>(&self, what: &str, path: &ast::Path, near: impl IntoIterator<Item = &'a str>) -> Diagnostic {
        if let Err(error) = self.file_of(path) {
            return error;
        }
        let name = &path.name.text;
        let place = path.file.as_ref().map_or(String::new(), |file| format!(" in `{}`", file.text));
        let error = Diagnostic::new(path.name.span, format!("cannot find {what} `{name}`{place}")).suggest(name, near);
        let defines = |file| self.callable_in(file, name).is_some() || self.scopes[&file].constants.contains_key(name);
        let imports = self.scopes[&path.name.span.file].imports.iter();
        match imports.filter(|(_, (file, _))| path.file.is_none() && defines(*file)).min() {
            Some((import, _)) => error.help(format!("did you mean `{import}::{name}`?")),
            None => error,
        }
    }

    pub fn struct_element(&self, id: usize) -> Element {
        if self.structs[id].split.is_some() { Element::Split(id) } else { Element::Struct(id) }
    }

    pub fn element_name(&self, element: Element) -> &str {
        match element {
            Element::Struct(id) | Element::Split(id) => &self.structs[id].name.text,
            _ => element.scalar().map_or("_", |scalar| scalar.name()),
        }
    }

    pub fn layout(&self, element: Element) -> Layout {
        match element {
            Element::Struct(id) | Element::Split(id) => self.structs[id].layout,
            _ => Layout::scalar(element.scalar().map_or(1, |scalar| scalar.bytes())),
        }
    }
}

impl Constant {
    /// Stands in for one that is not yet defined, or has an error.
    pub fn unknown(name: &ast::Name) -> Self {
        Self { name: name.clone(), ty: Type::UNKNOWN, is_float: false, fact: Fact::default(), adapted: <_>::default() }
    }
}

impl Layout {
    fn scalar(bytes: u64) -> Self {
        Self { bytes, scalars: 1, alignment: bytes, depth: 0, fields: 0, description: 0 }
    }
}

impl Function {
    pub fn name(&self) -> &ast::Name {
        &self.syntax.name
    }

    /// Whether it has one instance for each use.
    pub fn is_generic(&self) -> bool {
        !self.syntax.generics.is_empty() || self.signature.takes_functions()
    }

    /// From its name to its body.
    pub fn header(&self) -> Span {
        Span { end: self.syntax.body.span.start, ..self.name().span }
    }
}

/// The error for a name that is taken.
pub fn duplicate(what: &str, name: &ast::Name, first: Span) -> Diagnostic {
    Diagnostic::new(name.span, format!("{what} `{}` appears twice", name.text)).and(first, "it first appears here")
}

/// An error for each name that repeats an earlier one.
pub fn duplicates<'a>(what: &str, names: impl IntoIterator<Item = &'a ast::Name>) -> Vec<Diagnostic> {
    let mut seen = HashMap::new();
    let named = names.into_iter().filter(|name| !name.is_ignored());
    named.filter_map(|name| Some(duplicate(what, name, seen.insert(&name.text, name.span)?))).collect()
}
