//! Ordering things after what they depend on, without recursion.

use crate::limits;

pub struct Ordered {
    /// Every node, after those that it depends on except along a cycle.
    pub nodes: Vec<usize>,
    /// Each cycle as its steps: a node, and which of its edges leads on.
    pub cycles: Vec<Vec<(usize, usize)>>,
}

/// `edges[node]` lists what a node depends on.
pub fn order(edges: &[Vec<usize>]) -> Ordered {
    #[derive(Clone, Copy, PartialEq)]
    enum Visit {
        New,
        OnPath(usize),
        Done,
    }
    let mut ordered = Ordered { nodes: Vec::new(), cycles: Vec::new() };
    let mut visits = vec![Visit::New; edges.len()];
    for start in 0..edges.len() {
        if visits[start] != Visit::New {
            continue;
        }
        visits[start] = Visit::OnPath(0);
        let mut path = vec![(start, 0)];
        while let Some(&(node, edge)) = path.last() {
            let top = path.len() - 1;
            match edges[node].get(edge).map(|&next| (next, visits[next])) {
                None => {
                    visits[node] = Visit::Done;
                    ordered.nodes.push(node);
                    path.pop();
                }
                Some((next, Visit::New)) => {
                    visits[next] = Visit::OnPath(path.len());
                    path.push((next, 0));
                }
                Some((_, Visit::OnPath(first))) if ordered.cycles.len() < limits::ERRORS => {
                    ordered.cycles.push(path[first..].to_vec());
                    path[top].1 += 1;
                }
                Some(_) => path[top].1 += 1,
            }
        }
    }
    ordered
}
