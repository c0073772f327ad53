//! A map whose insertions can be undone, a block at a time.

use std::{collections::HashMap, hash::Hash};

pub struct ScopedMap<K, V> {
    map: HashMap<K, V>,
    undo: Vec<(K, Option<V>)>,
}

pub struct Scope(usize);

impl<K, V> Default for ScopedMap<K, V> {
    fn default() -> Self {
        Self { map: HashMap::new(), undo: Vec::new() }
    }
}

impl<K: Clone + Eq + Hash, V> ScopedMap<K, V> {
    pub fn get(&self, key: &K) -> Option<&V> {
        self.map.get(key)
    }

    pub fn insert(&mut self, key: K, value: V) {
        let old = self.map.insert(key.clone(), value);
        self.undo.push((key, old));
    }

    pub fn enter(&self) -> Scope {
        Scope(self.undo.len())
    }

    pub fn leave(&mut self, scope: Scope) {
        for (key, old) in self.undo.drain(scope.0..).rev() {
            match old {
                Some(value) => self.map.insert(key, value),
                None => self.map.remove(&key),
            };
        }
    }
}
