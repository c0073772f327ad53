//! Where a place lies in its buffer.

use hetc_abi::{Element, MAX_ARRAY_SIZE};
use hetc_dialects::par::Address;
use hetc_dialects::{Builder, Kind, Predicate, Value};

/// A buffer is a row-major array of records. A view starts at one record, or inside one.
#[derive(Clone, Debug)]
pub struct View {
    pub buffer: Value,
    pub element: Element,
    /// The buffer's shape, and where the view starts on each of those axes.
    axes: Vec<Value>,
    start: Vec<Value>,
    /// The size of a record, if it is a struct.
    struct_bytes: Option<u64>,
    /// The offset within a struct, as counts of units of so many bytes.
    inside: Vec<(Value, u64)>,
    dims: Vec<Dim>,
    /// Whether the view is all of its buffer.
    pub is_whole: bool,
}

#[derive(Clone, Copy, Debug)]
struct Dim {
    size: Value,
    /// The buffer's axis along which it steps, or `None` within a struct.
    axis: Option<usize>,
    stride: Value,
}

impl View {
    pub fn whole(b: Builder, buffer: Value, element: Element, shape: &[Value]) -> Self {
        Self {
            buffer,
            axes: shape.to_vec(),
            start: vec![b.i64(0); shape.len()],
            struct_bytes: matches!(element, Element::Struct(_)).then(|| element.bytes()),
            inside: Vec::new(),
            dims: one_for_each_axis(b, shape, 0),
            element,
            is_whole: true,
        }
    }

    pub fn allocate(b: Builder, name: &str, element: Element, shape: &[Value]) -> Self {
        Self::whole(b, b.alloc(name, shape, element.bytes()), element, shape)
    }

    pub fn shape(&self) -> Vec<Value> {
        self.dims.iter().map(|dim| dim.size).collect()
    }

    /// Whether the view is all of a buffer that this function allocated.
    pub fn is_local(&self) -> bool {
        self.is_whole && self.buffer.defined_by(Kind::Alloc).is_some()
    }

    pub fn index(&self, b: Builder, index: Value) -> Self {
        let mut part = self.advanced(b, index);
        part.dims.remove(0);
        part
    }

    pub fn slice(&self, b: Builder, low: Value, high: Value) -> Self {
        let mut part = self.advanced(b, low);
        part.dims[0].size = b.minus(high, low);
        part.is_whole = self.is_whole && part.dims[0].size == self.dims[0].size;
        part
    }

    pub fn field(&self, b: Builder, position: usize) -> Self {
        let Element::Struct(record) = &self.element else { unreachable!("the verifier allows only structs") };
        let (field, offset) = record.offsets().nth(position).expect("the verifier knows the fields");
        let shape: Vec<_> = field.shape.iter().map(|size| b.i64(*size as i64)).collect();
        let inside = [&self.inside[..], &[(b.i64(1), offset)]].concat();
        Self { element: field.element.clone(), inside, dims: packed(b, &shape, None), is_whole: false, ..self.clone() }
    }

    pub fn reshape(&self, b: Builder, shape: &[Value]) -> Self {
        let mut view = self.clone();
        let Some(first) = self.dims[0].axis else { return Self { dims: packed(b, shape, None), ..view } };
        let (axes, start) = (view.axes.split_off(first), view.start.split_off(first));
        if self.shape() == axes {
            // Whole axes can be cut anew, which keeps the indices apart for the dependence analysis.
            view.axes.extend(shape);
            view.start.resize(view.axes.len(), b.i64(0));
            view.dims = one_for_each_axis(b, shape, first);
        } else {
            view.axes.push(b.product(&axes));
            view.start.push(b.linearize(&start, &axes));
            view.dims = packed(b, shape, Some(first));
        }
        view
    }

    /// The address of a view of one scalar.
    pub fn address(&self, b: Builder) -> Address {
        let mut address = Address::new(self.buffer, &self.start, &self.axes);
        if let Some(struct_bytes) = self.struct_bytes {
            address.indices.push(self.offset_inside(b, self.element.bytes()));
            address.shape.push(b.i64((struct_bytes / self.element.bytes()) as i64));
        }
        address
    }

    /// The view's first byte, and the one after its last.
    pub fn byte_range(&self, b: Builder) -> (Value, Value) {
        let record_bytes = b.i64(self.struct_bytes.unwrap_or(self.element.bytes()) as i64);
        let start = b.plus(b.times(b.linearize(&self.start, &self.axes), record_bytes), self.offset_inside(b, 1));
        (start, b.plus(start, b.times(b.product(&self.shape()), b.i64(self.element.bytes() as i64))))
    }

    /// Whether the view covers its axes, so that another of its kind and rank is the same or apart.
    pub fn is_aligned(&self) -> bool {
        self.dims.iter().all(|dim| dim.axis.is_some_and(|axis| self.axes[axis] == dim.size))
    }

    fn offset_inside(&self, b: Builder, unit: u64) -> Value {
        self.inside
            .iter()
            .fold(b.i64(0), |sum, (count, bytes)| b.plus(sum, b.times(*count, b.i64((bytes / unit) as i64))))
    }

    fn advanced(&self, b: Builder, by: Value) -> Self {
        let mut part = Self { is_whole: false, ..self.clone() };
        let step = b.times(by, self.dims[0].stride);
        match self.dims[0].axis {
            Some(axis) => part.start[axis] = b.plus(self.start[axis], step),
            None => part.inside.push((step, self.element.bytes())),
        }
        part
    }
}

pub fn check_sizes(b: Builder, sizes: &[Value]) {
    for size in sizes {
        b.check(b.compare(Predicate::Sge, *size, b.i64(0)), "the size {} is negative", &[*size]);
        b.check(
            b.compare(Predicate::Sle, *size, b.i64(MAX_ARRAY_SIZE)),
            "the array is too large: a size is {}",
            &[*size],
        );
    }
}

fn one_for_each_axis(b: Builder, shape: &[Value], first: usize) -> Vec<Dim> {
    (first..).zip(shape).map(|(axis, size)| Dim { size: *size, axis: Some(axis), stride: b.i64(1) }).collect()
}

fn packed(b: Builder, shape: &[Value], axis: Option<usize>) -> Vec<Dim> {
    (0..shape.len()).map(|at| Dim { size: shape[at], axis, stride: b.product(&shape[at + 1..]) }).collect()
}
