//! What the kernels of an extension get from their launch: all their shared memory, and their tile maps.

use hetc_abi::{Extended, TileMap, Word};
use hetc_dialects::nv::arch_of;
use hetc_dialects::par::constant_bytes;
use hetc_dialects::{Kind, Op, Value};

use crate::llvm::{Function, Pointer, Result, compute, unsupported};

const SHARED: &str = "@shared";
/// A swizzle repeats after this many bytes, and the hardware takes its phase from the address.
const ALIGNMENT: u64 = 1024;

pub fn describe(kernel: Op) -> Result<Option<Extended>> {
    let Some(arch) = arch_of(kernel) else { return Ok(None) };
    let tile_maps = tile_maps(kernel).map(describe_map).collect::<Result<_>>()?;
    Ok(Some(Extended { arch, shared_bytes: shared_arrays(kernel).map(padded_bytes).sum(), tile_maps }))
}

pub fn declare_shared_memory() -> String {
    format!("{SHARED} = external addrspace(3) global [0 x i8], align {ALIGNMENT}")
}

pub fn place_shared(f: &mut Function, alloc: Op) {
    let kernel = alloc.ancestors().find(|outer| outer.kind() == Kind::GpuFunc).expect("a kernel");
    let offset: u64 = shared_arrays(kernel).take_while(|other| *other != alloc).map(padded_bytes).sum();
    let start = compute!(f, "getelementptr i8, ptr addrspace(3) {SHARED}, i64 {offset}");
    f.point(alloc.result(0), Pointer::Direct("ptr addrspace(3)".into(), start));
}

/// Gives each `nv.tile_map` its value, and returns the parameters' declarations.
pub fn tile_map_parameters(f: &mut Function, kernel: Op) -> Vec<String> {
    let declare = |map: Op| {
        let name = f.fresh();
        let address = compute!(f, "ptrtoint ptr {name} to i64");
        f.set(map.result(0), address);
        format!("ptr byval([128 x i8]) align 64 \"nvvm.grid_constant\" {name}")
    };
    tile_maps(kernel).map(declare).collect()
}

fn describe_map(map: Op) -> Result<TileMap> {
    let word = |value: Value| match value.definition() {
        Some(_) => value.as_int().map(|constant| Word::Constant(constant as u64)),
        None => Some(Word::Parameter(value.position())),
    };
    let words =
        map.operands().into_iter().map(word).collect::<Option<Vec<_>>>().and_then(|words| words.try_into().ok());
    let [element_bytes, rows] = ["element_bytes", "rows"].map(|name| map.get(name).as_i64() as u32);
    Ok(TileMap { words: words.ok_or_else(|| unsupported(map))?, element_bytes, rows })
}

fn tile_maps(kernel: Op) -> impl Iterator<Item = Op> {
    kernel.block(0).iter().filter(|op| op.kind() == Kind::TileMap)
}

fn shared_arrays(kernel: Op) -> impl Iterator<Item = Op> {
    kernel.descendants().into_iter().filter(|op| op.kind() == Kind::Alloc && op.has("shared"))
}

fn padded_bytes(alloc: Op) -> u64 {
    constant_bytes(alloc).unwrap_or(0).next_multiple_of(ALIGNMENT)
}
