//! A placed entry point as its author would draw it: kernels, the host's statements, and the copies between them.
//!
//! The plan asks for bytes wherever they are used, and most of those requests move nothing. [`flow`] finds the ones
//! that can, and [`describe`] puts them in words. Nothing here changes the program.

mod describe;
mod flow;

use std::collections::HashMap;

use hetc_dialects::{Kind, Module, Position};

pub struct TaskGraph {
    pub entry: String,
    /// In the program's order.
    pub nodes: Vec<Node>,
    pub edges: Vec<Edge>,
}

pub struct Node {
    pub position: Position,
    pub step: Step,
    /// The host's loops around it, outermost first, each with a number that no other has.
    pub within: Vec<(usize, Position)>,
}

pub enum Step {
    Argument(String),
    Kernel { reason: String, reads: Vec<String>, writes: Vec<String> },
    Host,
    Transfer { is_upload: bool, array: String, reason: String },
    Return,
}

/// One node uses what another left in an array.
pub struct Edge {
    pub from: usize,
    pub to: usize,
    pub array: String,
}

/// One for each entry point of a module whose transfers are placed.
pub fn task_graphs(module: Module) -> Vec<TaskGraph> {
    let tasks: HashMap<_, _> = module.items(Kind::Task).into_iter().map(|task| (task.symbol(), task)).collect();
    let graph = |entry| describe::graph(entry, &flow::trace(entry, &tasks), &tasks);
    module.items(Kind::Func).into_iter().filter(|function| function.has("signature")).map(graph).collect()
}
