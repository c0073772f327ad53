//! Who has each byte of a buffer.

use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Host,
    Device,
}

/// A copy of some of a buffer: one of the sides, or a further window on some GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Holder(u32);

/// Bytes that are not blank have one holder at least.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct State {
    /// A bit for each.
    holders: u64,
    /// Never written, so that either side can make the zeros for itself.
    pub is_blank: bool,
}

/// Each span's end and state, in order. Neighbours differ.
pub struct Spans(Vec<(u64, State)>);

impl Side {
    pub fn other(self) -> Self {
        if self == Self::Host { Self::Device } else { Self::Host }
    }
}

impl Holder {
    /// All but the sides.
    pub fn windows() -> impl Iterator<Item = Self> {
        (2..u64::BITS).map(Self)
    }
}

impl From<Side> for Holder {
    fn from(side: Side) -> Self {
        Self(side as u32)
    }
}

impl State {
    pub const BLANK: Self = Self { holders: 0, is_blank: true };

    pub fn written_by(holder: impl Into<Holder>) -> Self {
        Self { is_blank: false, ..Self::BLANK }.with(holder, true)
    }

    pub fn is_on(self, holder: impl Into<Holder>) -> bool {
        self.holders >> holder.into().0 & 1 != 0
    }

    /// Whether it was written, and the host lacks it.
    pub fn is_away(self) -> bool {
        !self.is_on(Side::Host) && !self.is_blank
    }

    pub fn with(self, holder: impl Into<Holder>, is_there: bool) -> Self {
        let bit = 1 << holder.into().0;
        Self { holders: if is_there { self.holders | bit } else { self.holders & !bit }, ..self }
    }

    pub fn without_gpus(self) -> Self {
        Self { holders: 0, ..self }.with(Side::Host, self.is_on(Side::Host))
    }
}

impl Spans {
    pub fn new(length: u64, state: State) -> Self {
        // An empty buffer stands in for each resident array during a call, so it takes no allocation.
        Self(if length == 0 { Vec::new() } else { vec![(length, state)] })
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// The parts of the spans that lie in `range`.
    pub fn within(&self, range: Range<u64>) -> impl Iterator<Item = (Range<u64>, State)> {
        let (first, mut start) = (self.0.partition_point(|(end, _)| *end <= range.start), range.start);
        self.0[first..].iter().map_while(move |&(end, state)| {
            let part = start..end.min(range.end);
            start = end;
            (!part.is_empty()).then_some((part, state))
        })
    }

    pub fn any(&self, test: impl Fn(State) -> bool) -> bool {
        self.within(0..u64::MAX).any(|(_, state)| test(state))
    }

    pub fn change(&mut self, range: Range<u64>, change: impl Fn(State) -> State) {
        if self.within(range.clone()).all(|(_, state)| change(state) == state) {
            return;
        }
        let (first, after) = (self.cut(range.start), self.cut(range.end));
        self.0[first..after].iter_mut().for_each(|(_, state)| *state = change(*state));
        self.0.dedup_by(|next, kept| {
            let is_same = next.1 == kept.1;
            if is_same {
                kept.0 = next.0;
            }
            is_same
        });
    }

    /// Makes a span end at this offset, and gives the position of the one after it.
    fn cut(&mut self, offset: u64) -> usize {
        if offset == 0 {
            return 0;
        }
        let at = self.0.partition_point(|(end, _)| *end < offset);
        if self.0[at].0 != offset {
            self.0.insert(at, (offset, self.0[at].1));
        }
        at + 1
    }
}
