//! Portable kernels as SPIR-V for Vulkan 1.2, one module each. `hetc_abi::shader` describes their interface.

mod arithmetic;
mod floats;
mod flow;
mod function;
mod hazards;
mod hiding;
mod interface;
mod matrices;
mod memory;
mod place;
mod status;
mod value;
mod writer;

use std::cell::{Cell, RefCell};

use hetc_abi::shader::Shader;
use hetc_dialects::plan::{factors_of, group_size};
use hetc_dialects::{Kind, Op, Value};
use rustc_hash::FxHashMap;

use crate::Messages;
use crate::kernels::Portable;
use crate::llvm::unsupported;
use function::Function;
use value::Ty;
use writer::Writer;

/// Mesa nests all that follows a return one level deeper, unless the return is in a loop.
const MOST_PLAIN_RETURNS: usize = 16;

/// `number` is the kernel's place in the metadata. The module is given as little-endian words.
pub fn translate(portable: &Portable, number: usize, messages: &Messages) -> Result<(Vec<u8>, Shader), String> {
    let source = portable.kernel;
    let (w, threads) = (Writer::new(factors_of(source)), group_size(source) as u32);
    let kernel = Kernel {
        functions: &portable.functions,
        messages,
        // A product's threads never read what another wrote in device memory.
        exchanged: if w.factors().is_some() { Vec::new() } else { exchanged_buffers(source) },
        tables: RefCell::default(),
        unsupported: Cell::default(),
    };
    let entry = w.function("main", Ty::Void, &[], |_| {
        status::guard_loops(&w, number, threads, || {
            w.call(&source.symbol(), Ty::Void, &[], |_| {
                write_body(&w, &kernel, source);
                None
            });
        });
        None
    });
    if let Some(op) = kernel.unsupported.get() {
        return Err(unsupported(op));
    }
    let (words, shader) = w.finish(entry, threads);
    Ok((words.into_iter().flat_map(u32::to_le_bytes).collect(), shader))
}

/// What the functions of one module share.
struct Kernel<'a> {
    functions: &'a [Op],
    messages: &'a Messages,
    /// The parameters through which the threads of a group may talk.
    exchanged: Vec<Value>,
    /// Where each constant array starts.
    tables: RefCell<FxHashMap<Vec<u8>, u64>>,
    unsupported: Cell<Option<Op>>,
}

fn write_body<'w>(w: &'w Writer, kernel: &'w Kernel, source: Op) {
    let (mut f, body, mut scalars) = (Function::new(w, kernel), source.block(0), Vec::new());
    for (parameter, word) in body.arguments().into_iter().zip(interface::arguments(w, body.argument_count())) {
        match parameter.ty().is_buffer() {
            true => f.point(parameter, word),
            false => scalars.push(word.read_as(Ty::of(parameter.ty()))),
        }
    }
    let returns = source.descendants().into_iter().filter(|op| op.kind() == Kind::Leave).count();
    if returns <= MOST_PLAIN_RETURNS {
        f.run(body, &scalars);
        return;
    }
    let (always, once) = (w.constant(Ty::Bool, 1), w.cycle(&[], None));
    once.test(always);
    f.run(body, &scalars);
    w.return_if(always);
    once.close(&[]);
}

/// The parameters that are written, and accessed before some barrier.
fn exchanged_buffers(kernel: Op) -> Vec<Value> {
    let Some(last) = kernel.descendants().into_iter().rfind(|op| op.kind() == Kind::Barrier) else { return Vec::new() };
    let end = last.ancestors().filter(|outer| outer.kind().is_loop()).last().unwrap_or(last);
    let precedes = |op: Op| {
        let earlier = |outer: Op| op.ancestor_in(outer.parent_block()).is_some_and(|peer| peer.is_before(outer));
        end.contains(op)
            || std::iter::once(end).chain(end.ancestors().take_while(|outer| *outer != kernel)).any(earlier)
    };
    let is_exchanged = |buffer: &Value| {
        let accesses = memory::accesses(*buffer);
        accesses.iter().any(|access| access.writes()) && accesses.iter().any(|access| precedes(access.op))
    };
    kernel.block(0).arguments().into_iter().filter(|value| value.ty().is_buffer()).filter(is_exchanged).collect()
}
