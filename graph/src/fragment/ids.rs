//! The ids of a fragment's vertices, by local number.

/// Many graphs number their vertices without gaps. A run of such ids at the start takes no memory.
pub struct Ids {
    first: u64,
    consecutive: usize,
    rest: Vec<u64>,
    inner: usize,
}

impl Ids {
    /// The `inner` ids ascend, and so do the others.
    pub fn new(mut ids: Vec<u64>, inner: usize) -> Self {
        let first = ids.first().copied().unwrap_or(0);
        let consecutive = (0..).zip(&ids[..inner]).take_while(|&(step, id)| id - first == step).count();
        ids.drain(..consecutive);
        ids.shrink_to_fit();
        Self { first, consecutive, rest: ids, inner }
    }

    pub fn count(&self) -> usize {
        self.consecutive + self.rest.len()
    }

    pub fn of(&self, vertex: usize) -> u64 {
        vertex.checked_sub(self.consecutive).map_or_else(|| self.first + vertex as u64, |at| self.rest[at])
    }

    pub fn local_number(&self, id: u64) -> Option<usize> {
        if let Some(step) = id.checked_sub(self.first).filter(|&step| step < self.consecutive as u64) {
            return Some(step as usize);
        }
        let (inner, outer) = self.rest.split_at(self.inner - self.consecutive);
        let among = |ids: &[u64], start| ids.binary_search(&id).ok().map(|at| start + at);
        among(inner, self.consecutive).or_else(|| among(outer, self.inner))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_and_numbers_lead_to_each_other() {
        let cases: [(&[u64], usize); 4] =
            [(&[5, 6, 7, 9, 2, 10], 4), (&[5, 6, 7], 2), (&[u64::MAX - 1, u64::MAX, 0], 2), (&[3, 4], 0)];
        for (listed, inner) in cases {
            let ids = Ids::new(listed.to_vec(), inner);
            assert_eq!(Vec::from_iter((0..ids.count()).map(|vertex| ids.of(vertex))), listed);
            assert!(listed.iter().enumerate().all(|(vertex, &id)| ids.local_number(id) == Some(vertex)));
            assert_eq!([1, 8].map(|id| ids.local_number(id)), [None; 2]);
        }
    }
}
