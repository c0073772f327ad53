//! The piece that defines the [`hetc_abi::call::Program`], and holds the device code.

use hetc_abi::Metadata;
use hetc_abi::call::PROGRAM_SYMBOL;

use super::pieces::{Homes, RUNNING_COPY};
use super::{ENTRY_PARAMETERS, entry_name};
use crate::DeviceCode;
use crate::llvm::machine::{Effort, Job, Machine};
use crate::llvm::{Function, Result, Unit, emit};

/// The layout of a [`hetc_abi::call::Slice`].
const SLICE: &str = "{ptr, i64}";

pub fn describe(homes: &Homes, metadata: &Metadata, code: &DeviceCode) -> Result<Job> {
    let (mut unit, mut entries) = (Unit::default(), Vec::new());
    for copy in 0..homes.processors.len() {
        for entry in (0..metadata.entries.len()).map(|number| entry_name(number, false)) {
            let mut f = Function::new(&mut unit);
            // The runtime chooses the same copy for every call.
            emit!(f, "store atomic i8 {copy}, ptr @copy unordered, align 1");
            let address = homes.address(&mut f, &entry);
            emit!(f, "call void {address}{ENTRY_PARAMETERS}");
            emit!(f, "ret void");
            f.define(&format!("internal void @{entry}_in_copy{copy}{ENTRY_PARAMETERS}"));
            entries.push(format!("ptr @{entry}_in_copy{copy}"));
        }
    }
    unit.add("@copy = internal global i8 0");
    unit.export("@copy", RUNNING_COPY);

    let json = serde_json::to_string(metadata).map_err(|error| error.to_string())?;
    let ptx = code.ptx.as_deref().unwrap_or_default();
    let [metadata, ptx] = [&json, ptx].map(|text| unit.bytes(format!("{text}\0").as_bytes(), ""));
    let entries = unit.global(&format!("constant [{} x ptr] [{}]", entries.len(), entries.join(", ")));
    let (spirv, opencl) = (slices(&mut unit, &code.spirv), slices(&mut unit, &code.opencl));
    let fields = format!("i64 {}, ptr {metadata}, ptr {ptx}, ptr {entries}, {spirv}, {opencl}", hetc_abi::VERSION);
    unit.add(&format!("@{PROGRAM_SYMBOL} = constant {{i64, ptr, ptr, ptr, {SLICE}, {SLICE}}} {{{fields}}}"));
    let oldest = homes.processors.last().expect("there is a processor");
    Ok(Job { machine: Machine::host(oldest, Effort::None), ir: unit.finish() })
}

fn slices(unit: &mut Unit, modules: &[impl AsRef<[u8]>]) -> String {
    let slice = |start: String, length: usize| format!("{SLICE} {{ptr {start}, i64 {length}}}");
    let each: Vec<_> = modules.iter().map(|it| slice(unit.bytes(it.as_ref(), ""), it.as_ref().len())).collect();
    slice(unit.global(&format!("constant [{} x {SLICE}] [{}]", each.len(), each.join(", "))), each.len())
}
