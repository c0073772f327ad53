//! Attributes and source locations. An `as_…` method panics on an attribute of another kind.

use mlir_sys::*;

use super::{Type, context::context, handle, owned, string_ref};
use crate::Position;

unsafe extern "C" {
    fn hetcNumber(ty: MlirType, bits: u64) -> MlirAttribute;
    fn hetcNumberBits(attribute: MlirAttribute, bits: *mut u64) -> bool;
}

handle!(Attr, MlirAttribute);
handle!(Location, MlirLocation);

impl Attr {
    pub fn unit() -> Self {
        Self::wrap(unsafe { mlirUnitAttrGet(context()) })
    }

    pub fn string(text: &str) -> Self {
        Self::wrap(unsafe { mlirStringAttrGet(context(), string_ref(text)) })
    }

    pub fn symbol(name: &str) -> Self {
        Self::wrap(unsafe { mlirFlatSymbolRefAttrGet(context(), string_ref(name)) })
    }

    /// An integer or a float with these low bits. A wider integer is sign-extended.
    pub fn number(ty: Type, bits: u64) -> Self {
        assert!(ty.is_integer() || ty.is_float());
        Self::wrap(unsafe { hetcNumber(ty.raw(), bits) })
    }

    pub fn i64(value: i64) -> Self {
        Self::number(Type::i64(), value as u64)
    }

    pub fn of_type(ty: Type) -> Self {
        Self::wrap(unsafe { mlirTypeAttrGet(ty.raw()) })
    }

    pub fn array(items: impl IntoIterator<Item = Attr>) -> Self {
        let items: Vec<_> = items.into_iter().map(Attr::raw).collect();
        Self::wrap(unsafe { mlirArrayAttrGet(context(), items.len() as isize, items.as_ptr()) })
    }

    pub fn strings(items: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self::array(items.into_iter().map(|item| Self::string(item.as_ref())))
    }

    pub fn bools(items: &[bool]) -> Self {
        let items: Vec<_> = items.iter().map(|item| i32::from(*item)).collect();
        Self::wrap(unsafe { mlirDenseBoolArrayGet(context(), items.len() as isize, items.as_ptr()) })
    }

    pub fn bytes(items: &[u8]) -> Self {
        Self::wrap(unsafe { mlirDenseI8ArrayGet(context(), items.len() as isize, items.as_ptr().cast()) })
    }

    pub fn i32s(items: &[i32]) -> Self {
        Self::wrap(unsafe { mlirDenseI32ArrayGet(context(), items.len() as isize, items.as_ptr()) })
    }

    pub fn i64s(items: &[i64]) -> Self {
        Self::wrap(unsafe { mlirDenseI64ArrayGet(context(), items.len() as isize, items.as_ptr()) })
    }

    /// An attribute of an upstream dialect, from its text.
    pub fn parse(text: &str) -> Self {
        let terminated = format!("{text}\0");
        Self::wrap(unsafe { mlirAttributeParseGet(context(), string_ref(&terminated[..text.len()])) })
    }

    /// A string, or a symbol's name.
    pub fn try_string(self) -> Option<String> {
        unsafe {
            if mlirAttributeIsAFlatSymbolRef(self.raw()) {
                return Some(owned(mlirFlatSymbolRefAttrGetValue(self.raw())));
            }
            mlirAttributeIsAString(self.raw()).then(|| owned(mlirStringAttrGetValue(self.raw())))
        }
    }

    pub fn as_string(self) -> String {
        self.try_string().expect("a string")
    }

    /// A number's low bits, zero-extended.
    pub fn try_bits(self) -> Option<u64> {
        let mut bits = 0;
        unsafe { hetcNumberBits(self.raw(), &mut bits) }.then_some(bits)
    }

    pub fn as_i64(self) -> i64 {
        self.try_bits().expect("a number") as i64
    }

    pub fn as_type(self) -> Type {
        assert!(unsafe { mlirAttributeIsAType(self.raw()) });
        Type::wrap(unsafe { mlirTypeAttrGetValue(self.raw()) })
    }

    pub fn as_array(self) -> Vec<Attr> {
        assert!(unsafe { mlirAttributeIsAArray(self.raw()) });
        (0..unsafe { mlirArrayAttrGetNumElements(self.raw()) })
            .map(|position| Self::wrap(unsafe { mlirArrayAttrGetElement(self.raw(), position) }))
            .collect()
    }

    pub fn as_strings(self) -> Vec<String> {
        self.as_array().into_iter().map(Attr::as_string).collect()
    }

    pub fn as_bools(self) -> Vec<bool> {
        self.dense(mlirAttributeIsADenseBoolArray, mlirDenseBoolArrayGetElement)
    }

    pub fn as_bytes(self) -> Vec<u8> {
        self.dense(mlirAttributeIsADenseI8Array, mlirDenseI8ArrayGetElement)
            .into_iter()
            .map(|byte| byte as u8)
            .collect()
    }

    pub fn as_i32s(self) -> Vec<i32> {
        self.dense(mlirAttributeIsADenseI32Array, mlirDenseI32ArrayGetElement)
    }

    pub fn as_i64s(self) -> Vec<i64> {
        self.dense(mlirAttributeIsADenseI64Array, mlirDenseI64ArrayGetElement)
    }

    fn dense<T>(
        self,
        is_kind: unsafe extern "C" fn(MlirAttribute) -> bool,
        element: unsafe extern "C" fn(MlirAttribute, isize) -> T,
    ) -> Vec<T> {
        unsafe {
            assert!(is_kind(self.raw()));
            (0..mlirDenseArrayGetNumElements(self.raw())).map(|position| element(self.raw(), position)).collect()
        }
    }
}

impl Location {
    pub fn new(file: &str, line: u32, column: u32) -> Self {
        Self::wrap(unsafe { mlirLocationFileLineColGet(context(), string_ref(file), line, column) })
    }

    pub fn unknown() -> Self {
        Self::wrap(unsafe { mlirLocationUnknownGet(context()) })
    }

    pub fn position(self) -> Option<Position> {
        let raw = self.raw();
        unsafe {
            mlirLocationIsAFileLineColRange(raw).then(|| Position {
                file: owned(mlirIdentifierStr(mlirLocationFileLineColRangeGetFilename(raw))),
                line: mlirLocationFileLineColRangeGetStartLine(raw) as u32,
                column: mlirLocationFileLineColRangeGetStartColumn(raw) as u32,
            })
        }
    }
}
