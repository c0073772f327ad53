//! The table of a program's checks and prints. Compiled code reports only a number and the values.

use hetc_abi::{Message, MessageKind};
use hetc_dialects::{Kind, Module, Op};
use indexmap::IndexSet;

pub struct Messages(IndexSet<Message>);

impl Messages {
    pub fn of(module: Module) -> Self {
        Self(
            module
                .op()
                .descendants()
                .into_iter()
                .filter(|op| matches!(op.kind(), Kind::Check | Kind::Report | Kind::Print))
                .map(message)
                .collect(),
        )
    }

    pub fn all(&self) -> Vec<Message> {
        self.0.iter().cloned().collect()
    }

    pub fn number(&self, op: Op) -> usize {
        self.0.get_index_of(&message(op)).expect("every check and print is in the table")
    }

    pub fn most_values(&self) -> u64 {
        self.0.iter().map(|message| message.types.len() as u64).max().unwrap_or(0)
    }
}

fn message(op: Op) -> Message {
    let position = op.position().unwrap_or_default();
    Message {
        kind: match op.kind() {
            Kind::Print => MessageKind::Print,
            _ if op.has("input") => MessageKind::BadInput,
            _ => MessageKind::RunTimeError,
        },
        file: position.file,
        line: position.line,
        column: position.column,
        pieces: op.get("pieces").as_strings(),
        types: op.get("types").as_array().into_iter().filter_map(|ty| ty.as_type().as_scalar()).collect(),
    }
}
