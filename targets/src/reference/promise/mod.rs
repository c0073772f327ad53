//! Checks `@parallel` promises while their loops run in order.
//!
//! Each running promised loop has a [`Watch`], which sees every access and keeps a history for each scalar that
//! the loop may write. Addresses decide whether iterations meet. Whether they meet in a reduction is a matter of
//! spelling, which [`trace`] reads from the program. What `@reduce` names is not watched, and nothing tests that
//! its function is associative.

mod cell;
mod expression;
mod roles;
mod trace;
mod watch;

use std::rc::Rc;

use hetc_abi::Element;
use hetc_dialects::Op;
use rustc_hash::FxHashMap;

use super::machine::Flow;
use super::memory::{Address, Extent, Memory, Storage, for_each_scalar};
pub use expression::{selects_part, variable_name, written_variables};
use roles::{Site, Sites};
pub use watch::{Variable, Watch};

pub struct Promises {
    /// Those of the running frame, outermost first.
    pub watches: Vec<Watch>,
    sites: Sites,
}

impl Promises {
    pub fn new(functions: Rc<FxHashMap<String, Op>>) -> Self {
        Self { watches: Vec::new(), sites: Sites::new(functions) }
    }

    /// Numbers an operation that reads or writes.
    pub fn site(&mut self, op: Op) -> Site {
        self.sites.add(op)
    }

    pub fn begin_loop(&mut self, op: Op, low_and_step: (i64, i64), written: Vec<Variable>, reduced: Vec<Extent>) {
        self.watches.push(Watch::new(op, low_and_step, written, reduced));
    }

    pub fn end_iteration(&mut self) -> Flow {
        self.watches.last_mut().map_or(Ok(()), |watch| watch.end_iteration(&self.sites))
    }

    pub fn end_loop(&mut self) -> Flow {
        self.watches.pop().map_or(Ok(()), |watch| watch.end(&mut self.sites))
    }

    pub fn cloned(&mut self, source: Extent, storage: Storage) {
        self.watches.iter_mut().for_each(|watch| watch.cloned(source, storage));
    }

    #[inline]
    pub fn read(&mut self, address: Address, bits: u64, site: Site) -> Flow {
        self.each(|watch, sites| watch.read(address, bits, site, sites))
    }

    #[inline]
    pub fn write(&mut self, address: Address, bits: u64, site: Site) -> Flow {
        self.each(|watch, sites| watch.write(address, bits, site, sites))
    }

    pub fn atomic(&mut self, address: Address, bits: u64, site: Site) -> Flow {
        self.each(|watch, sites| watch.atomic(address, bits, site, sites))
    }

    /// Comes before the bytes move.
    pub fn copy(&mut self, source: Extent, target: Address, element: &Element, memory: &Memory, site: Site) -> Flow {
        self.each(|watch, sites| {
            for_each_scalar(element, 0, source.length, &mut |offset, length| {
                let (from, to) = (source.start.plus(offset), target.plus(offset));
                if watch.origin(from) == to {
                    return Ok(());
                }
                let bits = memory.load(Extent { start: from, length });
                watch.read(from, bits, site, sites)?;
                watch.write(to, bits, site, sites)
            })
        })
    }

    /// Comes before the bytes move.
    pub fn swap(&mut self, lhs: Extent, rhs: Address, element: &Element, memory: &Memory, site: Site) -> Flow {
        self.each(|watch, sites| {
            for_each_scalar(element, 0, lhs.length, &mut |offset, length| {
                let (a, b) = (lhs.start.plus(offset), rhs.plus(offset));
                let [a_bits, b_bits] = [a, b].map(|start| memory.load(Extent { start, length }));
                watch.read(a, a_bits, site, sites)?;
                watch.read(b, b_bits, site, sites)?;
                watch.write(a, b_bits, site, sites)?;
                watch.write(b, a_bits, site, sites)
            })
        })
    }

    #[inline]
    fn each(&mut self, mut action: impl FnMut(&mut Watch, &mut Sites) -> Flow) -> Flow {
        self.watches.iter_mut().try_for_each(|watch| action(watch, &mut self.sites))
    }
}
