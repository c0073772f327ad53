//! One entry point as a C function on the default plan.

use hetc_abi::{Output, Parameter, Signature};

use super::globals::Functions;
use super::names::{Namer, comment};
use super::types::Types;

/// The `out_` parameters of a call, and the statements that fill them from the words in `results`.
#[derive(Default)]
pub struct Results {
    pub parameters: Vec<String>,
    deliveries: String,
    words: usize,
}

pub fn add_plain(out: &mut Functions, entry: &Signature, index: usize, name: &str, types: &Types) {
    let mut namer = Namer::default();
    let (mut parameters, mut words) = (Vec::new(), String::new());
    for parameter in &entry.parameters {
        let (name, element) = (parameter_name(parameter, &mut namer), types.name(&parameter.element));
        if parameter.is_by_value() {
            parameters.push(format!("{element} {name}"));
            words += &format!("{}, ", bits_of(&name));
            continue;
        }
        let mut declaration = format!("{}{element} *{name}", if parameter.mutable { "" } else { "const " });
        words += &format!("HETC_HOST, (uint64_t){name}, ");
        for axis in 0..parameter.sizes.len() {
            let size = namer.unique(&format!("{name}_size{axis}"));
            declaration += &format!(", int64_t {size}");
            words += &format!("(uint64_t){size}, ");
        }
        parameters.push(declaration);
    }
    let results = Results::on_host(entry, types);
    let call = results.of(&format!("call_by_default({index}, arguments, results)"));
    out.declarations += &comment(&format!("{}\n{}", hetc_runtime::heading(entry), entry.doc));
    // A spare word keeps the array from being empty.
    let body = format!("uint64_t arguments[] = {{{words}0}};\n{call}");
    out.add(&prototype(name, &[parameters, results.parameters].concat()), &body);
    out.declarations += "\n";
}

impl Results {
    pub fn on_host(entry: &Signature, types: &Types) -> Self {
        Self::new(entry, types, |_| None)
    }

    /// `kept` gives the C type of each result that stays on the plan.
    pub fn new<'a>(entry: &Signature, types: &Types, kept: impl Fn(&Output) -> Option<&'a str>) -> Self {
        let (mut results, mut namer) = (Self::default(), Namer::default());
        for (result, name) in entry.results.iter().zip(hetc_runtime::result_names(entry)) {
            let (name, element) = (namer.unique(&format!("out_{name}")), types.name(&result.element));
            let (word, rank) = (results.words, result.rank);
            results.words += 1;
            if let Some(array) = kept(result) {
                results.parameters.push(format!("{array} *{name}"));
                results.deliveries += &format!("give_kept({name}, results[{word}]);");
            } else if rank == 0 {
                let give = if result.is_by_value() { "give_scalar" } else { "give_struct" };
                results.parameters.push(format!("{element} *{name}"));
                results.deliveries += &format!("{give}({name}, results[{word}], sizeof *{name});");
            } else {
                let shape = namer.unique(&format!("{name}_shape"));
                results.words += rank;
                results.parameters.push(format!("{element} **{name}, int64_t {shape}[{rank}]"));
                results.deliveries += &format!("give_array({name}, {shape}, results + {word}, {rank});");
            }
        }
        results
    }

    /// The end of a function that makes this call of the runtime.
    pub fn of(&self, call: &str) -> String {
        let (words, deliveries) = (self.words + 1, &self.deliveries);
        format!(
            "uint64_t results[{words}];
            int status = {call};
            if (status == 0) {{ {deliveries} }}
            return passed(status);"
        )
    }
}

/// The role also keeps the name from being a keyword or a macro.
pub fn parameter_name(parameter: &Parameter, namer: &mut Namer) -> String {
    namer.unique(&format!("{}_{}", if parameter.mutable { "inout" } else { "in" }, parameter.name))
}

pub fn bits_of(scalar: &str) -> String {
    format!("bits_of(&{scalar}, sizeof {scalar})")
}

pub fn prototype(name: &str, parameters: &[String]) -> String {
    match parameters.is_empty() {
        true => format!("int {name}(void)"),
        false => format!("int {name}(\n    {})", parameters.join(",\n    ")),
    }
}
