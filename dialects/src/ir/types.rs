//! Types, and their relation to the language's element types.

use hetc_abi::{Element, Field, Scalar, Struct};
use melior::ir::{TypeLike, r#type::IntegerType};
use mlir_sys::*;

use super::{Attr, context::context, handle};

unsafe extern "C" {
    fn hetcBufferType(context: MlirContext) -> MlirType;
    fn hetcPlaceType(element: MlirType, rank: u32) -> MlirType;
    fn hetcPlaceParts(ty: MlirType, element: *mut MlirType, rank: *mut u32) -> bool;
    fn hetcStructType(title: MlirAttribute, names: MlirAttribute, fields: MlirType) -> MlirType;
    fn hetcStructParts(
        ty: MlirType,
        title: *mut MlirAttribute,
        names: *mut MlirAttribute,
        fields: *mut MlirType,
    ) -> bool;
}

handle!(Type, MlirType);

impl Type {
    pub fn int(bits: u32) -> Self {
        Self::wrap(unsafe { mlirIntegerTypeGet(context(), bits) })
    }

    pub fn bool() -> Self {
        Self::int(1)
    }

    pub fn i64() -> Self {
        Self::int(64)
    }

    pub fn index() -> Self {
        Self::wrap(unsafe { mlirIndexTypeGet(context()) })
    }

    pub fn buffer() -> Self {
        Self::wrap(unsafe { hetcBufferType(context()) })
    }

    /// The `code` dialect's type for a scalar.
    pub fn scalar(scalar: Scalar) -> Self {
        let bits = scalar.bytes() as u32 * 8;
        match scalar {
            Scalar::Bool => Self::bool(),
            Scalar::F16 => Self::wrap(unsafe { mlirF16TypeGet(context()) }),
            Scalar::Bf16 => Self::wrap(unsafe { mlirBF16TypeGet(context()) }),
            Scalar::F32 => Self::wrap(unsafe { mlirF32TypeGet(context()) }),
            Scalar::F64 => Self::wrap(unsafe { mlirF64TypeGet(context()) }),
            _ if scalar.is_unsigned() => Self::wrap(unsafe { mlirIntegerTypeUnsignedGet(context(), bits) }),
            _ => Self::int(bits),
        }
    }

    pub fn element(element: &Element) -> Self {
        let record = match element {
            Element::Scalar(scalar) => return Self::scalar(*scalar),
            Element::Struct(record) => record,
        };
        let names = Attr::strings(record.fields.iter().map(|field| &field.name));
        let fields: Vec<_> = record.fields.iter().map(|field| Self::field(field).raw()).collect();
        Self::wrap(unsafe {
            let fields = mlirTupleTypeGet(context(), fields.len() as isize, fields.as_ptr());
            hetcStructType(Attr::string(&record.name).raw(), names.raw(), fields)
        })
    }

    /// A `!code.place` of a scalar or struct type.
    pub fn place(element: Type, rank: usize) -> Self {
        Self::wrap(unsafe { hetcPlaceType(element.raw(), rank as u32) })
    }

    pub fn vector(element: Type, lanes: usize) -> Self {
        Self::wrap(unsafe { mlirVectorTypeGet(1, &(lanes as i64), element.raw()) })
    }

    pub fn function(inputs: &[Type], results: &[Type]) -> Self {
        let [inputs, results] = [inputs, results].map(|types| types.iter().map(|ty| ty.raw()).collect::<Vec<_>>());
        Self::wrap(unsafe {
            mlirFunctionTypeGet(
                context(),
                inputs.len() as isize,
                inputs.as_ptr(),
                results.len() as isize,
                results.as_ptr(),
            )
        })
    }

    /// A signless integer counts as signed.
    pub fn as_scalar(self) -> Option<Scalar> {
        let Some(integer) = self.as_integer() else {
            let floats = [Scalar::F32, Scalar::F64, Scalar::F16, Scalar::Bf16];
            return floats.into_iter().find(|scalar| Self::scalar(*scalar) == self);
        };
        let fits = |scalar: &Scalar| scalar.is_integer() && scalar.bytes() * 8 == u64::from(integer.width());
        let found = Scalar::ALL.into_iter().filter(fits).find(|scalar| scalar.is_unsigned() == integer.is_unsigned());
        found.or((integer.width() == 1).then_some(Scalar::Bool))
    }

    pub fn as_element(self) -> Option<Element> {
        let (mut title, mut names, mut fields) = (Attr::unit().raw(), Attr::unit().raw(), self.raw());
        if !unsafe { hetcStructParts(self.raw(), &mut title, &mut names, &mut fields) } {
            return self.as_scalar().map(Element::Scalar);
        }
        // The verifier has matched the names to the fields.
        let field = |(position, name)| Self::wrap(unsafe { mlirTupleTypeGetType(fields, position) }).as_field(name);
        let fields = (0..).zip(Attr::wrap(names).as_strings()).map(field).collect::<Option<_>>()?;
        Some(Element::Struct(Struct { name: Attr::wrap(title).as_string(), fields }))
    }

    /// A place's element type and rank.
    pub fn as_place(self) -> Option<(Type, usize)> {
        let (mut element, mut rank) = (self.raw(), 0);
        unsafe { hetcPlaceParts(self.raw(), &mut element, &mut rank) }.then(|| (Self::wrap(element), rank as usize))
    }

    /// A vector's element type and length.
    pub fn as_vector(self) -> Option<(Type, usize)> {
        let (element, shape) = self.melior().is_vector().then(|| self.shaped_parts())?;
        Some((element, shape.iter().product::<u64>() as usize))
    }

    /// The results of a function type.
    pub fn results(self) -> Vec<Type> {
        assert!(self.melior().is_function());
        (0..unsafe { mlirFunctionTypeGetNumResults(self.raw()) })
            .map(|position| Self::wrap(unsafe { mlirFunctionTypeGetResult(self.raw(), position) }))
            .collect()
    }

    /// A vector's element type, or else the type itself.
    pub fn lane(self) -> Type {
        self.as_vector().map_or(self, |(element, _)| element)
    }

    /// The type without its signedness, as it is below the `code` dialect.
    pub fn signless(self) -> Type {
        self.as_integer().map_or(self, |integer| Self::int(integer.width()))
    }

    pub fn is_integer(self) -> bool {
        self.melior().is_integer()
    }

    pub fn is_float(self) -> bool {
        unsafe { mlirTypeIsAFloat(self.raw()) }
    }

    pub fn is_buffer(self) -> bool {
        self == Self::buffer()
    }

    /// The width of an integer or a float.
    #[track_caller]
    pub fn bits(self) -> u32 {
        assert!(self.is_integer() || self.is_float());
        self.as_integer().map_or_else(|| unsafe { mlirFloatTypeGetWidth(self.raw()) }, |integer| integer.width())
    }

    /// The size in memory of a scalar or a vector.
    pub fn bytes(self) -> u64 {
        u64::from(self.lane().bits().div_ceil(8)) * self.as_vector().map_or(1, |(_, lanes)| lanes as u64)
    }

    fn melior(self) -> melior::ir::Type<'static> {
        unsafe { melior::ir::Type::from_raw(self.raw()) }
    }

    fn as_integer(self) -> Option<IntegerType<'static>> {
        self.is_integer().then(|| self.melior().try_into().ok())?
    }

    fn field(field: &Field) -> Self {
        let element = Self::element(&field.element);
        if field.shape.is_empty() {
            return element;
        }
        let shape: Vec<_> = field.shape.iter().map(|size| *size as i64).collect();
        Self::wrap(unsafe {
            mlirRankedTensorTypeGet(shape.len() as isize, shape.as_ptr(), element.raw(), mlirAttributeGetNull())
        })
    }

    fn as_field(self, name: String) -> Option<Field> {
        let (element, shape) = if self.melior().is_ranked_tensor() { self.shaped_parts() } else { (self, Vec::new()) };
        Some(Field { name, element: element.as_element()?, shape })
    }

    fn shaped_parts(self) -> (Type, Vec<u64>) {
        unsafe {
            let size = |axis| mlirShapedTypeGetDimSize(self.raw(), axis as isize) as u64;
            (
                Self::wrap(mlirShapedTypeGetElementType(self.raw())),
                (0..mlirShapedTypeGetRank(self.raw())).map(size).collect(),
            )
        }
    }
}

impl std::fmt::Display for Type {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.melior().fmt(f)
    }
}
