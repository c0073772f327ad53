//! The `nv` dialect: each operation is one PTX instruction, or a few, as inline assembly.

use hetc_abi::Arch;
use hetc_dialects::nv::{Format, ROW_BYTES, Signal, Sync, TILE_ROWS};
use hetc_dialects::{Kind, Op, Value};

use crate::llvm::{Function, Pointer, Result, compute, emit, type_name, unsupported};

/// The bytes of depth in one product, for all formats but `f64`.
const DEPTH_BYTES: i64 = 32;

/// A constraint, and the typed value that meets it.
type Input = (&'static str, String);

pub fn translate(f: &mut Function, op: Op, arch: Arch) -> Result {
    let operands = op.operands();
    match op.kind() {
        Kind::Copy => {
            let source = global(f, operands[0], operands[1]);
            let inputs = [shared(f, operands[2], operands[3], 1), source, narrow(f, operands[4])];
            effect(f, "cp.async.cg.shared.global [$0], [$1], 16, $2;", &inputs);
        }
        Kind::CopyTile => copy_tile(f, op),
        Kind::Signal => {
            let inputs = [shared(f, operands[0], operands[1], 8), narrow(f, operands[2])];
            effect(f, signal(keyword(op, "kind", Signal::from_name)?), &inputs);
        }
        Kind::Sync => effect(f, &sync(keyword(op, "kind", Sync::from_name)?, op.get("count").as_i64()), &[]),
        Kind::LoadFragments => {
            let (address, order) =
                (shared(f, operands[0], operands[1], 1), op.attr("transposed").map_or("", |_| ".trans"));
            let text = format!("ldmatrix.sync.aligned.m8n8.x4{order}.shared.b16 {}, [$4];", list(0..4));
            assemble(f, &text, &op.results(), &[address], &[]);
        }
        Kind::Multiply => {
            let inputs: Vec<_> = operands[..6].iter().map(|word| (register(*word), f.typed(*word))).collect();
            assemble(f, &multiply(op, arch)?, &op.results(), &inputs, &operands[6..]);
        }
        Kind::MultiplyTiles => multiply_tiles(f, op)?,
        Kind::Await => {
            let text = format!("wgmma.wait_group.sync.aligned {};", op.get("pending").as_i64());
            assemble(f, &text, &op.results(), &[], &operands);
        }
        _ => return Err(unsupported(op)),
    }
    Ok(())
}

fn copy_tile(f: &mut Function, op: Op) {
    let operands = op.operands();
    let mut inputs = vec![shared(f, operands[4], operands[5], 1), ("l", f.typed(operands[0]))];
    inputs.extend(operands[1..4].iter().map(|coordinate| narrow(f, *coordinate)));
    inputs.push(shared(f, operands[6], operands[7], 8));
    let copy = "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes";
    effect(f, &format!("{copy} [$0], [$1, {}], [$5];", list(2..5)), &inputs);
}

fn signal(kind: Signal) -> &'static str {
    match kind {
        Signal::Init => "mbarrier.init.shared.b64 [$0], $1;",
        Signal::Expect => "mbarrier.arrive.expect_tx.shared.b64 _, [$0], $1;",
        Signal::Arrive => "mbarrier.arrive.shared.b64 _, [$0];",
        Signal::Wait => {
            "{ .reg .pred done; again: mbarrier.try_wait.parity.shared.b64 done, [$0], $1; @!done bra again; }"
        }
    }
}

fn sync(kind: Sync, count: i64) -> String {
    match kind {
        Sync::Warp => "bar.warp.sync -1;".into(),
        Sync::PublishSignals => "fence.mbarrier_init.release.cluster; fence.proxy.async;".into(),
        Sync::CommitCopies => "cp.async.commit_group;".into(),
        Sync::AwaitCopies => format!("cp.async.wait_group {count};"),
        Sync::BeginProducts => "wgmma.fence.sync.aligned;".into(),
        Sync::CommitProducts => "wgmma.commit_group.sync.aligned;".into(),
        Sync::GiveRegisters => format!("setmaxnreg.dec.sync.aligned.u32 {count};"),
        Sync::TakeRegisters => format!("setmaxnreg.inc.sync.aligned.u32 {count};"),
    }
}

/// The sums are `$0` to `$3`, the left words follow, and then the right ones.
fn multiply(op: Op, arch: Arch) -> Result<String> {
    let ([left, right], sum) = formats(op)?;
    let types = format!("row.col.{sum}.{}.{}.{sum}", left.name(), right.name());
    if left == Format::F64 && arch < Arch::Sm90a {
        let quarter = |word: usize| {
            let (sums, half) = (list(word % 2 * 2..word % 2 * 2 + 2), word / 2);
            format!("mma.sync.aligned.m8n8k4.{types} {sums}, {{${}}}, {{${}}}, {sums}; ", 4 + word, 8 + half)
        };
        return Ok((0..4).map(quarter).collect());
    }
    let (depth, sums) = (if left == Format::F64 { 8 } else { DEPTH_BYTES / left.bytes() }, list(0..4));
    Ok(format!("mma.sync.aligned.m16n8k{depth}.{types} {sums}, {}, {}, {sums};", list(4..8), list(8..10)))
}

fn multiply_tiles(f: &mut Function, op: Op) -> Result {
    let (([left, right], sum), operands, count) = (formats(op)?, op.operands(), op.result_count());
    let transposed = op.get("transposed").as_bools();
    let inputs = [0, 1].map(|side| descriptor(f, operands[0], operands[1 + side]));
    // The first 1 keeps the old sums, and the next two are the operands' signs.
    let options = match left.bytes() {
        1 => "1".into(),
        2 => format!("1, 1, 1, {}, {}", u8::from(transposed[0]), u8::from(transposed[1])),
        _ => "1, 1, 1".into(),
    };
    let shape = format!("m64n{}k{}.{sum}.{}.{}", 2 * count, DEPTH_BYTES / left.bytes(), left.name(), right.name());
    let text = format!("wgmma.mma_async.sync.aligned.{shape} {}, ${count}, ${}, {options};", list(0..count), count + 1);
    assemble(f, &text, &op.results(), &inputs, &operands[3..]);
    Ok(())
}

/// An operand's address, the distances between tiles and between eights of rows, all in chunks, and the swizzle.
fn descriptor(f: &mut Function, tiles: Value, offset: Value) -> Input {
    let layout = (TILE_ROWS * ROW_BYTES / 16) << 16 | (8 * ROW_BYTES / 16) << 32 | 1 << 62;
    let (_, address) = shared(f, tiles, offset, 1);
    let chunk = compute!(f, "lshr {address}, 4");
    let own = compute!(f, "and i32 {chunk}, {}", (1 << 14) - 1);
    let wide = compute!(f, "zext i32 {own} to i64");
    ("l", format!("i64 {}", compute!(f, "or i64 {wide}, {layout}")))
}

/// The operands' formats, and the name of the sums' type.
fn formats(op: Op) -> Result<([Format; 2], &'static str)> {
    let formats = [keyword(op, "left", Format::from_name)?, keyword(op, "right", Format::from_name)?];
    let sum = match formats[0] {
        Format::F64 => "f64",
        Format::S8 | Format::U8 => "s32",
        _ => "f32",
    };
    Ok((formats, sum))
}

fn keyword<T>(op: Op, name: &str, parse: fn(&str) -> Option<T>) -> Result<T> {
    parse(&op.get(name).as_string()).ok_or_else(|| unsupported(op))
}

/// The 32-bit address of one of a shared buffer's units.
fn shared(f: &mut Function, buffer: Value, position: Value, unit_bytes: i64) -> Input {
    let ((ty, base), (_, position)) = (f.base(buffer, Pointer::DEVICE), narrow(f, position));
    let (base, offset) = (compute!(f, "ptrtoint {ty} {base} to i32"), compute!(f, "mul {position}, {unit_bytes}"));
    ("r", format!("i32 {}", compute!(f, "add i32 {base}, {offset}")))
}

fn narrow(f: &mut Function, word: Value) -> Input {
    ("r", format!("i32 {}", compute!(f, "trunc {} to i32", f.typed(word))))
}

fn register(value: Value) -> &'static str {
    match (value.ty().is_float(), value.ty().bits()) {
        (true, 64) => "d",
        (true, _) => "f",
        (false, _) => "r",
    }
}

fn list(operands: std::ops::Range<usize>) -> String {
    format!("{{{}}}", operands.map(|number| format!("${number}")).collect::<Vec<_>>().join(", "))
}

fn effect(f: &mut Function, text: &str, inputs: &[Input]) {
    assemble(f, text, &[], inputs, &[]);
}

/// The text numbers the results, of which there are none or several, and then the inputs. The results start as `old`.
fn assemble(f: &mut Function, text: &str, results: &[Value], inputs: &[Input], old: &[Value]) {
    let mut constraints: Vec<_> = results.iter().map(|result| format!("={}", register(*result))).collect();
    constraints.extend(inputs.iter().map(|(constraint, _)| constraint.to_string()));
    constraints.extend((0..old.len()).map(|result| result.to_string()).chain(["~{memory}".into()]));
    let arguments: Vec<_> =
        inputs.iter().map(|(_, typed)| typed.clone()).chain(old.iter().map(|it| f.typed(*it))).collect();
    let call = format!("asm sideeffect \"{text}\", \"{}\"({}) convergent", constraints.join(","), arguments.join(", "));
    if results.is_empty() {
        return emit!(f, "call void {call}");
    }
    let ty = f.unit.structure(&results.iter().map(|result| type_name(result.ty())).collect::<Vec<_>>());
    let all = compute!(f, "call {ty} {call}");
    for (position, result) in results.iter().enumerate() {
        let name = compute!(f, "extractvalue {ty} {all}, {position}");
        f.set(*result, name);
    }
}

/// The address of a buffer's byte.
fn global(f: &mut Function, buffer: Value, offset: Value) -> Input {
    let (ty, base) = f.base(buffer, Pointer::DEVICE);
    let place = compute!(f, "getelementptr i8, {ty} {base}, {}", f.typed(offset));
    ("l", format!("i64 {}", compute!(f, "ptrtoint {ty} {place} to i64")))
}
