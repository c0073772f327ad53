//! What an app's entry points ask of the engine. A parameter's name says what it is.

mod exchange_source;

pub use exchange_source::{COUNT_CHANGES, LIST, MARK, MERGE, REPLACE, exchange_source};
use hetc_abi::{Element, Failure, Output, Parameter, Scalar, Signature, Size};

use crate::fragment::Needs;
use crate::{Result, bad};

macro_rules! apps {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../apps/", $name, ".het")))),*] };
}

/// Each name with its source.
pub const BUILT_IN: [(&str, &str); 6] = apps!["bfs", "cdlp", "lcc", "pr", "sssp", "wcc"];

/// What the engine provides, with its rank, and its type unless the app chooses that. This list cannot grow without
/// taking a name from users' settings.
const PROVIDED: [(&str, usize, Option<Scalar>); 15] = [
    ("inner", 0, Some(Scalar::I64)),
    ("vertices", 0, Some(Scalar::I64)),
    ("round", 0, Some(Scalar::I64)),
    ("directed", 0, Some(Scalar::Bool)),
    ("ids", 1, Some(Scalar::U64)),
    ("data", 1, None),
    ("updated", 1, Some(Scalar::I32)),
    ("out_offsets", 1, Some(Scalar::I64)),
    ("out_edges", 1, Some(Scalar::I32)),
    ("out_weights", 1, None),
    ("out_lengths", 1, None),
    ("in_offsets", 1, Some(Scalar::I64)),
    ("in_edges", 1, Some(Scalar::I32)),
    ("in_weights", 1, None),
    ("in_lengths", 1, None),
];

pub struct App<'a> {
    pub peval: &'a Signature,
    pub inceval: &'a Signature,
    pub assemble: Option<&'a Signature>,
    pub combine: Option<&'a Signature>,
    pub value: &'a Element,
    /// The first of each name.
    parameters: Vec<&'a Parameter>,
}

/// A field of a struct with run-time sizes goes by its own name.
pub fn name_of(parameter: &Parameter) -> &str {
    parameter.name.rsplit('.').next().unwrap_or_default()
}

/// Such a setting is given as an id, and passed as a local number.
pub fn is_vertex(parameter: &Parameter) -> bool {
    name_of(parameter) == "source" || name_of(parameter).ends_with("_vertex")
}

impl<'a> App<'a> {
    pub fn new(entries: &'a [Signature]) -> Result<Self> {
        let find = |name: &str| entries.iter().find(|entry| entry.name == name);
        let required = |name| find(name).ok_or_else(|| bad(format!("the app has no `pub fn {name}`")));
        let (peval, inceval, assemble) = (required("peval")?, required("inceval")?, find("assemble"));
        let mut parameters: Vec<&Parameter> = Vec::new();
        for entry in [peval, inceval].into_iter().chain(assemble) {
            for parameter in &entry.parameters {
                check_parameter(parameter, &parameters).map_err(|problem| misdeclared(entry, parameter, &problem))?;
                if parameters.iter().all(|earlier| name_of(earlier) != name_of(parameter)) {
                    parameters.push(parameter);
                }
            }
        }
        let value = peval.parameters.iter().find(|it| name_of(it) == "value" && it.mutable && it.sizes.len() == 1);
        let value =
            &value.ok_or_else(|| bad("`peval` needs `mut value: T[n]`, which holds each vertex's value"))?.element;
        let app = Self { peval, inceval, assemble, combine: find("combine"), value, parameters };
        app.check_entries().map(|()| app)
    }

    pub fn entries(&self) -> impl Iterator<Item = &'a Signature> {
        [self.peval, self.inceval].into_iter().chain(self.assemble)
    }

    pub fn parameter(&self, name: &str) -> Option<&'a Parameter> {
        self.parameters.iter().copied().find(|parameter| name_of(parameter) == name)
    }

    /// Those that the user gives.
    pub fn settings(&self) -> impl Iterator<Item = &'a Parameter> {
        let is_setting = |it: &&Parameter| !it.mutable && name_of(it) != "total" && provided(name_of(it)).is_none();
        self.parameters.iter().copied().filter(is_setting)
    }

    pub fn needs(&self) -> Needs {
        let names = || self.parameters.iter().map(|it| name_of(it)).filter(|name| provided(name).is_some());
        let element = |name| self.parameter(name).map(|parameter| parameter.element.clone());
        Needs {
            outgoing: names().any(|name| name.starts_with("out_")),
            incoming: names().any(|name| name.starts_with("in_")),
            edge_data: names().find(|name| is_edge_data(name)).and_then(element),
            are_lengths: names().any(|name| name.ends_with("_lengths")),
            vertex_data: element("data"),
        }
    }

    fn check_entries(&self) -> Result<()> {
        let is_scalar = |output: &Output, element: &Element| output.rank == 0 && output.element == *element;
        let kind = |parameter: &'a Parameter| (&parameter.element, parameter.sizes.len(), parameter.mutable);
        let fits_combine = |combine: &'a Signature| {
            matches!(&combine.results[..], [result] if is_scalar(result, self.value))
                && (2..=3).contains(&combine.parameters.len())
                && combine.parameters.iter().all(|parameter| kind(parameter) == (self.value, 0, false))
        };
        let fits_sum = |total: &Parameter| {
            self.parameter("sum").is_some_and(|sum| kind(sum) == (&total.element, total.sizes.len(), true))
        };
        let results = [self.peval, self.inceval].map(|entry| &entry.results[..]);
        let are_flags =
            results.iter().all(|it| matches!(it, [flag] if is_scalar(flag, &Element::Scalar(Scalar::Bool))));
        if !are_flags && results.iter().any(|results| !results.is_empty()) {
            Err(bad("`peval` and `inceval` must both return nothing, or both a `bool` that asks for another round"))
        } else if self.assemble.is_some_and(|it| !matches!(it.results[..], [Output { rank: 1, .. }])) {
            Err(bad("`assemble` must return one array, with an element for each inner vertex"))
        } else if !self.combine.is_none_or(fits_combine) {
            Err(bad(format!("`combine` must take two or three values of `{}`, and return one", self.value.name())))
        } else if !self.parameter("total").is_none_or(|total| !total.mutable && fits_sum(total)) {
            Err(bad("`total` is the last round's `mut sum` over all fragments: it needs that type, and is not `mut`"))
        } else {
            Ok(())
        }
    }
}

pub fn misdeclared(entry: &Signature, parameter: &Parameter, problem: &str) -> Failure {
    bad(format!("parameter `{}` of `{}` {problem}", parameter.name, entry.name))
}

fn provided(name: &str) -> Option<(usize, Option<Scalar>)> {
    PROVIDED.iter().find(|provided| provided.0 == name).map(|&(_, rank, scalar)| (rank, scalar))
}

fn is_edge_data(name: &str) -> bool {
    provided(name).is_some() && (name.ends_with("_weights") || name.ends_with("_lengths"))
}

fn check_parameter(parameter: &Parameter, earlier: &[&Parameter]) -> Result<(), String> {
    let name = name_of(parameter);
    let is = |scalar| parameter.element == Element::Scalar(scalar);
    if let Some((rank, scalar)) = provided(name)
        && (parameter.mutable || parameter.sizes.len() != rank || !scalar.is_none_or(is))
    {
        let (element, sizes) = (scalar.map_or("T", Scalar::name), if rank == 1 { "[…]" } else { "" });
        return Err(format!("is part of the fragment: declare it as `{name}: {element}{sizes}`, without `mut`"));
    }
    if is_vertex(parameter)
        && !parameter.mutable
        && !(parameter.sizes.is_empty() && (is(Scalar::I32) || is(Scalar::I64)))
    {
        return Err("names a vertex, and receives its local number: declare it as `i32` or `i64`".into());
    }
    let kind = |it: &Parameter| (it.element.clone(), it.sizes.len(), it.mutable);
    for other in earlier {
        let is_same = name_of(other) == name || is_edge_data(name) && is_edge_data(name_of(other));
        // A later function may only read the state.
        let as_read = (parameter.element.clone(), parameter.sizes.len(), other.mutable);
        if is_same && (kind(other) != as_read || parameter.mutable && !other.mutable) {
            return Err(format!("must be declared as `{}` was before it", other.name));
        }
    }
    match name == "value" && !matches!(parameter.sizes[..], [Size::Name(_)]) {
        true => Err("has an element for each inner and outer vertex: declare it as `value: T[n]`".into()),
        false => Ok(()),
    }
}
