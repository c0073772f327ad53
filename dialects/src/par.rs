//! The `par` dialect, typed. `tablegen/Par.td` says what each operation means.

use hetc_abi::Scalar;

use crate::{Attr, Builder, Kind, Op, Type, Value, keywords};

keywords! {
    /// How the partial results of one accumulator combine.
    Reduction {
        Add = "add", Mul = "mul", And = "and", Or = "or", Xor = "xor", Min = "min", Max = "max",
        UnsignedMin = "umin", UnsignedMax = "umax", Follow = "follow",
    }
}

/// One scalar of a buffer.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    pub buffer: Value,
    pub indices: Vec<Value>,
    pub shape: Vec<Value>,
}

/// A load, a store or an atomic operation.
#[derive(Clone, Debug)]
pub struct Access {
    pub op: Op,
    pub address: Address,
    pub ty: Type,
}

impl Address {
    pub fn new(buffer: Value, indices: &[Value], shape: &[Value]) -> Self {
        Self { buffer, indices: indices.to_vec(), shape: shape.to_vec() }
    }

    /// The one scalar of a buffer.
    pub fn sole(buffer: Value) -> Self {
        Self::new(buffer, &[], &[])
    }

    pub fn operands(&self) -> Vec<Value> {
        [&[self.buffer], &self.indices[..], &self.shape[..]].concat()
    }

    pub fn mapped(&self, mapping: &crate::Mapping) -> Self {
        Self::new(mapping.get(self.buffer), &mapping.get_all(&self.indices), &mapping.get_all(&self.shape))
    }
}

impl Access {
    pub fn of(op: Op) -> Option<Self> {
        let inputs = match op.kind() {
            Kind::Load => 0,
            Kind::Store | Kind::Atomic => 1,
            Kind::Cas => 2,
            _ => return None,
        };
        let operands = op.operands();
        let (indices, shape) = operands[inputs + 1..].split_at((operands.len() - inputs) / 2);
        let ty = if inputs == 0 { op.result(0) } else { operands[0] }.ty();
        Some(Self { op, address: Address::new(operands[inputs], indices, shape), ty })
    }

    /// Every access in or of an operation, in the order of the text.
    pub fn within(op: Op) -> Vec<Self> {
        op.with_descendants().into_iter().filter_map(Self::of).collect()
    }

    pub fn buffer(&self) -> Value {
        self.address.buffer
    }

    pub fn reads(&self) -> bool {
        self.op.kind() != Kind::Store
    }

    pub fn writes(&self) -> bool {
        self.op.kind() != Kind::Load
    }

    /// Points the operation at another address.
    pub fn redirect(&self, address: &Address) {
        let inputs = self.op.operand_count() - self.address.operands().len();
        self.op.set_operands(&[&self.op.operands()[..inputs], &address.operands()].concat());
    }
}

impl Reduction {
    /// The reduction that an operation performs. A subtraction adds.
    pub fn of(kind: Kind) -> Option<Self> {
        Some(match kind {
            Kind::AddI | Kind::SubI | Kind::AddF | Kind::SubF => Self::Add,
            Kind::MulI | Kind::MulF => Self::Mul,
            Kind::AndI => Self::And,
            Kind::OrI => Self::Or,
            Kind::XorI => Self::Xor,
            Kind::MinSI | Kind::MinNumF => Self::Min,
            Kind::MaxSI | Kind::MaxNumF => Self::Max,
            Kind::MinUI => Self::UnsignedMin,
            Kind::MaxUI => Self::UnsignedMax,
            _ => return None,
        })
    }

    /// The operation that combines two values. `Follow` has none.
    pub fn operator(self, ty: Type) -> Option<Kind> {
        let (integer, float) = match self {
            Self::Add => (Kind::AddI, Kind::AddF),
            Self::Mul => (Kind::MulI, Kind::MulF),
            Self::Min => (Kind::MinSI, Kind::MinNumF),
            Self::Max => (Kind::MaxSI, Kind::MaxNumF),
            Self::And => return Some(Kind::AndI),
            Self::Or => return Some(Kind::OrI),
            Self::Xor => return Some(Kind::XorI),
            Self::UnsignedMin => return Some(Kind::MinUI),
            Self::UnsignedMax => return Some(Kind::MaxUI),
            Self::Follow => return None,
        };
        Some(if ty.lane().is_float() { float } else { integer })
    }

    /// The bits of the value that changes nothing: for floats, -0 in a sum and NaN in a minimum.
    pub fn neutral_bits(self, ty: Type) -> u64 {
        let sign = 1 << (ty.bits() - 1);
        match (self, ty.as_scalar()) {
            (Self::Mul, Some(Scalar::F16)) => 0x3c00,
            (Self::Mul, Some(Scalar::Bf16)) => 0x3f80,
            (Self::Mul, Some(Scalar::F32)) => 1f32.to_bits().into(),
            (Self::Mul, Some(Scalar::F64)) => 1f64.to_bits(),
            (Self::Mul, _) => 1,
            (Self::Add, _) if ty.is_float() => sign,
            (Self::Max, _) if !ty.is_float() => sign,
            (Self::Min | Self::Max, _) => sign - 1,
            (Self::And | Self::UnsignedMin, _) => u64::MAX,
            (Self::Add | Self::Or | Self::Xor | Self::UnsignedMax | Self::Follow, _) => 0,
        }
    }
}

impl Builder {
    pub fn alloc(self, name: &str, shape: &[Value], element_bytes: u64) -> Value {
        let attrs = [("title", Attr::string(name)), ("element_bytes", Attr::i64(element_bytes as i64))];
        self.value(Kind::Alloc, shape, Type::buffer(), &attrs)
    }

    pub fn load(self, address: &Address, ty: Type) -> Value {
        self.value(Kind::Load, &address.operands(), ty, &[])
    }

    pub fn store(self, value: Value, address: &Address) -> Op {
        self.effect(Kind::Store, &[&[value], &address.operands()[..]].concat())
    }

    /// `kind` is `exchange` or a [`Reduction`]'s name.
    pub fn atomic(self, kind: &str, value: Value, address: &Address) -> Value {
        let operands = [&[value], &address.operands()[..]].concat();
        self.value(Kind::Atomic, &operands, value.ty(), &[("kind", Attr::string(kind))])
    }

    pub fn trips(self, low: Value, high: Value, step: Value, inclusive: bool) -> Value {
        let flag = [("inclusive", Attr::unit())];
        self.folded(Kind::Trips, &[low, high, step], Type::i64(), if inclusive { &flag } else { &[] })
    }

    /// A check whose message has a `{}` for each of the `i64` values.
    pub fn check(self, condition: Value, message: &str, values: &[Value]) {
        if condition.as_int() != Some(-1) {
            let types = Attr::array(values.iter().map(|value| Attr::of_type(value.ty())));
            let attrs = [("pieces", Attr::strings(message.split("{}"))), ("types", types)];
            self.create(Kind::Check, &[&[condition], values].concat(), &[], &attrs, &[]);
        }
    }

    /// The neutral value for each of some accumulators.
    pub fn neutrals(self, reductions: &[Reduction], like: &[Value]) -> Vec<Value> {
        reductions
            .iter()
            .zip(like)
            .map(|(kind, value)| self.constant(value.ty(), kind.neutral_bits(value.ty())))
            .collect()
    }

    /// Combines two sets of partial results.
    pub fn combine(self, reductions: &[Reduction], lhs: &[Value], rhs: &[Value]) -> Vec<Value> {
        let one = |(at, reduction): (usize, &Reduction)| match reduction.operator(lhs[at].ty()) {
            Some(operator) => self.binary(operator, lhs[at], rhs[at]),
            None => self.select(self.less(lhs[at - 1], rhs[at - 1]), rhs[at], lhs[at]),
        };
        reductions.iter().enumerate().map(one).collect()
    }
}

/// The source's name for a buffer, a parameter or a parameter's size; else empty.
pub fn source_name(value: Value) -> String {
    let name = match value.definition() {
        Some(op) if op.kind() == Kind::Size => {
            return Some(source_name(op.operand(0)))
                .filter(|name| !name.is_empty())
                .map(|name| name + "_size")
                .unwrap_or_default();
        }
        Some(op) => op.attr("title"),
        None => value.block().owner().attr("names").and_then(|names| names.as_array().get(value.position()).copied()),
    };
    name.and_then(Attr::try_string).unwrap_or_default()
}

/// The size of a `par.alloc`, if it is constant.
pub fn constant_bytes(alloc: Op) -> Option<u64> {
    let times = |bytes: u64, size: Value| bytes.checked_mul(size.as_int()?.try_into().ok()?);
    alloc.operands().into_iter().try_fold(alloc.get("element_bytes").as_i64() as u64, times)
}

/// Whether a `par.alloc` is small enough for a thread's stack.
pub fn fits_on_stack(alloc: Op) -> bool {
    constant_bytes(alloc).is_some_and(|bytes| bytes <= 2048)
}

/// Whether the runtime must know of a buffer, because more happens to it than loads and stores.
pub fn is_managed(buffer: Value) -> bool {
    let is_plain = |user: Op| user.kind() == Kind::Prefetch || Access::of(user).is_some();
    match buffer.definition() {
        Some(op) => op.kind() == Kind::Alloc && !buffer.users().into_iter().all(is_plain),
        None => buffer.block().owner().has("signature"),
    }
}
