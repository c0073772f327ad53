//! What Het has in place of other languages' names.

const TYPES: [(&str, &str); 11] = [
    ("f16", "half float16"),
    ("bf16", "bfloat16"),
    ("f32", "float float32 single real"),
    ("f64", "double float64"),
    ("i8", "char int8 int8_t"),
    ("u8", "byte uchar uint8 uint8_t"),
    ("i16", "short int16 int16_t"),
    ("i32", "int32 int32_t"),
    ("u32", "uint unsigned uint32 uint32_t"),
    ("i64", "int integer long isize usize size_t int64 int64_t"),
    ("u64", "ulong uint64 uint64_t"),
];

/// The scalar type that `name` most likely means.
pub fn scalar_type(name: &str) -> Option<&'static str> {
    let name = name.to_lowercase();
    TYPES.iter().find(|(_, others)| others.split(' ').any(|other| other == name)).map(|(own, _)| *own)
}

/// For `a.name` or `a.name()` on an array, if that asks for a size.
pub fn size_help(name: &str) -> Option<&'static str> {
    let is_size = ["len", "length", "size", "shape", "dim", "count"].contains(&name);
    is_size.then_some("an array's first size is `len(a)`, and any other is `dim(a, axis)`")
}
