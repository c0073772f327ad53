//! Runs one file's cases, compiling it once for each device.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::Path;
use std::rc::Rc;
use std::sync::Once;

use clap::ValueEnum;
use hetc_abi::{Failure, Signature};
use hetc_runtime::{Device, DeviceName, Devices as Group, Profile, Transfers};
use indexmap::IndexMap;
use serde_json::{Value, json};

use super::cases::{Bound, Call, Cases, Devices, Expected};
use super::compare::difference;
use crate::commands::explain::{self, Loop};
use crate::driver::{Flags, Settings, Unit, cannot_read};
use crate::error::{Error, Result};
use crate::link::{self, Loaded};

pub struct Outcome {
    /// What follows the file's path in a report.
    pub label: String,
    pub problem: Option<String>,
}

impl Outcome {
    pub fn of_file(error: &Error) -> Self {
        Self { label: String::new(), problem: Some(error.render(false)) }
    }

    fn at(line: u32, problem: Option<String>) -> Self {
        Self { label: format!(":{line}"), problem }
    }
}

/// A file with no case for these devices counts as one: that it is free of errors.
pub fn test(
    path: &Path,
    devices: &[Group],
    transfers: Transfers,
    memory_limit: Option<u64>,
    flags: &Flags,
) -> Result<Vec<Outcome>> {
    let bytes = std::fs::read(path).map_err(cannot_read(path))?;
    let cases = Cases::parse(&hetc_frontend::plain_text(&String::from_utf8_lossy(&bytes)));
    let flags = &flags.with(&cases.flags);
    let mut outcomes: Vec<_> =
        cases.malformed.iter().map(|(line, why)| Outcome::at(*line, Some(why.clone()))).collect();

    // Compiling for a device finds the same errors as the analysis does.
    let is_compiled =
        |call: &Call| call.devices == Devices::Compiled && devices.iter().any(|it| it.main() != DeviceName::Ref);
    let analyses =
        !(cases.verdicts.is_empty() && cases.compile_errors.is_empty() && cases.calls.iter().any(is_compiled));
    let loops = |unit: &Unit| if analyses { explain::loops(unit, flags) } else { Ok(Vec::new()) };
    let checked = Unit::read(path).and_then(|unit| Ok((loops(&unit)?, unit)));
    if let Some(&line) = cases.compile_errors.first() {
        outcomes.push(Outcome::at(line, missing_error(path, &cases.compile_errors, checked.as_ref().err())));
        return Ok(outcomes);
    }
    let (loops, unit) = checked?;
    outcomes.extend(cases.verdicts.iter().map(|(line, any)| Outcome::at(*line, wrong_verdict(&loops, *line, any))));

    let subject = Subject {
        path,
        cases: &cases,
        entries: unit.module.entries(),
        unit,
        devices,
        transfers,
        memory_limit,
        builds: RefCell::default(),
        references: RefCell::default(),
    };
    for device in devices {
        let mut builds: IndexMap<_, Vec<_>> = IndexMap::new();
        for call in cases.calls.iter().filter(|call| subject.applies(call, device)) {
            builds.entry(flags.with(&call.words.flags)).or_default().push(call);
        }
        for (flags, calls) in builds {
            match subject.test_on(device, &flags, &calls) {
                Ok(more) => outcomes.extend(more),
                Err(error) => outcomes.push(Outcome { label: format!(" on {device}"), ..Outcome::of_file(&error) }),
            }
        }
    }
    if outcomes.is_empty() {
        outcomes.push(Outcome { label: String::new(), problem: None });
    }
    Ok(outcomes)
}

fn missing_error(path: &Path, marked: &[u32], error: Option<&Error>) -> Option<String> {
    let Some(error) = error else { return Some("the file compiles, but this line is marked as an error".into()) };
    let remarks = if let Error::Compile(remarks, _) = error { &remarks[..] } else { &[] };
    let mut places = remarks.iter().flat_map(|remark| &remark.labels).map(|label| &label.position);
    let is_named = places.any(|place| marked.contains(&place.line) && path == Path::new(&place.file));
    (!is_named).then(|| format!("no error is on a line marked `compile error`:\n{}", error.render(false)))
}

fn wrong_verdict(loops: &[Loop], line: u32, accepted: &[String]) -> Option<String> {
    match loops.iter().rfind(|found| found.line == line) {
        None => Some("this line has a verdict but no `for`".into()),
        Some(found) if accepted.contains(&found.verdict) => None,
        Some(Loop { verdict, reason, .. }) => {
            Some(format!("the loop is {verdict}, expected {}: {reason}", accepted.join(" or ")))
        }
    }
}

struct Subject<'a> {
    path: &'a Path,
    cases: &'a Cases,
    unit: Unit,
    entries: Vec<Signature>,
    devices: &'a [Group],
    transfers: Transfers,
    memory_limit: Option<u64>,
    builds: RefCell<Vec<(Settings, Rc<Loaded>)>>,
    /// What `ref` gave for each entry point and arguments, since several devices and flags may ask.
    references: RefCell<HashMap<EntryAndArguments, Reference>>,
}

type EntryAndArguments = (Option<String>, Vec<String>);
type Reference = Rc<Result<Vec<u8>, Failure>>;

impl Subject<'_> {
    fn applies(&self, call: &Call, group: &Group) -> bool {
        let (name, is_planned) = (group.main(), self.transfers_of(call) == Transfers::Planned);
        let is_scheduled = name.target().is_gpu() && (group.names().len() > 1 || self.memory_limit.is_some());
        let suits = match call.devices {
            Devices::All => true,
            Devices::Reference => name == DeviceName::Ref,
            Devices::Compiled => name != DeviceName::Ref,
            Devices::Offloading => is_planned && !is_scheduled && name.target().is_gpu(),
        };
        suits && !(is_scheduled && call.words.transfers.is_some_and(|own| own != Transfers::Planned))
    }

    fn test_on(&self, group: &Group, flags: &Flags, calls: &[&Call]) -> Result<Vec<Outcome>> {
        let test = |call: &Call, device: Option<&Device>| Outcome {
            label: format!(":{} on {group}", call.line),
            problem: self.problem(call, device),
        };
        let name = group.main();
        if name == DeviceName::Ref {
            return Ok(calls.iter().map(|call| test(call, None)).collect());
        }
        let all: Vec<_> = self.devices.iter().map(Group::main).collect();
        let loaded = self.build(Settings::for_devices(group, self.memory_limit, flags).shared_with(&all))?;
        let (mut outcomes, mut devices) = (Vec::new(), Vec::new());
        for &transfers in Transfers::value_variants() {
            let mut calls = calls.iter().filter(|call| self.transfers_of(call) == transfers).peekable();
            if calls.peek().is_some() {
                devices.push(Device::open_all(&loaded.program, group, transfers, self.memory_limit)?);
                outcomes.extend(calls.map(|call| test(call, devices.last())));
            }
        }
        if name != DeviceName::Cpu {
            // A driver tears its context down with the last user, and starting another takes far longer than a case.
            static FIRST_GPU: Once = Once::new();
            FIRST_GPU.call_once(|| std::mem::forget((devices, loaded)));
        }
        Ok(outcomes)
    }

    fn build(&self, settings: Settings) -> Result<Rc<Loaded>> {
        if let Some((_, loaded)) = self.builds.borrow().iter().find(|(known, _)| *known == settings) {
            return Ok(loaded.clone());
        }
        let loaded = Rc::new(Loaded::new(&link::loadable(&self.unit.emit(&settings)?.objects)?)?);
        self.builds.borrow_mut().push((settings, loaded.clone()));
        Ok(loaded)
    }

    fn transfers_of(&self, call: &Call) -> Transfers {
        call.words.transfers.unwrap_or(self.transfers)
    }

    fn problem(&self, call: &Call, device: Option<&Device>) -> Option<String> {
        let differs = |got: &[u8], wanted: &Value| difference(&parsed(got), wanted, self.cases.tolerance);
        match (&call.expected, self.call(call, device)) {
            (Expected::Results(wanted), Ok((got, _))) => differs(&got, wanted),
            (Expected::Profile(bounds), Ok((_, profile))) => broken_bound(&profile, bounds),
            (Expected::Fails | Expected::Rejected, Ok(_)) => Some("the call succeeded".into()),
            (Expected::Fails, Err(failure)) => self.wrong_failure(&failure),
            (Expected::Rejected, Err(Failure::BadInput(_))) => None,
            (Expected::SameAsReference, got) => match (got, &*self.reference(call)) {
                (Ok((got, _)), Ok(wanted)) if got == *wanted => None,
                (Ok((got, _)), Ok(wanted)) => differs(&got, &parsed(wanted)),
                (Err(failure), Err(Failure::RunTime { .. })) => self.wrong_failure(&failure),
                (Err(failure), _) => Some(failure.to_string()),
                (Ok(_), Err(failure)) => Some(format!("the call succeeded, but on ref: {failure}")),
            },
            (_, Err(failure)) => Some(failure.to_string()),
        }
    }

    fn reference(&self, call: &Call) -> Reference {
        let key = (call.words.entry.clone(), call.words.arguments.clone());
        let interpret = || Rc::new(self.call(call, None).map(|(results, _)| results));
        self.references.borrow_mut().entry(key).or_insert_with(interpret).clone()
    }

    /// The results as JSON. With no device, the call runs on `ref`.
    fn call(&self, call: &Call, device: Option<&Device>) -> Result<(Vec<u8>, Profile), Failure> {
        let entry = hetc_runtime::select_entry(&self.entries, call.words.entry.as_deref())?;
        let arguments = hetc_runtime::bind(entry, &call.words.arguments)?;
        let (results, profile) = match device {
            Some(device) => device.call_with(&entry.name, arguments, false)?,
            None => (self.unit.interpret(entry, arguments)?, Profile::default()),
        };
        let mut json = Vec::new();
        hetc_runtime::write_json(&mut json, entry, &results)
            .map_err(|error| Failure::Device(format!("cannot read the results: {error}")))?;
        Ok((json, profile))
    }

    fn wrong_failure(&self, failure: &Failure) -> Option<String> {
        let marked = &self.cases.failing_lines;
        match failure {
            Failure::RunTime { .. } if marked.is_empty() => None,
            Failure::RunTime { file, line, .. } if self.path == Path::new(file) && marked.contains(line) => None,
            Failure::RunTime { .. } => Some(format!("the error is on no line marked `fails here`: {failure}")),
            _ => Some(format!("expected a run-time error, got: {failure}")),
        }
    }
}

/// Text that is not JSON equals no expected results.
fn parsed(json: &[u8]) -> Value {
    serde_json::from_slice(json).unwrap_or_else(|error| error.to_string().into())
}

fn broken_bound(profile: &Profile, bounds: &[Bound]) -> Option<String> {
    if profile.kernel_launches == 0 {
        return Some("no kernel ran".into());
    }
    let profile = json!(profile);
    bounds.iter().find_map(|&Bound { ref key, at_most, limit }| match profile[key].as_f64() {
        None => Some(format!("a profile has no count `{key}`")),
        Some(count) if at_most && count > limit => Some(format!("{key} is {count}, expected at most {limit}")),
        Some(count) if !at_most && count < limit => Some(format!("{key} is {count}, expected at least {limit}")),
        Some(_) => None,
    })
}
