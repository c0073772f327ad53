//! One entry point, in the module and in its stub.
//!
//! A struct with run-time sizes arrives as several parameters or results with dotted names. Python sees one argument,
//! or one named tuple.

use std::fmt::Write;

use hetc_abi::{Output, Parameter, Signature};

use super::names::{Scope, camel_case, docstring, field_names, string};
use super::types::Types;

/// Python that says the same in both files.
#[derive(Default)]
pub struct Source {
    pub module: String,
    pub stub: String,
}

/// A value with what is left of its dotted name.
type Leaf<'a, T> = (&'a str, &'a T);

pub fn function(index: usize, entry: &Signature, name: &str, types: &Types, globals: &mut Scope) -> Source {
    let leaves: Vec<_> = entry.parameters.iter().map(|parameter| (parameter.name.as_str(), parameter)).collect();
    let (wanted, arguments) = by_first_name(&leaves);
    let names = Scope::without("_library").names(&wanted);
    let mut described = String::new();
    arguments.iter().for_each(|argument| describe(argument, "", types, &mut described));
    let annotated = names.iter().zip(&arguments).map(|(name, argument)| match argument[..] {
        [("", parameter)] => format!("{name}: {}", types.of_parameter(parameter)),
        _ => format!("{name}: _hetc.Record"),
    });

    let mut results = Results { types, globals, classes: Source::default() };
    let returned = results.of(entry, &format!("{}Result", camel_case(name)));
    let Source { module: classes, stub: declared_classes } = results.classes;
    let doc = docstring(&format!("{}\n\nIn Het: {}", entry.doc, hetc_runtime::heading(entry)));
    let passed: String = names.iter().map(|name| format!(", {name}")).collect();
    let (names, annotated) = (names.join(", "), annotated.collect::<Vec<_>>().join(", "));
    Source {
        module: format!(
            "{classes}\n\n@_library.entry(\n    [\n{described}    ],\n    {},\n)\n\
             def {name}({names}):\n{doc}    return _library.call({index}{passed})\n",
            returned.module
        ),
        stub: format!("{declared_classes}\ndef {name}({annotated}) -> {}:\n{doc}", returned.stub),
    }
}

/// Writes a line for each parameter in an argument, which `path` leads to.
fn describe(leaves: &[Leaf<Parameter>], path: &str, types: &Types, lines: &mut String) {
    if let [("", parameter)] = leaves {
        let (name, element, rank) = (string(&parameter.name), types.element(&parameter.element), parameter.sizes.len());
        let mutable = if parameter.mutable { ", mutable=True" } else { "" };
        let path = if path.is_empty() { String::new() } else { format!(", path=[{path}]") };
        _ = writeln!(lines, "        _hetc.Parameter({name}, {element}, {rank}{mutable}{path}),");
        return;
    }
    let (wanted, fields) = by_first_name(leaves);
    for ((wanted, name), field) in wanted.iter().zip(field_names(&wanted)).zip(fields) {
        describe(&field, &format!("{path}({}, {}),", string(wanted), string(&name)), types, lines);
    }
}

struct Results<'a> {
    types: &'a Types<'a>,
    globals: &'a mut Scope,
    /// The named tuples so far.
    classes: Source,
}

impl Results<'_> {
    /// Their description for the support package, and their annotation.
    fn of(&mut self, entry: &Signature, class: &str) -> Source {
        let names = hetc_runtime::result_names(entry);
        let leaves: Vec<_> = names.iter().map(String::as_str).zip(&entry.results).collect();
        let (wanted, parts) = by_first_name(&leaves);
        match &parts[..] {
            [] => Source { module: "None".into(), stub: "None".into() },
            [only] => self.part(only, class),
            _ if wanted.iter().enumerate().all(|(at, name)| *name == format!("return{at}")) => {
                let parts = parts.iter().enumerate().map(|(at, part)| self.part(part, &format!("{class}{at}")));
                let (described, annotations): (Vec<_>, Vec<_>) = parts.map(|it| (it.module, it.stub)).unzip();
                Source {
                    module: format!("_hetc.Group(None, [{}])", described.join(", ")),
                    stub: format!("{}[{}]", self.types.built_in("tuple"), annotations.join(", ")),
                }
            }
            _ => self.part(&leaves, class),
        }
    }

    fn part(&mut self, leaves: &[Leaf<Output>], class: &str) -> Source {
        if let [("", output)] = leaves {
            let module = format!("_hetc.Output({}, {})", self.types.element(&output.element), output.rank);
            return Source { module, stub: self.types.of_output(output) };
        }
        let class = self.globals.unique(class);
        let (wanted, fields) = by_first_name(leaves);
        let names = field_names(&wanted);
        let (mut described, mut declared) = (Vec::new(), String::new());
        for (name, field) in names.iter().zip(fields) {
            let Source { module, stub } = self.part(&field, &format!("{class}{}", camel_case(name)));
            let hides_method = if name == "count" || name == "index" { "  # type: ignore" } else { "" };
            _ = writeln!(declared, "    {name}: {stub}{hides_method}");
            described.push(module);
        }
        let (title, fields) = (string(&class), string(&names.join(" ")));
        _ = write!(self.classes.module, "\n\n{class} = _collections.namedtuple({title}, {fields})\n");
        _ = write!(self.classes.stub, "\nclass {class}(_typing.NamedTuple):\n{declared}");
        Source { module: format!("_hetc.Group({class}, [{}])", described.join(", ")), stub: class }
    }
}

/// The distinct first parts of the names, and the leaves under each.
fn by_first_name<'a, T>(leaves: &[Leaf<'a, T>]) -> (Vec<&'a str>, Vec<Vec<Leaf<'a, T>>>) {
    let split = |name: &'a str| name.split_once('.').unwrap_or((name, ""));
    let groups = leaves.chunk_by(|one, next| split(one.0).0 == split(next.0).0);
    groups.map(|group| (split(group[0].0).0, group.iter().map(|&(name, it)| (split(name).1, it)).collect())).unzip()
}
