//! Reading packs of 16 bytes, where LLVM's own instructions would be slower.

use hetc_abi::Scalar;
use hetc_dialects::{Kind, Op, Type};

use crate::llvm::{Function, compute, type_name};

const WORDS: &str = "{i32, i32, i32, i32}";

/// A `streaming` load is of bytes that the kernel reads once and never writes. They are the first to leave the caches.
pub fn stream(f: &mut Function, load: Op, place: &str) -> Option<String> {
    let ty = Some(load.result(0).ty()).filter(|ty| load.has("streaming") && ty.bytes() == 16)?;
    let text = r#""ld.global.cs.nc.v4.b32 {$0, $1, $2, $3}, [$4];", "=r,=r,=r,=r,l""#;
    let words = compute!(f, "call {WORDS} asm {text}({place}) nounwind willreturn memory(argmem: read)");
    let vector = (0..4).fold("poison".to_owned(), |vector, at| {
        let word = compute!(f, "extractvalue {WORDS} {words}, {at}");
        compute!(f, "insertelement <4 x i32> {vector}, i32 {word}, i64 {at}")
    });
    Some(compute!(f, "bitcast <4 x i32> {vector} to {}", type_name(ty)))
}

/// The same for one scalar.
pub fn scalar(f: &mut Function, load: Op, place: &str) -> Option<String> {
    let ty = Some(load.result(0).ty()).filter(|_| load.has("streaming"))?;
    let (bits, class) = [(32, 'r'), (64, 'l')].into_iter().find(|it| ty == ty.lane() && ty.bits() == it.0)?;
    let text = format!("\"ld.global.cs.nc.b{bits} $0, [$1];\", \"={class},l\"");
    let word = compute!(f, "call i{bits} asm {text}({place}) nounwind willreturn memory(argmem: read)");
    Some(compute!(f, "bitcast i{bits} {word} to {}", type_name(ty)))
}

/// One `bf16` of a loaded pack. Once LLVM cannot see where its word is from, widening it takes one instruction, not two.
pub fn brain_float(f: &mut Function, extract: Op) -> Option<String> {
    let (pack, lane) = (extract.operand(0), extract.get("static_position").as_i64s()[0]);
    pack.defined_by(Kind::Load).filter(|_| pack.ty() == Type::vector(Type::scalar(Scalar::Bf16), 8))?;
    let words = compute!(f, "bitcast {} to <4 x i32>", f.typed(pack));
    let word = compute!(f, "extractelement <4 x i32> {words}, i64 {}", lane / 2);
    let word = compute!(f, "call i32 asm \"\", \"=r,0\"(i32 {word}) nounwind willreturn memory(none)");
    let half = compute!(f, "lshr i32 {word}, {}", lane % 2 * 16);
    Some(compute!(f, "trunc i32 {half} to i16"))
}
