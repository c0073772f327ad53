//! The entry points as methods: static ones in the main class, and a class of them for each way to call on a plan.

use hetc_abi::Signature;

use super::Class;
use super::arguments::Overload;
use super::names::{Namer, doc_text};
use super::results::{Form, Records, Results};
use super::types::Types;

/// Each has a class with nothing but the entry points, so none can collide with a method of the plan.
#[derive(Clone, Copy, PartialEq)]
enum Way {
    Host,
    OnDevice,
    Submitted,
    WarmUp,
    Timed,
}

impl Way {
    const ALL: [Self; 5] = [Self::Host, Self::OnDevice, Self::Submitted, Self::WarmUp, Self::Timed];

    fn class(self, methods: &str) -> Class {
        let (name, source) = match self {
            Self::Host => ("HostCalls", "call"),
            Self::OnDevice => ("OnDeviceCalls", "onDevice"),
            Self::Submitted => ("SubmittedCalls", "submit"),
            Self::WarmUp => ("WarmUpCalls", "warmUp"),
            Self::Timed => ("TimedCalls", "keepFastest"),
        };
        let [field, parameter, assignment] = match self {
            Self::Timed => [
                "\n    private final String candidates$;",
                ", String candidates",
                "\n        candidates$ = candidates;",
            ],
            _ => [""; 3],
        };
        let text = format!(
            "/** The entry points, as {{@link Plan#{source}}} calls them. */
public final class {name} {{
    private final Plan plan$;{field}

    {name}(Plan plan{parameter}) {{
        plan$ = plan;{assignment}
    }}
{methods}}}
"
        );
        Class { name: name.into(), text }
    }
}

pub fn classes(library: &str, main: &str, entries: &[Signature], types: &Types, classes: &mut Namer) -> Vec<Class> {
    let mut namer = Namer::for_methods("");
    let (mut statics, mut methods) = (String::new(), Way::ALL.map(|_| String::new()));
    for (index, entry) in entries.iter().enumerate() {
        let (name, doc) = (namer.method(&entry.name), doc_comment(entry));
        let mut records = Records::new(entry, types, main);
        for (way, methods) in Way::ALL.into_iter().zip(&mut methods) {
            for overload in Overload::all(entry, types, way == Way::Submitted) {
                let form = match way {
                    Way::Host => Some(if overload.is_plain { Form::Plain } else { Form::OffHeap }),
                    Way::OnDevice => Some(Form::OnDevice),
                    Way::Submitted => Some(Form::Submitted),
                    Way::WarmUp | Way::Timed => None,
                };
                let results = form.map(|form| records.results(form, classes)).unwrap_or_default();
                let heading = format!("{} {name}({})", returned_type(way, &results), overload.declarations());
                *methods +=
                    &format!("\n{doc}    public {heading} {{\n{}    }}\n", body(index, way, &overload, &results));
                if way == Way::Host {
                    let call = format!("Plan.defaultPlan().call().{name}({});", overload.names.join(", "));
                    let keyword = if results.java_type.is_some() { "return " } else { "" };
                    statics += &format!("\n{doc}    public static {heading} {{\n        {keyword}{call}\n    }}\n");
                }
            }
        }
        statics += &records.declarations();
    }
    let text = format!(
        "/**
 * The entry points of <code>{}.het</code>, on {{@link Plan#defaultPlan}}. Plain arrays are copied, and give plain
 * results. Off-heap arrays are used in place, and give off-heap results.
 *
 * <p>A call throws {{@link IllegalArgumentException}} for an argument that does not fit, and {{@link HetException}} if
 * the program or the device fails.
 */
public final class {main} {{
    private {main}() {{}}
{statics}}}
",
        doc_text(library)
    );
    let ways = Way::ALL.into_iter().zip(&methods).map(|(way, methods)| way.class(methods));
    ways.chain([Class { name: main.into(), text }]).collect()
}

fn returned_type(way: Way, results: &Results) -> String {
    match (way, results.java_type.as_deref()) {
        (Way::Timed, _) => "String".into(),
        (Way::Submitted, results) => format!("Call<{}>", results.unwrap_or("Void")),
        (_, results) => results.unwrap_or("void").into(),
    }
}

fn body(index: usize, way: Way, overload: &Overload, results: &Results) -> String {
    let Results { java_type, expression, words, address_words } = results;
    let mut statements = overload.statements();
    statements.push(match way {
        Way::Host => {
            format!("call$.run({});", address_words.iter().map(usize::to_string).collect::<Vec<_>>().join(", "))
        }
        Way::OnDevice => "call$.runKeeping();".into(),
        Way::Submitted => "call$.submit();".into(),
        Way::WarmUp => "call$.warmUp();".into(),
        Way::Timed => "return call$.keepFastest(candidates$);".into(),
    });
    match (way, java_type) {
        (Way::Submitted, Some(_)) => statements.push(format!("return call$.submitted({expression});")),
        (Way::Submitted, None) => statements.push("return call$.submitted(null);".into()),
        (_, Some(_)) => statements.push(format!("return {expression};")),
        (_, None) => {}
    }
    let statements: String = statements.iter().map(|statement| format!("            {statement}\n")).collect();
    let call = format!("new NativeCall(plan$, {index}, {}, {words})", overload.words());
    format!("        try (var call$ = {call}) {{\n{statements}        }}\n")
}

fn doc_comment(entry: &Signature) -> String {
    let heading = format!("<code>{}</code>", doc_text(&hetc_runtime::heading(entry)));
    let text = if entry.doc.trim().is_empty() { heading } else { format!("{}\n<p>{heading}", doc_text(&entry.doc)) };
    let line = |line: &str| format!("     * {}\n", if line.trim().is_empty() { "<p>" } else { line.trim() });
    format!("    /**\n{}     */\n", text.trim().lines().map(line).collect::<String>())
}
