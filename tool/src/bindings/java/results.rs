//! An entry point's results as one Java value: nothing, the result itself, or a record of several.

use hetc_abi::{Element, Output, Signature};

use super::names::{Namer, doc_text};
use super::scalars::from_word;
use super::types::Types;

/// Where a call leaves its results.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Plain,
    OffHeap,
    /// Scalars still come to the host.
    OnDevice,
    Submitted,
}

#[derive(Default)]
pub struct Results {
    /// `None` without results.
    pub java_type: Option<String>,
    /// Takes the results from the finished `call$`.
    pub expression: String,
    pub words: usize,
    pub address_words: Vec<usize>,
}

/// The records of one entry point, which are nested in the main class. Forms with the same types share one.
pub struct Records<'a> {
    entry: &'a Signature,
    types: &'a Types<'a>,
    main_class: &'a str,
    /// Each record's name and the types of its components.
    declared: Vec<(String, Vec<String>)>,
}

impl<'a> Records<'a> {
    pub fn new(entry: &'a Signature, types: &'a Types<'a>, main_class: &'a str) -> Self {
        Self { entry, types, main_class, declared: Vec::new() }
    }

    pub fn results(&mut self, form: Form, classes: &mut Namer) -> Results {
        let (mut words, mut address_words) = (0, Vec::new());
        for result in &self.entry.results {
            let is_address = !result.is_by_value() && matches!(form, Form::Plain | Form::OffHeap);
            address_words.extend(is_address.then_some(words));
            words += if is_address { 1 + result.rank } else { 1 };
        }
        let (mut types, values): (Vec<_>, Vec<_>) = self.entry.results.iter().map(|it| self.one(it, form)).unzip();
        let (java_type, expression) = match &values[..] {
            [] => (None, String::new()),
            [value] => (types.pop(), value.clone()),
            _ => {
                let name = self.record(types, form, classes);
                let record = format!("{}.{name}", self.main_class);
                (Some(record.clone()), format!("new {record}({})", values.join(", ")))
            }
        };
        Results { java_type, expression, words, address_words }
    }

    pub fn declarations(&self) -> String {
        let mut namer = Namer::for_methods("close");
        let names: Vec<_> = hetc_runtime::result_names(self.entry).iter().map(|name| namer.method(name)).collect();
        let declare = |(record, types): &(String, Vec<String>)| {
            let components: Vec<_> = types.iter().zip(&names).map(|(it, name)| format!("{it} {name}")).collect();
            let closings: String = (self.entry.results.iter().zip(types).zip(&names))
                .filter(|((result, it), _)| it.starts_with("DeviceArray<") || *it == self.types.array(&result.element))
                .map(|(_, name)| format!("            {name}.close();\n"))
                .collect();
            let body = match closings.is_empty() {
                true => "{}".into(),
                false => format!(
                    "implements AutoCloseable {{\n        /** Closes each array. */\n        @Override\n        \
                     public void close() {{\n{closings}        }}\n    }}"
                ),
            };
            let (entry, components) = (doc_text(&self.entry.name), components.join(", "));
            format!(
                "\n    /** The results of <code>{entry}</code>. */\n    public record {record}({components}) {body}\n"
            )
        };
        self.declared.iter().map(declare).collect()
    }

    /// A result's type, and the expression that takes it.
    fn one(&self, result: &Output, form: Form) -> (String, String) {
        let (single, array, rank) =
            (self.types.single(&result.element), self.types.array(&result.element), result.rank);
        match (&result.element, form) {
            (Element::Scalar(scalar), _) if rank == 0 && form != Form::Submitted => {
                (single.into(), from_word(*scalar, "call$.word()"))
            }
            (_, Form::OnDevice | Form::Submitted) => {
                (format!("DeviceArray<{array}>"), format!("call$.onDevice({array}.TYPE)"))
            }
            (Element::Struct(_), _) if rank == 0 => (single.into(), format!("call$.struct(new {single}())")),
            (Element::Scalar(_), Form::Plain) => {
                let plain = format!("{single}{}", "[]".repeat(rank));
                (plain.clone(), format!("call$.plain({array}.TYPE, {rank}, {plain}.class)"))
            }
            _ => (array.into(), format!("call$.offHeap({array}.TYPE, {rank})")),
        }
    }

    fn record(&mut self, types: Vec<String>, form: Form, classes: &mut Namer) -> String {
        if let Some((name, _)) = self.declared.iter().find(|(_, declared)| *declared == types) {
            return name.clone();
        }
        let suffix = match form {
            _ if self.declared.is_empty() => "Results",
            Form::Plain | Form::OffHeap => "OffHeapResults",
            Form::OnDevice => "OnDeviceResults",
            Form::Submitted => "SubmittedResults",
        };
        let name = classes.class(&format!("{}{suffix}", self.entry.name));
        self.declared.push((name.clone(), types));
        name
    }
}
