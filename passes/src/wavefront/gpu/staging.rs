//! Moves windows to shared memory and back, with neighbouring threads on neighbouring elements.
//!
//! A flag beside each element says whether the tile has stored it, and only those go back. An access that is not
//! regular looks at run time whether its element is in the window.

use hetc_dialects::par::{Access, Address, source_name};
use hetc_dialects::plan::UNROLL;
use hetc_dialects::{Attr, Builder, Kind, Op, Predicate, Type, Value};

use super::THREADS;
use super::window::Window;
use crate::wavefront::tiling::Tile;

/// The most loads that a thread has in flight.
const BATCH: u64 = 8;
/// On an access while it is being copied: its number among those of the windows.
const NUMBER: &str = "window_access";

pub struct Staged<'a> {
    window: &'a Window,
    /// The window's place in the array, and its sizes.
    corner: Vec<Value>,
    sizes: Vec<Value>,
    count: u64,
    memory: Value,
    flags: Option<Value>,
}

impl<'a> Staged<'a> {
    pub fn load(b: Builder, window: &'a Window, tile: &Tile, thread: Value) -> Self {
        let (layout, reached) = (window.layout(&tile.tiling.sides), window.reached(&tile.tiling.sides));
        let starts = window.indices.iter().zip(&layout.start);
        let corner = starts.map(|(index, start)| b.plus(index.at(b, &tile.corner), b.i64(*start))).collect();
        let sizes: Vec<_> = layout.sizes.iter().map(|size| b.i64(*size)).collect();
        let memory = b.shared(&format!("{}_tile", source_name(window.lead.buffer())), &sizes, window.lead.ty);
        let flags = window.strays.as_ref().map(|_| b.shared("is_stored", &sizes, Type::bool()));
        let staged = Self { window, corner, sizes, count: reached.len() as u64, memory, flags };

        let turns = staged.count.div_ceil(THREADS as u64);
        let batches = turns.div_ceil(BATCH);
        let each = b.repeat(tile.trips(b, batches as i64), |b, batch| {
            let size = turns.div_ceil(batches) as i64;
            let first = b.plus(b.times(batch, b.i64(size * THREADS)), thread);
            let elements: Vec<_> = (0..size).map(|turn| b.plus(first, b.i64(turn * THREADS))).collect();
            let values: Vec<_> = elements.iter().map(|element| staged.fetch(b, *element, &reached)).collect();
            for (element, value) in elements.into_iter().zip(values) {
                b.when(b.less(element, b.i64(staged.count as i64)), |b| {
                    b.store(value, &staged.flat(b, memory, element));
                    flags.into_iter().for_each(|flags| _ = b.store(b.bool(false), &staged.flat(b, flags, element)));
                });
            }
        });
        each.op().set_attr(UNROLL, Attr::i64(1));
        staged
    }

    pub fn store(&self, b: Builder, tile: &Tile, thread: Value) {
        let Some(flags) = self.flags else { return };
        let each = b.repeat(tile.trips(b, self.count.div_ceil(THREADS as u64) as i64), |b, turn| {
            let element = b.plus(b.times(turn, b.i64(THREADS)), thread);
            let exists = b.less(element, b.i64(self.count as i64));
            let is_stored = b.or_zeros(exists, |b| vec![b.load(&self.flat(b, flags, element), Type::bool())])[0];
            b.when(is_stored, |b| {
                b.store(b.load(&self.flat(b, self.memory, element), self.window.lead.ty), &self.in_array(b, element));
            });
        });
        each.op().set_attr(UNROLL, Attr::i64(1));
    }

    fn fetch(&self, b: Builder, element: Value, reached: &[bool]) -> Value {
        let address = self.in_array(b, element);
        let is_needed = b.and(is_listed(b, reached, element), is_within(b, &address.indices, &address.shape));
        b.or_zeros(is_needed, |b| vec![b.load(&address, self.window.lead.ty)])[0]
    }

    fn flat(&self, b: Builder, buffer: Value, element: Value) -> Address {
        Address::new(buffer, &[element], &[b.i64(self.count as i64)])
    }

    fn in_array(&self, b: Builder, element: Value) -> Address {
        // Dividing 32 bits is far cheaper.
        let narrow = |value: &Value| b.convert(Kind::TruncI, *value, Type::int(32));
        let place = b.delinearize(narrow(&element), &self.sizes.iter().map(narrow).collect::<Vec<_>>());
        let index = |(at, corner): (Value, &Value)| b.plus(*corner, b.convert(Kind::ExtUI, at, Type::i64()));
        Address {
            indices: place.into_iter().zip(&self.corner).map(index).collect(),
            ..self.window.lead.address.clone()
        }
    }

    fn redirect(&self, access: &Access, is_regular: bool) {
        let b = Builder::before(access.op);
        let place: Vec<_> = access.address.indices.iter().zip(&self.corner).map(|(x, y)| b.minus(*x, *y)).collect();
        let flag = self.flags.map(|flags| Address::new(flags, &place, &self.sizes));
        let mut is_here = if is_regular { b.bool(true) } else { is_within(b, &place, &self.sizes) };
        if let Some(flag) = flag.as_ref().filter(|_| !is_regular && access.reads()) {
            is_here = b.or_zeros(is_here, |b| vec![b.load(flag, Type::bool())])[0];
        }
        let results = b.branch(is_here, |b, is_here| {
            let home = if is_here { Address::new(self.memory, &place, &self.sizes) } else { access.address.clone() };
            if access.reads() {
                return vec![b.load(&home, access.ty)];
            }
            b.store(access.op.operand(0), &home);
            flag.iter().filter(|_| is_here).for_each(|flag| _ = b.store(b.bool(true), flag));
            Vec::new()
        });
        access.op.replace_with(&results);
    }
}

/// Points the copies of the band's accesses in what `build` returns at their windows.
pub fn redirect(staged: &[Staged], build: impl FnOnce() -> Op) -> Op {
    let mut originals = Vec::new();
    for own in staged {
        originals.extend(own.window.regular.iter().map(|(op, _)| (*op, own, true)));
        originals.extend(own.window.strays.iter().flatten().map(|op| (*op, own, false)));
    }
    (0..).zip(&originals).for_each(|(number, (op, ..))| op.set_attr(NUMBER, Attr::i64(number)));
    let built = build();
    originals.iter().for_each(|(op, ..)| op.remove_attr(NUMBER));
    // Replacing a load changes the operands of later accesses.
    for op in built.descendants() {
        if let Some((number, access)) = op.attr(NUMBER).zip(Access::of(op)) {
            let (_, own, is_regular) = originals[number.as_i64() as usize];
            own.redirect(&access, is_regular);
        }
    }
    built
}

fn is_within(b: Builder, indices: &[Value], sizes: &[Value]) -> Value {
    b.all(indices.iter().zip(sizes).map(|(index, size)| b.compare(Predicate::Ult, *index, *size)))
}

/// `list[at]`, or false beyond its end. A warp's threads read one word of the table.
fn is_listed(b: Builder, list: &[bool], at: Value) -> Value {
    if !list.contains(&false) {
        return b.less(at, b.i64(list.len() as i64));
    }
    let (word, words) = (Type::int(32), list.len() / 32 + 1);
    let mut bytes: Vec<_> =
        list.chunks(8).map(|bits| bits.iter().rfold(0, |byte, bit| byte << 1 | u8::from(*bit))).collect();
    bytes.resize(4 * (words + 1), 0);
    let attrs = [("title", Attr::string("reached")), ("bytes", Attr::bytes(&bytes))];
    let (table, index) = (b.value(Kind::Table, &[], Type::buffer(), &attrs), b.shift_right(at, b.i64(5)));
    let bits = b.load(&Address::new(table, &[b.min(index, b.i64(words as i64))], &[b.i64(words as i64 + 1)]), word);
    let bit = b.shift_right(bits, b.convert(Kind::TruncI, b.and(at, b.i64(31)), word));
    b.equal(b.and(bit, b.int(word, 1)), b.int(word, 1))
}
