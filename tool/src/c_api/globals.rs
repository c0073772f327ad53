//! The names that a header declares.

use std::collections::HashMap;

use super::names::{Namer, identifier};

/// Names are handed out first come, first served, so the oldest parts of the interface ask first: a program's own
/// names never change because the interface has grown.
pub struct Globals {
    pub prefix: String,
    namer: Namer,
    own: HashMap<&'static str, String>,
}

impl Globals {
    pub fn new(library: &str) -> Self {
        // `het_` keeps a file `clock` with a function `gettime` from replacing the C library's.
        Self { prefix: format!("het_{}", identifier(library)), namer: Namer::default(), own: HashMap::new() }
    }

    pub fn unique(&mut self, name: &str) -> String {
        self.namer.unique(&format!("{}_{name}", self.prefix))
    }

    /// One of the interface's own names, which is the same each time.
    pub fn own(&mut self, name: &'static str) -> String {
        let Self { prefix, namer, own } = self;
        own.entry(name).or_insert_with(|| namer.unique(&format!("{prefix}_{name}"))).clone()
    }

    /// Replaces each `@name@` by [`Self::own`].
    pub fn fill(&mut self, template: &'static str) -> String {
        let parts = template.split('@').enumerate();
        parts.map(|(index, part)| if index % 2 == 1 { self.own(part) } else { part.into() }).collect()
    }
}

/// Some C functions, as the header declares them and the library defines them.
#[derive(Default)]
pub struct Functions {
    pub declarations: String,
    pub definitions: String,
}

impl Functions {
    pub fn add(&mut self, prototype: &str, body: &str) {
        self.declarations += &format!("{prototype};\n");
        self.definitions += &format!("{prototype} {{\n{body}\n}}\n");
    }
}
