//! A graph of what depends on what, within one function.

use std::collections::{HashMap, VecDeque};

use crate::Span;

pub type Node = usize;

/// Depends on nothing, ever.
pub const UNIFORM: Node = 0;
/// What differs between threads. The nodes of the parameters follow it.
pub const THREAD: Node = 1;

pub struct Graph {
    dependents: Vec<Vec<Node>>,
    notes: HashMap<Node, (Span, &'static str)>,
}

/// The nodes that depend on one source, each with the node through which it does.
pub struct Reached(Vec<Option<Node>>);

impl Graph {
    /// A graph with `inputs` nodes after [`THREAD`].
    pub fn new(inputs: usize) -> Self {
        Self { dependents: vec![Vec::new(); THREAD + 1 + inputs], notes: HashMap::new() }
    }

    pub fn size(&self) -> usize {
        self.dependents.len()
    }

    /// A new node, to which more dependences may be added.
    pub fn node(&mut self, causes: impl IntoIterator<Item = Node>) -> Node {
        let node = self.size();
        self.dependents.push(Vec::new());
        causes.into_iter().for_each(|cause| self.link(cause, node));
        node
    }

    /// A node that an error's explanation points to.
    pub fn noted(&mut self, cause: Node, span: Span, note: &'static str) -> Node {
        let node = self.node([cause]);
        self.notes.insert(node, (span, note));
        node
    }

    pub fn link(&mut self, cause: Node, dependent: Node) {
        if cause != UNIFORM {
            self.dependents[cause].push(dependent);
        }
    }

    pub fn reach(&self, source: Node) -> Reached {
        let mut through = vec![None; self.size()];
        through[source] = Some(source);
        let mut pending = VecDeque::from([source]);
        while let Some(node) = pending.pop_front() {
            for &dependent in &self.dependents[node] {
                if through[dependent].is_none() {
                    through[dependent] = Some(node);
                    pending.push_back(dependent);
                }
            }
        }
        Reached(through)
    }

    /// The notes on the way from a node back to the source that reached it.
    pub fn explain(&self, reached: &Reached, node: Node) -> Vec<(Span, &'static str)> {
        let path = std::iter::successors(Some(node), |&node| reached.0[node].filter(|&cause| cause != node));
        path.filter_map(|node| self.notes.get(&node).copied()).collect()
    }
}

impl Reached {
    pub fn contains(&self, node: Node) -> bool {
        self.0[node].is_some()
    }
}
