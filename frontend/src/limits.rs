//! The sizes beyond which a program is refused. They bound the compiler's stack, time and memory.
//! `docs/language.md` lists them.

pub const FILE_BYTES: usize = 4 << 20;
pub const PROGRAM_BYTES: usize = 16 << 20;
pub const FILES: usize = 1024;
pub const IMPORT_DEPTH: usize = 64;
pub const NAME_BYTES: usize = 1024;
/// Each operator of a chain and each `else if` is a level.
pub const EXPRESSION_DEPTH: usize = 4096;
/// Each `else if` is a level.
pub const BLOCK_DEPTH: usize = 1024;
pub const FUNCTION_TYPE_DEPTH: usize = 8;
pub const RANK: usize = 8;
/// Also bounds a function's results and its type parameters.
pub const PARAMETERS: usize = 256;
pub const STRUCT_DEPTH: usize = 16;
/// Counts the fields of nested structs too.
pub const STRUCT_FIELDS: usize = 4096;
pub const STRUCT_BYTES: u64 = 16 << 20;
pub const CONSTANT_SCALARS: usize = 1 << 20;
pub const CALL_DEPTH: usize = 256;
pub const INSTANCES: usize = 16384;
/// Bytes of source over all instances, with each call counting its callee's signature and each use of a
/// constant its scalars.
pub const EXPANDED_SIZE: usize = 32 << 20;
pub const THREADS: i64 = 1024;
pub const ERRORS: usize = 50;
