//! Signatures and programs for tests, whose entry points are Rust functions.

pub mod entries;

use std::ffi::CString;

use hetc_abi::call::{self, Entry};
use hetc_abi::{
    Element, Kernel, Message, MessageKind, Metadata, Output, Parameter, Place, Scalar, Signature, Size, Target, VERSION,
};

use crate::Program;

/// Every test program's check, which takes one value, and its `print`.
pub const CHECK: u64 = 0;
pub const LINE: u64 = 1;

/// `sizes` are names or constants, and a leading `mut ` on the name makes it mutable.
pub fn parameter(name: &str, element: Element, sizes: &[&str]) -> Parameter {
    let sizes = sizes.iter().map(|size| size.parse().map_or(Size::Name(size.to_string()), Size::Constant)).collect();
    Parameter { name: name.trim_start_matches("mut ").into(), element, sizes, mutable: name.starts_with("mut ") }
}

/// An entry point `f`, whose results are `u64` arrays of these ranks.
pub fn signature(parameters: Vec<Parameter>, ranks: &[usize]) -> Signature {
    let results = ranks.iter().map(|&rank| Output { name: None, element: Element::Scalar(Scalar::U64), rank });
    Signature { name: "f".into(), doc: String::new(), parameters, results: results.collect() }
}

/// With the kernels of [`crate::gpu::mock`].
pub fn metadata(signature: Signature) -> Metadata {
    let message = |kind, text: &str| Message {
        kind,
        file: "test.het".into(),
        line: 2,
        column: 5,
        pieces: vec![text.into(), String::new()],
        types: vec![Scalar::U64],
    };
    let kernel = |(can_fail, prints)| Kernel { can_fail, prints, ..Kernel::default() };
    Metadata {
        entries: vec![signature],
        messages: vec![message(MessageKind::RunTimeError, "too large: "), message(MessageKind::Print, "line ")],
        kernels: [(false, false), (true, false), (false, true)].map(kernel).to_vec(),
        workers: vec![Place::default()],
        targets: vec![Target::Cpu, Target::Ptx],
        cpu_features: vec![Vec::new()],
        tuned_device: None,
        estimates: Vec::new(),
        tasks: Vec::new(),
        extensions: Vec::new(),
    }
}

pub fn raw_program(metadata: &Metadata, entry: Entry) -> &'static mut call::Program {
    let json = CString::new(serde_json::to_vec(metadata).unwrap()).unwrap();
    let (metadata, ptx) = (json.into_raw().cast(), c"".as_ptr().cast());
    let [spirv, opencl] = [(); 2].map(|()| call::Slice { start: std::ptr::null(), length: 0 });
    let entries = Box::leak(Box::new(entry));
    Box::leak(Box::new(call::Program { version: VERSION, metadata, ptx, entries, spirv, opencl }))
}

pub fn program(signature: Signature, entry: Entry) -> Program {
    unsafe { Program::from_raw(raw_program(&metadata(signature), entry)) }.unwrap()
}

pub unsafe extern "C" fn do_nothing(_: *mut call::Call, _: *const u64, _: *mut u64) {}
