//! The C functions that make a plan's arrays, and that call an entry point on a plan.

use hetc_abi::{Element, Parameter, Signature};
use indexmap::IndexSet;

use super::function::{Results, bits_of, parameter_name, prototype};
use super::globals::{Functions, Globals};
use super::names::{Namer, string_literal};
use super::types::Types;

pub struct OnPlan<'a> {
    pub out: &'a mut Functions,
    pub globals: &'a mut Globals,
    pub types: &'a Types<'a>,
    /// The types of the arguments that do not travel by value. The C constant `elementN` describes the one at `N`.
    pub elements: IndexSet<&'a Element>,
}

impl OnPlan<'_> {
    pub fn add_constructors(&mut self) {
        let (plan, array) = (self.globals.own("plan"), self.globals.own("array"));
        for (index, element) in self.elements.iter().enumerate() {
            let json = string_literal(&serde_json::to_string(element).expect("an element is plain data"));
            self.out.definitions += &format!("static const char element{index}[] = {json};\n");

            let (ty, shape) = (self.types.name(element), "int rank, const int64_t *shape");
            let mut name = |action: &str| self.globals.unique(&format!("{action}_{}", element.name()));
            let view =
                |host: &str, is_writable: bool| format!("view(element{index}, {host}, rank, shape, {is_writable})");
            for (action, qualifier) in [("view", "const "), ("view_mut", "")] {
                let body = format!("return {};", view("elements", qualifier.is_empty()));
                self.out.add(&format!("{array} {}({qualifier}{ty} *elements, {shape})", name(action)), &body);
            }
            self.out.add(
                &format!("int {}({plan} plan, const {ty} *elements, {shape}, {array} *array)", name("upload")),
                &format!("return new_array(plan, {}, false, array);", view("elements", false)),
            );
            self.out.add(
                &format!("int {}({plan} plan, {shape}, {array} *array)", name("zeros")),
                &format!("return new_array(plan, {}, true, array);", view("0", false)),
            );
            self.out.declarations += "\n";
        }
    }

    pub fn add_calls(&mut self, entry: &Signature, index: usize) {
        let [plan, array, call] = ["plan", "array", "call"].map(|name| self.globals.own(name));
        let (mut namer, mut parameters) = (Namer::default(), vec![format!("{plan} plan")]);
        // The statements that fill `arguments`, for calls that write the `mut` ones and for those that take copies.
        let words: usize = entry.parameters.iter().map(|parameter| 2 + parameter.sizes.len()).sum();
        let mut in_place = format!("uint64_t arguments[{}], *next = arguments;\n", words + 1);
        let mut on_copies = in_place.clone();
        for parameter in &entry.parameters {
            let name = parameter_name(parameter, &mut namer);
            let ty = if parameter.is_by_value() { self.types.name(&parameter.element) } else { array.clone() };
            parameters.push(format!("{ty} {name}"));
            in_place += &self.adding(parameter, &name, parameter.mutable);
            on_copies += &self.adding(parameter, &name, false);
        }

        let mut add = |form: &str, more: &[String], body: String| {
            let name = self.globals.unique(&format!("{}_{form}", entry.name));
            self.out.add(&prototype(&name, &[&parameters, more].concat()), &body);
        };
        let start = format!("plan.handle, {index}, arguments");
        let on_host = Results::on_host(entry, self.types);
        let on_device = Results::new(entry, self.types, |result| (!result.is_by_value()).then_some(&array));
        for (form, results, keeps) in [("call", &on_host, false), ("on_device", &on_device, true)] {
            let rest = results.of(&format!("hetc_plan_call({start}, {keeps}, results)"));
            add(form, &results.parameters, format!("{in_place}{rest}"));
        }
        let kept = Results::new(entry, self.types, |_| Some(&array));
        let submit = kept.of(&format!("hetc_plan_submit({start}, results, call ? &call->handle : 0)"));
        add("submit", &[kept.parameters, vec![format!("{call} *call")]].concat(), in_place + &submit);
        add("warm_up", &[], format!("{on_copies}return passed(hetc_plan_warm_up({start}));"));
        let body = format!("{on_copies}return passed(hetc_plan_keep_fastest({start}, candidates));");
        add("keep_fastest", &["const char *candidates".into()], body);
        self.out.declarations += "\n";
    }

    /// The statement that adds one argument's words, or refuses it.
    fn adding(&self, parameter: &Parameter, name: &str, is_written: bool) -> String {
        if parameter.is_by_value() {
            return format!("*next++ = {};\n", bits_of(name));
        }
        let element = self.elements.get_index_of(&parameter.element).expect("an entry point uses it");
        let (rank, ty) = (parameter.sizes.len(), parameter.element.name());
        let view = if is_written { "writable view" } else { "view" };
        let why = format!("argument `{}`: expected an array or a {view} of {ty} of rank {rank}", parameter.name);
        format!(
            "if (!add(&next, &{name}, element{element}, {rank}, {is_written})) return refuse({});\n",
            string_literal(&why)
        )
    }
}
