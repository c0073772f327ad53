//! The shape of a launch. Its threads are numbered group by group, with axis 0 fastest.

use hetc_dialects::code::ThreadPosition;

#[derive(Clone, Copy)]
pub struct Grid {
    pub groups: [u64; 3],
    pub threads: [u64; 3],
}

impl Grid {
    /// Saturates, since no run lasts that long.
    pub fn group_count(self) -> u64 {
        self.groups.into_iter().fold(1, u64::saturating_mul)
    }

    pub fn group_size(self) -> u64 {
        self.threads.iter().product()
    }

    pub fn position(self, thread: u64, kind: ThreadPosition, axis: usize) -> u64 {
        let [local, group] = self.ids(thread).map(|ids| ids[axis]);
        match kind {
            ThreadPosition::GlobalId => group * self.threads[axis] + local,
            ThreadPosition::LocalId => local,
            ThreadPosition::GroupId => group,
            ThreadPosition::GroupSize => self.threads[axis],
            ThreadPosition::GroupCount => self.groups[axis],
        }
    }

    /// As in "thread (3, 1) of group 2", without the trailing axes of size 1.
    pub fn describe(self, thread: u64) -> String {
        let text = |[x, y, z]: [u64; 3], sizes: [u64; 3]| match sizes {
            [_, 1, 1] => x.to_string(),
            [_, _, 1] => format!("({x}, {y})"),
            _ => format!("({x}, {y}, {z})"),
        };
        let [local, group] = self.ids(thread);
        format!("thread {} of group {}", text(local, self.threads), text(group, self.groups))
    }

    /// The local ids, and the group's.
    fn ids(self, thread: u64) -> [[u64; 3]; 2] {
        let split = |number: u64, [x, y, _]: [u64; 3]| [number % x, number / x % y, number / x / y];
        [split(thread % self.group_size(), self.threads), split(thread / self.group_size(), self.groups)]
    }
}
