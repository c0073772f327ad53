// The words of a call's arguments and results.
//
// SAFETY: each unsafe function here needs arguments and results of the types that the entry point declares, in its
// order, and the arguments' memory still borrowed.

use std::ptr;

use super::argument::{InOut, Input, Location};
use super::array::{Array, check_shape};
use super::device_array::DeviceArray;
use super::element::{Element, repair};
use super::error::{Error, Result};
use super::library::{Handle, c_text};
use super::plan::{Call, KeepFastest, Plan};

const HOST: u64 = 0;
const ARRAY: u64 = 1;

pub(super) struct Arguments {
    entry: u64,
    words: Vec<u64>,
    written: Vec<Written>,
}

// Host memory that the call may write.
struct Written {
    start: *mut u8,
    length: usize,
    repair: unsafe fn(*mut u8, usize),
}

pub(super) struct Results<'a, const WORDS: usize> {
    plan: &'a Plan,
    words: [u64; WORDS],
    taken: usize,
}

impl Arguments {
    pub(super) fn new(entry: u64, most_words: usize) -> Self {
        Self { entry, words: Vec::with_capacity(most_words), written: Vec::new() }
    }

    // `T` is a scalar.
    pub(super) unsafe fn scalar<T: Element>(mut self, value: T) -> Self {
        let mut word = 0u64;
        unsafe { ptr::from_mut(&mut word).cast::<T>().write(value) };
        self.words.push(word);
        self
    }

    pub(super) fn input<T: Element, const RANK: usize>(self, name: &str, from: impl Input<T, RANK>) -> Result<Self> {
        self.add(name, from.locate())
    }

    pub(super) fn in_out<T: Element, const RANK: usize>(mut self, name: &str, to: impl InOut<T, RANK>) -> Result<Self> {
        let location = to.locate();
        if let Location::Host { start, length, .. } = location {
            self.written.push(Written { start, length, repair: repair::<T> });
        }
        self.add(name, location)
    }

    pub(super) unsafe fn call<const WORDS: usize>(self, plan: &Plan, keeps: bool) -> Result<Results<'_, WORDS>> {
        let (Handle { library, id }, mut words) = (&*plan.handle, [0; WORDS]);
        let arguments = self.words.as_ptr();
        let status = unsafe { (library.plan_call)(*id, self.entry, arguments, keeps.into(), words.as_mut_ptr()) };
        self.written.iter().for_each(|memory| unsafe { (memory.repair)(memory.start, memory.length) });
        library.check(status).map(|()| Results { plan, words, taken: 0 })
    }

    pub(super) unsafe fn submit<R, const WORDS: usize>(
        self,
        plan: &Plan,
        take: impl FnOnce(Results<'_, WORDS>) -> R,
    ) -> Result<Call<R>> {
        let (Handle { library, id }, mut words, mut call) = (&*plan.handle, [0; WORDS], 0);
        let arguments = self.words.as_ptr();
        library.check(unsafe { (library.plan_submit)(*id, self.entry, arguments, words.as_mut_ptr(), &mut call) })?;
        Ok(Call { results: take(Results { plan, words, taken: 0 }), handle: Handle { library, id: call } })
    }

    pub(super) unsafe fn warm_up(self, plan: &Plan) -> Result<()> {
        let Handle { library, id } = &*plan.handle;
        library.check(unsafe { (library.plan_warm_up)(*id, self.entry, self.words.as_ptr()) })
    }

    pub(super) unsafe fn keep_fastest(self, choice: KeepFastest<'_>) -> Result<()> {
        let (Handle { library, id }, list) = (&*choice.plan.handle, c_text(&choice.candidates.join(";"))?);
        let candidates = if choice.candidates.is_empty() { ptr::null() } else { list.as_ptr() };
        library.check(unsafe { (library.plan_keep_fastest)(*id, self.entry, self.words.as_ptr(), candidates) })
    }

    fn add<const RANK: usize>(mut self, name: &str, location: Location<RANK>) -> Result<Self> {
        match location {
            Location::Device(array) => self.words.extend([ARRAY, array]),
            Location::Host { start, length, shape } => {
                check_shape(length, &shape).map_err(|why| Error::BadInput(format!("argument `{name}`: {why}")))?;
                self.words.extend([HOST, start as u64]);
                self.words.extend(shape.map(|size| size as u64));
            }
        }
        Ok(self)
    }
}

impl<const WORDS: usize> Results<'_, WORDS> {
    pub(super) unsafe fn scalar<T: Element>(&mut self) -> T {
        let mut word = self.next();
        let value = ptr::from_mut(&mut word).cast::<T>();
        unsafe {
            T::repair(value);
            value.read()
        }
    }

    pub(super) unsafe fn record<T: Element>(&mut self) -> T {
        let array = unsafe { self.array::<T, 0>() };
        array[0]
    }

    // It never passes through the stack, which it might overflow.
    pub(super) unsafe fn large_record<T: Element>(&mut self) -> Box<T> {
        let one: Box<[T]> = Box::from(&*unsafe { self.array::<T, 0>() });
        unsafe { Box::from_raw(Box::into_raw(one).cast()) }
    }

    pub(super) unsafe fn array<T: Element, const RANK: usize>(&mut self) -> Array<T, RANK> {
        let address = self.next();
        unsafe { Array::adopt(self.plan.handle.library, address, std::array::from_fn(|_| self.next() as usize)) }
    }

    pub(super) unsafe fn device_array<T: Element, const RANK: usize>(&mut self) -> DeviceArray<T, RANK> {
        DeviceArray::adopt(self.plan, self.next())
    }

    fn next(&mut self) -> u64 {
        self.taken += 1;
        self.words[self.taken - 1]
    }
}
