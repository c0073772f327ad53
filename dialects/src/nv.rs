//! The `nv` dialect, typed. `tablegen/Nv.td` says what each operation means.

use hetc_abi::{Arch, Scalar};

use crate::{Attr, Builder, Kind, Op, Type, Value, keywords};

/// On a kernel: the architecture that it needs. Such a kernel cannot fail, and has no portable form.
pub const ARCH: &str = "arch";

/// The bytes in a row of a tile, and in a chunk of that row.
pub const ROW_BYTES: i64 = 128;
pub const CHUNK_BYTES: i64 = 16;
/// The rows in each tile of an `nv.multiply_tiles`.
pub const TILE_ROWS: i64 = 64;

keywords! {
    /// What a matrix unit multiplies; or `F32`, which none does.
    Format { F16 = "f16", Bf16 = "bf16", Tf32 = "tf32", F32 = "f32", F64 = "f64", S8 = "s8", U8 = "u8" }
}

keywords! {
    Signal { Init = "init", Expect = "expect", Arrive = "arrive", Wait = "wait" }
}

keywords! {
    Sync {
        Warp = "warp", PublishSignals = "publish_signals", CommitCopies = "commit_copies",
        AwaitCopies = "await_copies", BeginProducts = "begin_products", CommitProducts = "commit_products",
        GiveRegisters = "give_registers", TakeRegisters = "take_registers",
    }
}

impl Format {
    /// What holds one in memory.
    pub fn ty(self) -> Type {
        Type::scalar(match self {
            Self::F16 => Scalar::F16,
            Self::Bf16 => Scalar::Bf16,
            Self::Tf32 | Self::F32 => Scalar::F32,
            Self::F64 => Scalar::F64,
            Self::S8 | Self::U8 => Scalar::I8,
        })
    }

    pub fn bytes(self) -> i64 {
        self.ty().bytes() as i64
    }
}

/// The architecture that a kernel needs, unless it runs on every GPU.
pub fn arch_of(kernel: Op) -> Option<Arch> {
    Arch::from_name(&kernel.attr(ARCH)?.try_string()?)
}

impl Builder {
    pub fn signal(self, kind: Signal, signals: Value, signal: Value, value: Value) {
        self.create(Kind::Signal, &[signals, signal, value], &[], &[("kind", Attr::string(kind.name()))], &[]);
    }

    pub fn sync(self, kind: Sync, count: i64, buffers: &[Value]) {
        let attrs = [("kind", Attr::string(kind.name())), ("count", Attr::i64(count))];
        self.create(Kind::Sync, buffers, &[], &attrs, &[]);
    }

    /// An `nv.multiply` or an `nv.multiply_tiles`.
    pub fn multiply(self, kind: Kind, formats: [Format; 2], factors: &[Value], sums: &[Value]) -> Op {
        let [left, right] = formats.map(|format| Attr::string(format.name()));
        let types: Vec<_> = sums.iter().map(|sum| sum.ty()).collect();
        self.create(kind, &[factors, sums].concat(), &types, &[("left", left), ("right", right)], &[])
    }

    pub fn await_products(self, pending: i64, sums: &[Value]) -> Vec<Value> {
        let types: Vec<_> = sums.iter().map(|sum| sum.ty()).collect();
        self.create(Kind::Await, sums, &types, &[("pending", Attr::i64(pending))], &[]).results()
    }
}
