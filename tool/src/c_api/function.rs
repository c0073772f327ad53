//! One entry point as a C function.

use hetc_abi::{Output, Parameter, Signature};

use super::names::{Namer, comment};
use super::types::Types;

pub struct Function<'a> {
    entry: &'a Signature,
    name: String,
    types: &'a Types<'a>,
    namer: Namer,
    /// The declarations of the C parameters: one item for each Het parameter or result.
    parameters: Vec<String>,
    /// The expression of each word that the runtime takes.
    arguments: Vec<String>,
    /// The statements that hand the results to the caller.
    deliveries: Vec<String>,
    result_words: usize,
}

impl<'a> Function<'a> {
    pub fn new(entry: &'a Signature, name: String, types: &'a Types<'a>) -> Self {
        let [parameters, arguments, deliveries] = Default::default();
        let namer = Namer::default();
        let mut function = Self { entry, name, types, namer, parameters, arguments, deliveries, result_words: 0 };
        entry.parameters.iter().for_each(|parameter| function.add_parameter(parameter));
        entry
            .results
            .iter()
            .zip(hetc_runtime::result_names(entry))
            .for_each(|(result, name)| function.add_result(result, &name));
        function
    }

    pub fn declaration(&self) -> String {
        let summary = format!("{}\n{}", hetc_runtime::heading(self.entry), self.entry.doc);
        format!("{}{};\n\n", comment(&summary), self.prototype())
    }

    pub fn definition(&self, entry: usize) -> String {
        // A spare word keeps both arrays from being empty.
        let arguments: String = self.arguments.iter().map(|word| format!("{word}, ")).collect();
        let (prototype, words) = (self.prototype(), self.result_words + 1);
        let deliveries = self.deliveries.concat();
        format!(
            "{prototype} {{
                uint64_t arguments[] = {{{arguments}0}}, results[{words}];
                int status = call_default({entry}, arguments, results);
                if (status == 0) {{ {deliveries} }}
                return status;
            }}\n"
        )
    }

    fn prototype(&self) -> String {
        match self.parameters.is_empty() {
            true => format!("int {}(void)", self.name),
            false => format!("int {}(\n    {})", self.name, self.parameters.join(",\n    ")),
        }
    }

    fn add_parameter(&mut self, parameter: &Parameter) {
        // The role also keeps the name from being a keyword or a macro.
        let (role, qualifier) = if parameter.mutable { ("inout", "") } else { ("in", "const ") };
        let name = self.namer.unique(&format!("{role}_{}", parameter.name));
        let element = self.types.name(&parameter.element);
        if parameter.is_by_value() {
            self.parameters.push(format!("{element} {name}"));
            self.arguments.push(format!("bits_of(&{name}, sizeof {name})"));
            return;
        }
        let mut declaration = format!("{qualifier}{element} *{name}");
        self.arguments.push(format!("HETC_HOST, (uint64_t){name}"));
        for axis in 0..parameter.sizes.len() {
            let size = self.namer.unique(&format!("{name}_size{axis}"));
            declaration += &format!(", int64_t {size}");
            self.arguments.push(format!("(uint64_t){size}"));
        }
        self.parameters.push(declaration);
    }

    fn add_result(&mut self, result: &Output, name: &str) {
        let (name, element) = (format!("out_{name}"), self.types.name(&result.element));
        let (word, rank) = (self.result_words, result.rank);
        self.result_words += 1 + rank;
        if rank == 0 {
            let give = if result.is_by_value() { "give_scalar" } else { "give_struct" };
            self.parameters.push(format!("{element} *{name}"));
            self.deliveries.push(format!("{give}({name}, results[{word}], sizeof *{name});"));
        } else {
            self.parameters.push(format!("{element} **{name}, int64_t {name}_shape[{rank}]"));
            self.deliveries.push(format!("give_array({name}, {name}_shape, results + {word}, {rank});"));
        }
    }
}
