//! Reads the cases in a file's comments.

use clap::Parser;
use hetc_runtime::Transfers;
use serde_json::Value;

use crate::driver::Flags;

const DEFAULT_TOLERANCE: f64 = 1e-5;

#[derive(Default)]
pub struct Cases {
    pub calls: Vec<Call>,
    /// The lines marked `// compile error`.
    pub compile_errors: Vec<u32>,
    /// The lines marked `// fails here`.
    pub failing_lines: Vec<u32>,
    /// The verdicts that the loop on a line may get.
    pub verdicts: Vec<(u32, Vec<String>)>,
    pub tolerance: f64,
    pub flags: Flags,
    /// Comments that look like cases but cannot be read, so that none is dropped in silence.
    pub malformed: Vec<(u32, String)>,
}

pub struct Call {
    pub line: u32,
    pub devices: Devices,
    pub words: Words,
    pub expected: Expected,
}

/// What a case says before its `=>`.
#[derive(Parser)]
#[command(no_binary_name = true, disable_help_flag = true)]
pub struct Words {
    #[arg(long)]
    pub entry: Option<String>,
    #[command(flatten)]
    pub flags: Flags,
    #[arg(long, value_enum)]
    pub transfers: Option<Transfers>,
    pub arguments: Vec<String>,
}

/// The devices to which a call applies.
#[derive(Clone, Copy, PartialEq)]
pub enum Devices {
    All,
    Reference,
    Compiled,
    /// Those with memory of their own.
    Offloading,
}

pub enum Expected {
    Results(Value),
    Fails,
    Rejected,
    SameAsReference,
    Profile(Vec<Bound>),
}

pub struct Bound {
    pub key: String,
    pub at_most: bool,
    pub limit: f64,
}

impl Cases {
    pub fn parse(text: &str) -> Self {
        let mut cases = Self { tolerance: DEFAULT_TOLERANCE, ..Self::default() };
        for (line, text) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
            cases.read_marks(line, text);
            let comment = text.trim_start().strip_prefix("//").map(|rest| rest.strip_prefix(' ').unwrap_or(rest));
            if let Some((kind, rest)) = comment.and_then(|comment| comment.split_once(':'))
                && let Err(problem) = cases.read_directive(line, kind, rest.trim())
            {
                cases.malformed.push((line, problem));
            }
        }
        cases
    }

    /// Comments about the code on their own line.
    fn read_marks(&mut self, line: u32, text: &str) {
        if text.contains("// compile error") {
            self.compile_errors.push(line);
        }
        if text.contains("// fails here") {
            self.failing_lines.push(line);
        }
        if let Some((_, rest)) = text.split_once("// verdict: ") {
            let choices = rest.split_whitespace().next().unwrap_or_default();
            self.verdicts.push((line, choices.split('|').map(String::from).collect()));
        }
    }

    fn read_directive(&mut self, line: u32, kind: &str, rest: &str) -> Result<(), String> {
        let halves = || rest.rsplit_once("=>").map(|(left, right)| (left, right.trim())).ok_or("the case has no `=>`");
        let (devices, arguments, expected) = match kind {
            "run" => (Devices::All, halves()?.0, outcome(halves()?.1)?),
            "ref" => (Devices::Reference, halves()?.0, outcome(halves()?.1)?),
            "big" => (Devices::Compiled, halves()?.0, outcome(halves()?.1)?),
            "profile" => (Devices::Offloading, halves()?.0, bounds(halves()?.1)?),
            "same" => (Devices::Compiled, rest, Expected::SameAsReference),
            "tolerance" => {
                let number = rest.split_whitespace().next().and_then(|word| word.parse().ok());
                self.tolerance =
                    number.filter(|&number| number >= 0.0).ok_or(format!("`{rest}` is not a tolerance"))?;
                return Ok(());
            }
            "flags" => {
                let words = Words::read(rest)?;
                if words.entry.is_some() || !words.arguments.is_empty() {
                    return Err(format!("`{rest}` is more than flags of the compiler"));
                }
                self.flags = self.flags.with(&words.flags);
                return Ok(());
            }
            _ => return Ok(()),
        };
        self.calls.push(Call { line, devices, words: Words::read(arguments)?, expected });
        Ok(())
    }
}

impl Words {
    fn read(text: &str) -> Result<Self, String> {
        let words = Self::try_parse_from(shlex::split(text).ok_or("the arguments have an open quote")?);
        words.map_err(|error| error.to_string().lines().take(1).collect())
    }
}

fn outcome(text: &str) -> Result<Expected, String> {
    match text {
        "fails" => Ok(Expected::Fails),
        "rejected" => Ok(Expected::Rejected),
        _ => serde_json::from_str(text)
            .map(Expected::Results)
            .map_err(|error| format!("expected `fails`, `rejected` or JSON after `=>`: {error}")),
    }
}

fn bounds(text: &str) -> Result<Expected, String> {
    let bound = |word: &str| {
        let (key, limit) = word.split_once("<=").or(word.split_once(">="))?;
        Some(Bound { key: key.to_owned(), at_most: word.contains("<="), limit: limit.parse().ok()? })
    };
    let read = |word| bound(word).ok_or(format!("expected KEY<=N or KEY>=N, not `{word}`"));
    text.split_whitespace().map(read).collect::<Result<_, _>>().map(Expected::Profile)
}
