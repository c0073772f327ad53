//! The thread's MLIR context, which owns everything that handles point to.

use std::{cell::RefCell, ffi::c_void, rc::Rc};

use melior::{Context, dialect::DialectHandle};
use mlir_sys::*;
use rustc_hash::FxHashMap;

use super::{Location, owned};
use crate::{Diagnostic, Kind};

unsafe extern "C" {
    fn mlirGetDialectHandle__code__() -> MlirDialectHandle;
    fn mlirGetDialectHandle__par__() -> MlirDialectHandle;
    fn mlirGetDialectHandle__plan__() -> MlirDialectHandle;
    fn mlirGetDialectHandle__nv__() -> MlirDialectHandle;
    pub(super) fn hetcDropReferences(op: MlirOperation);
}

struct Session {
    context: Context,
    /// Holds every module and every erased operation.
    attic: MlirBlock,
    kinds: RefCell<FxHashMap<*const c_void, Kind>>,
    diagnostics: Rc<RefCell<Vec<Diagnostic>>>,
}

thread_local! {
    static SESSION: Session = Session::new();
}

pub(super) fn context() -> MlirContext {
    SESSION.with(|session| session.context.to_raw())
}

pub(super) fn attic() -> MlirBlock {
    SESSION.with(|session| session.attic)
}

pub(super) fn kind_named(name: MlirIdentifier) -> Kind {
    let look_up = || Kind::from_name(&owned(unsafe { mlirIdentifierStr(name) })).unwrap_or(Kind::Unknown);
    SESSION.with(|session| *session.kinds.borrow_mut().entry(name.ptr).or_insert_with(look_up))
}

/// What MLIR has reported since the last call.
pub(super) fn take_diagnostics() -> Vec<Diagnostic> {
    SESSION.with(|session| session.diagnostics.take())
}

impl Session {
    fn new() -> Self {
        let context = Context::new_with_threading(false);
        let handles = [
            mlirGetDialectHandle__code__,
            mlirGetDialectHandle__par__,
            mlirGetDialectHandle__plan__,
            mlirGetDialectHandle__nv__,
            mlirGetDialectHandle__arith__,
            mlirGetDialectHandle__func__,
            mlirGetDialectHandle__gpu__,
            mlirGetDialectHandle__math__,
            mlirGetDialectHandle__scf__,
            mlirGetDialectHandle__vector__,
        ];
        for handle in handles {
            unsafe { DialectHandle::from_raw(handle()) }.load_dialect(&context);
        }
        let diagnostics = Rc::new(RefCell::new(Vec::new()));
        let sink = Rc::clone(&diagnostics);
        context.attach_diagnostic_handler(move |found| {
            let position = Location::wrap(found.location().to_raw()).position();
            sink.borrow_mut().push(Diagnostic { position, message: found.to_string(), notes: Vec::new() });
            true
        });
        let attic = unsafe { mlirBlockCreate(0, std::ptr::null(), std::ptr::null()) };
        Self { context, attic, kinds: RefCell::default(), diagnostics }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        unsafe { mlirBlockDestroy(self.attic) }
    }
}
