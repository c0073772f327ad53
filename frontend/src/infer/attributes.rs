//! Which attributes exist, where they stand and what they take.

use super::Checker;
use crate::diagnostic::Errors;
use crate::program::duplicates;
use crate::syntax::ast::{self, Attribute};
use crate::typed::Promises;
use crate::{Diagnostic, Span};

#[derive(Clone, Copy, PartialEq)]
enum Site {
    Function,
    For,
    OtherStatement,
}

#[derive(Default)]
pub(super) struct StatementAttributes {
    pub no_fusion: bool,
    pub unchecked: bool,
    pub promises: Promises,
}

/// Checks a function's attributes, and says whether it is `@unchecked`.
pub fn of_function(attributes: &[Attribute], errors: &mut Errors) -> bool {
    !accepted(attributes, Site::Function, errors).is_empty()
}

impl Checker<'_, '_> {
    pub(super) fn attributes(&mut self, statement: &ast::Statement) -> StatementAttributes {
        let site = if matches!(statement.kind, ast::StatementKind::For(_)) { Site::For } else { Site::OtherStatement };
        let mut found = StatementAttributes::default();
        let (mut sequential, mut expected): (Option<Span>, Option<Span>) = (None, None);
        for attribute in accepted(&statement.attributes, site, &mut self.session.errors) {
            match attribute.name.text.as_str() {
                "no_fusion" => found.no_fusion = true,
                "unchecked" => found.unchecked = true,
                "sequential" => sequential = Some(attribute.span),
                "expect" => expected = Some(attribute.span),
                _ => found.promises.parallel = Some(attribute.span),
            }
            if attribute.name.text == "reduce" {
                let places = attribute.arguments.iter().map(|place| self.mutable_place(place, "reduce into"));
                found.promises.reduce.extend(places);
            }
        }
        if let (Some(sequential), Some(parallel)) = (sequential, found.promises.parallel.or(expected)) {
            let error = Diagnostic::new(sequential, "a loop cannot be both sequential and parallel");
            self.error(error.and(parallel, "this asks for a parallel loop"));
        }
        found.promises.sequential = sequential.is_some();
        found.promises.expect_parallel = expected.is_some();
        found
    }
}

/// The attributes that are well formed and in their place.
fn accepted<'a>(attributes: &'a [Attribute], site: Site, errors: &mut Errors) -> Vec<&'a Attribute> {
    let names = attributes.iter().map(|attribute| &attribute.name);
    errors.extend(duplicates("the attribute", names.filter(|name| name.text != "reduce")));
    let is_accepted = |attribute: &&Attribute| check(attribute, site).map_err(|error| errors.push(error)).is_ok();
    attributes.iter().filter(is_accepted).collect()
}

fn check(attribute: &Attribute, site: Site) -> Result<(), Diagnostic> {
    const ON_LOOPS: [&str; 4] = ["parallel", "reduce", "expect", "sequential"];
    let name = attribute.name.text.as_str();
    let refuse = |problem: &str| Err(Diagnostic::new(attribute.span, format!("`@{name}` {problem}")));
    match (name, site) {
        ("no_fusion", Site::Function) => return refuse("belongs on a statement"),
        ("unchecked", Site::OtherStatement) => return refuse("belongs on a function or a `for` loop"),
        ("no_fusion" | "unchecked", _) => {}
        (_, Site::For) if ON_LOOPS.contains(&name) => {}
        _ if ON_LOOPS.contains(&name) => return refuse("belongs on a `for` loop"),
        _ => {
            let known = ON_LOOPS.into_iter().chain(["no_fusion", "unchecked"]);
            return refuse("is not an attribute").map_err(|error| error.suggest(name, known));
        }
    }
    match (name, &attribute.arguments[..]) {
        ("reduce", []) => refuse("needs the variables that the loop reduces into"),
        ("expect", [verdict]) if verdict.bare_name() == Some("parallel") => Ok(()),
        ("expect", _) => refuse("is written `@expect(parallel)`"),
        ("reduce", _) | (_, []) => Ok(()),
        _ => refuse("takes no arguments"),
    }
}
