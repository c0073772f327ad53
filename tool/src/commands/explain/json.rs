//! The explanation as one JSON object.

use hetc_dialects::Position;
use hetc_passes::{Explanation, FusionReport, Step};
use serde_json::{Value, json};

use super::{Loop, direction};

pub fn object(loops: &[Loop], explanation: &Explanation) -> Value {
    let (mut kernels, mut transfers) = (Vec::new(), Vec::new());
    for graph in &explanation.graphs {
        for node in &graph.nodes {
            let (entry, at) = (&graph.entry, place(&node.position));
            match &node.step {
                Step::Kernel { reason, reads, writes } => kernels
                    .push(json!({ "entry": entry, "at": at, "reads": reads, "writes": writes, "reason": reason })),
                Step::Transfer { is_upload, array, reason } => transfers.push(json!({
                    "entry": entry, "at": at, "direction": direction(*is_upload), "array": array, "reason": reason,
                })),
                Step::Argument(_) | Step::Host | Step::Return => {}
            }
        }
    }
    let fusion = |FusionReport { first, second, is_fused, reason }: &FusionReport| {
        let (first, second) = (place(first), place(second));
        json!({ "first": first, "second": second, "fused": is_fused, "reason": reason })
    };
    let fusions: Vec<_> = explanation.fusions.iter().map(fusion).collect();
    json!({ "loops": loops, "fusions": fusions, "kernels": kernels, "transfers": transfers })
}

fn place(Position { file, line, column }: &Position) -> Value {
    json!({ "file": file, "line": line, "column": column })
}
