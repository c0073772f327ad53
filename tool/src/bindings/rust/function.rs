//! One entry point as Rust functions, one for each way to call it.

use hetc_abi::{Output, Parameter, Signature};

use super::names::{self, camel_case, documentation, string_literal};
use super::types::Types;
use crate::c_api::Namer;

/// Each way to call but the plain one is a method of the type of this name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Receiver {
    Plan,
    OnDevice,
    Submit,
    WarmUp,
    KeepFastest,
}

impl Receiver {
    pub const ALL: [Self; 5] = [Self::Plan, Self::OnDevice, Self::Submit, Self::WarmUp, Self::KeepFastest];
}

pub struct Function<'a> {
    entry: &'a Signature,
    index: usize,
    name: String,
    types: &'a Types<'a>,
    parameters: Vec<(&'a Parameter, String)>,
    /// The struct that holds several results that have names, and its fields.
    record: Option<(String, Vec<String>)>,
}

impl<'a> Function<'a> {
    pub fn new(entry: &'a Signature, index: usize, name: String, types: &'a Types<'a>, type_names: &mut Namer) -> Self {
        let mut namer = names::parameters();
        let parameters = entry.parameters.iter().map(|parameter| (parameter, namer.unique(&parameter.name))).collect();
        let has_names = entry.results.len() > 1 && entry.results.iter().any(|result| result.name.is_some());
        let record = has_names.then(|| {
            let mut namer = names::fields();
            let results = hetc_runtime::result_names(entry).into_iter().take(entry.results.len());
            let fields = results.map(|name| namer.unique(name.strip_prefix("return.").unwrap_or(&name))).collect();
            (type_names.unique(&format!("{}Results", camel_case(&entry.name))), fields)
        });
        Self { entry, index, name, types, parameters, record }
    }

    /// Its fields are generic, so that it serves for results on the host and on the device.
    pub fn record_declaration(&self) -> Option<String> {
        let (record, fields) = self.record.as_ref()?;
        let generics = list((0..fields.len()).map(|index| format!("R{index}")));
        let field = |(index, name)| format!("    pub {name}: R{index},\n");
        let (name, fields) = (&self.name, fields.iter().enumerate().map(field).collect::<String>());
        let derive = "#[derive(Clone, Copy, Debug, PartialEq)]";
        Some(format!("/// The results of `{name}`.\n{derive}\npub struct {record}<{generics}> {{\n{fields}}}\n"))
    }

    /// The call on the default plan.
    pub fn plain(&self) -> String {
        let Self { name, .. } = self;
        let arguments = list(self.parameters.iter().map(|(_, name)| name.clone()));
        let (results, _) = self.results(Types::on_host);
        let parameters = list(self.declarations(Receiver::Plan));
        let body = format!("Plan::default_plan()?.{name}({arguments})");
        format!("{}pub fn {name}({parameters}) -> Result<{results}> {{\n    {body}\n}}\n", self.documentation())
    }

    pub fn method(&self, receiver: Receiver) -> String {
        let (results, take) = self.results(match receiver {
            Receiver::Plan => Types::on_host,
            Receiver::OnDevice => Types::on_device,
            _ => Types::submitted,
        });
        let words: usize = match receiver {
            Receiver::Plan => self.entry.results.iter().map(|result| 1 + result.rank).sum(),
            _ => self.entry.results.len(),
        };
        let take = format!("|mut results| {take}");
        let (returned, finish) = match receiver {
            Receiver::Plan => (results, format!("call::<{words}>(self, false).map({take})")),
            Receiver::OnDevice => (results, format!("call::<{words}>(self.plan, true).map({take})")),
            Receiver::Submit => (format!("Call<{results}>"), format!("submit::<_, {words}>(self.plan, {take})")),
            Receiver::WarmUp => ("()".into(), "warm_up(self.plan)".into()),
            Receiver::KeepFastest => ("()".into(), "keep_fastest(*self)".into()),
        };
        let parameters = list(["&self".into()].into_iter().chain(self.declarations(receiver)));
        let steps: String = self.steps(receiver).chain([finish]).map(|step| format!("\n            .{step}")).collect();
        let most_words: usize = self.entry.parameters.iter().map(|parameter| 2 + parameter.sizes.len()).sum();
        let (documentation, Self { name, index, .. }) = (self.documentation(), self);
        format!(
            "{documentation}pub fn {name}({parameters}) -> Result<{returned}> {{
    unsafe {{
        super::call::Arguments::new({index}, {most_words}){steps}
    }}
}}
"
        )
    }

    fn documentation(&self) -> String {
        let heading = hetc_runtime::heading(self.entry).split_whitespace().collect::<Vec<_>>().join(" ");
        documentation(&format!("{}\n\n`{heading}`", self.entry.doc)).into_iter().map(|line| line + "\n").collect()
    }

    fn declarations(&self, receiver: Receiver) -> impl Iterator<Item = String> {
        self.parameters.iter().map(move |(parameter, name)| {
            let (element, rank) = (self.types.name(&parameter.element), parameter.sizes.len());
            match receiver {
                _ if parameter.is_by_value() => format!("{name}: {element}"),
                _ if !is_written(parameter, receiver) => format!("{name}: impl Input<{element}, {rank}>"),
                // The call outlasts any borrow of host memory.
                Receiver::Submit => format!("{name}: &mut DeviceArray<{element}, {rank}>"),
                _ => format!("{name}: impl InOut<{element}, {rank}>"),
            }
        })
    }

    /// The methods of `Arguments` that add each argument.
    fn steps(&self, receiver: Receiver) -> impl Iterator<Item = String> {
        self.parameters.iter().map(move |(parameter, name)| {
            let method = if is_written(parameter, receiver) { "in_out" } else { "input" };
            match parameter.is_by_value() {
                true => format!("scalar({name})"),
                false => format!("{method}({}, {name})?", string_literal(&parameter.name)),
            }
        })
    }

    /// The type of all the results, and the expression that takes them from `results`.
    fn results(&self, place: fn(&Types<'a>, &Output) -> (String, &'static str)) -> (String, String) {
        let placed = self.entry.results.iter().map(|result| place(self.types, result));
        let (types, values): (Vec<_>, Vec<_>) = placed.map(|(ty, method)| (ty, format!("results.{method}()"))).unzip();
        match &self.record {
            Some((record, fields)) => {
                let fields = list(fields.iter().zip(values).map(|(field, value)| format!("{field}: {value}")));
                (format!("{record}<{}>", list(types)), format!("{record} {{ {fields} }}"))
            }
            None if types.len() == 1 => (list(types), list(values)),
            None => (format!("({})", list(types)), format!("({})", list(values))),
        }
    }
}

/// Warming up and timing run on copies.
fn is_written(parameter: &Parameter, receiver: Receiver) -> bool {
    parameter.mutable && !matches!(receiver, Receiver::WarmUp | Receiver::KeepFastest)
}

fn list(items: impl IntoIterator<Item = String>) -> String {
    Vec::from_iter(items).join(", ")
}
