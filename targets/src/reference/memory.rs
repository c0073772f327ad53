//! Storage, and the places within it.
//!
//! No function is recursive, so each operation that makes storage has at most one live result, and owns one
//! [`Storage`] in each frame. A large clone only borrows its source's bytes, until either of the two is
//! written or the source is released.

use std::mem;
use std::ops::Range;

use hetc_abi::{Bytes, Element, Failure};

/// Up to this many bytes, storage is copied at once and keeps its allocation.
pub const SMALL: usize = 256;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Storage(usize);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Address {
    pub storage: Storage,
    pub offset: usize,
}

impl Address {
    pub fn start(storage: Storage) -> Self {
        Self { storage, offset: 0 }
    }

    pub fn plus(self, bytes: usize) -> Self {
        Self { offset: self.offset + bytes, ..self }
    }
}

/// Some adjacent bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    pub start: Address,
    pub length: usize,
}

impl Extent {
    pub fn overlaps(self, other: Self) -> bool {
        let (a, b) = (self.range(), other.range());
        self.start.storage == other.start.storage && a.start.max(b.start) < a.end.min(b.end)
    }

    pub fn range(self) -> Range<usize> {
        self.start.offset..self.start.offset + self.length
    }
}

#[derive(Default)]
pub struct Memory {
    contents: Vec<Contents>,
    /// For each storage, those that borrow from it. A borrower never lends.
    borrowers: Vec<Vec<(Storage, Extent)>>,
}

enum Contents {
    Released,
    Owned(Bytes),
    Borrowed(Extent),
}

impl Memory {
    pub fn add_storage(&mut self) -> Storage {
        self.contents.push(Contents::Released);
        self.borrowers.push(Vec::new());
        Storage(self.contents.len() - 1)
    }

    pub fn adopt(&mut self, bytes: Bytes) -> Storage {
        let storage = self.add_storage();
        self.contents[storage.0] = Contents::Owned(bytes);
        storage
    }

    /// Gives up the contents, which must be `length` bytes.
    pub fn take(&mut self, storage: Storage, length: usize) -> Result<Bytes, Failure> {
        self.make_exclusive(Extent { start: Address::start(storage), length })?;
        match mem::replace(&mut self.contents[storage.0], Contents::Released) {
            Contents::Owned(bytes) => Ok(bytes),
            _ => Bytes::zeroed(0),
        }
    }

    pub fn set_to_zeros(&mut self, storage: Storage, length: usize) -> Result<(), Failure> {
        match &mut self.contents[storage.0] {
            Contents::Owned(bytes) if length <= SMALL && bytes.len() == length => bytes.fill(0),
            _ => {
                self.release(storage)?;
                self.contents[storage.0] = Contents::Owned(Bytes::zeroed(length as u64)?);
            }
        }
        Ok(())
    }

    pub fn set_to_clone(&mut self, storage: Storage, source: Extent) -> Result<(), Failure> {
        if source.length <= SMALL {
            self.set_to_zeros(storage, source.length)?;
            return self.copy(source, Address::start(storage));
        }
        self.release(storage)?;
        let loan = self.backing(source);
        self.borrowers[loan.start.storage.0].push((storage, loan));
        self.contents[storage.0] = Contents::Borrowed(loan);
        Ok(())
    }

    pub fn release(&mut self, storage: Storage) -> Result<(), Failure> {
        match mem::replace(&mut self.contents[storage.0], Contents::Released) {
            Contents::Released => {}
            Contents::Borrowed(loan) => self.end_loan(storage, loan),
            Contents::Owned(bytes) => {
                while let Some((borrower, loan)) = self.borrowers[storage.0].pop() {
                    if self.borrowers[storage.0].is_empty() && loan.length == bytes.len() {
                        self.contents[borrower.0] = Contents::Owned(bytes);
                        break;
                    }
                    self.contents[borrower.0] = Contents::Owned(Bytes::copied(&bytes[loan.range()])?);
                }
            }
        }
        Ok(())
    }

    #[inline]
    pub fn load(&self, scalar: Extent) -> u64 {
        match *self.bytes(scalar) {
            [a] => a.into(),
            [a, b] => u16::from_le_bytes([a, b]).into(),
            [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
            [a, b, c, d, e, f, g, h] => u64::from_le_bytes([a, b, c, d, e, f, g, h]),
            _ => unreachable!("a scalar has 1, 2, 4 or 8 bytes"),
        }
    }

    #[inline]
    pub fn store(&mut self, scalar: Extent, bits: u64) -> Result<(), Failure> {
        let (target, word) = (self.bytes_mut(scalar)?, bits.to_le_bytes());
        match target.len() {
            4 => target.copy_from_slice(&word[..4]),
            8 => target.copy_from_slice(&word),
            length => target.copy_from_slice(&word[..length]),
        }
        Ok(())
    }

    pub fn copy(&mut self, source: Extent, target: Address) -> Result<(), Failure> {
        let target = Extent { start: target, ..source };
        self.make_exclusive(target)?;
        let source = self.backing(source);
        if source.start.storage == target.start.storage {
            self.contents[target.start.storage.0].owned().copy_within(source.range(), target.start.offset);
        } else {
            let (from, to) = self.both(source, target);
            to.copy_from_slice(from);
        }
        Ok(())
    }

    /// The two must have one length, and not overlap.
    pub fn swap(&mut self, a: Extent, b: Extent) -> Result<(), Failure> {
        self.make_exclusive(a)?;
        self.make_exclusive(b)?;
        let (a, b) = self.both(a, b);
        a.swap_with_slice(b);
        Ok(())
    }

    #[inline]
    fn backing(&self, extent: Extent) -> Extent {
        match self.contents[extent.start.storage.0] {
            Contents::Borrowed(loan) => Extent { start: loan.start.plus(extent.start.offset), ..extent },
            _ => extent,
        }
    }

    #[inline]
    fn bytes(&self, extent: Extent) -> &[u8] {
        let extent = self.backing(extent);
        match &self.contents[extent.start.storage.0] {
            Contents::Owned(bytes) => &bytes[extent.range()],
            _ => unreachable!("storage outlives its last use and its borrowers"),
        }
    }

    #[inline]
    fn bytes_mut(&mut self, extent: Extent) -> Result<&mut [u8], Failure> {
        let index = extent.start.storage.0;
        if !self.borrowers[index].is_empty() || matches!(self.contents[index], Contents::Borrowed(_)) {
            self.make_exclusive(extent)?;
        }
        Ok(&mut self.contents[index].owned()[extent.range()])
    }

    fn both(&mut self, a: Extent, b: Extent) -> (&mut [u8], &mut [u8]) {
        let (first, second) = (a.start.storage.0, b.start.storage.0);
        if first == second {
            let bytes = self.contents[first].owned();
            return bytes.get_disjoint_mut([a.range(), b.range()]).expect("the caller refuses an overlap").into();
        }
        let [first, second] = self.contents.get_disjoint_mut([first, second]).expect("the storages differ");
        (&mut first.owned()[a.range()], &mut second.owned()[b.range()])
    }

    /// Ends every loan through which a write to `extent` would show.
    fn make_exclusive(&mut self, extent: Extent) -> Result<(), Failure> {
        let storage = extent.start.storage;
        if let Contents::Borrowed(loan) = self.contents[storage.0] {
            return self.replace_loan_with_copy(storage, loan);
        }
        while let Some(&(borrower, loan)) = self.borrowers[storage.0].iter().find(|(_, loan)| loan.overlaps(extent)) {
            self.replace_loan_with_copy(borrower, loan)?;
        }
        Ok(())
    }

    fn replace_loan_with_copy(&mut self, borrower: Storage, loan: Extent) -> Result<(), Failure> {
        self.contents[borrower.0] = Contents::Owned(Bytes::copied(self.bytes(loan))?);
        self.end_loan(borrower, loan);
        Ok(())
    }

    fn end_loan(&mut self, borrower: Storage, loan: Extent) {
        self.borrowers[loan.start.storage.0].retain(|&(other, _)| other != borrower);
    }
}

impl Contents {
    #[inline]
    fn owned(&mut self) -> &mut [u8] {
        match self {
            Self::Owned(bytes) => bytes,
            _ => unreachable!("storage is made exclusive before it is written"),
        }
    }
}

/// Visits the offset and length of each scalar in an array of `length` bytes at `start`.
pub fn for_each_scalar<E>(
    element: &Element,
    start: usize,
    length: usize,
    visit: &mut dyn FnMut(usize, usize) -> Result<(), E>,
) -> Result<(), E> {
    let stride = element.bytes().max(1) as usize;
    (start..start + length).step_by(stride).try_for_each(|start| match element {
        Element::Scalar(_) => visit(start, stride),
        Element::Struct(record) => record.offsets().try_for_each(|(field, offset)| {
            for_each_scalar(&field.element, start + offset as usize, field.bytes() as usize, visit)
        }),
    })
}
