//! The `code`, `par`, `plan` and `nv` dialects, and a safe, typed layer for building, matching and rewriting them.
//! The MLIR text and this interface are unstable.
//!
//! Every handle is `Copy`, cannot leave its thread, and stays valid until that thread ends: erasing an
//! operation only retires it. All `unsafe` code is in [`ir`]'s wrappers, and rests on that one invariant.

mod arith;
mod builder;
pub mod code;
mod diagnostic;
mod fold;
pub mod ir;
mod kind;
pub mod nv;
pub mod par;
pub mod plan;
mod structured;

pub use arith::{FloatPredicate, Predicate};
pub use builder::{Builder, Mapping};
pub use diagnostic::{Diagnostic, Position};
pub use ir::{Attr, Block, Location, Module, Op, Type, Value};
pub use kind::Kind;
pub use structured::Loop;

/// Defines an enum whose variants stand in the IR as words.
macro_rules! keywords {
    ($(#[$doc:meta])* $name:ident { $($variant:ident = $word:literal),* $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $name { $($variant),* }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $word),* }
            }

            pub fn from_name(name: &str) -> Option<Self> {
                match name { $($word => Some(Self::$variant),)* _ => None }
            }
        }
    };
}
pub(crate) use keywords;
