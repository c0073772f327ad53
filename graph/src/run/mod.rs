//! Calls the app, round by round.

mod arguments;
mod border;
mod exchange;
mod settings;

use std::time::Instant;

use arguments::Arguments;
use exchange::Exchange;
use hetc_abi::Array;
pub use settings::Settings;

use crate::app::App;
use crate::cells;
use crate::fragment::Fragment;
use crate::machine::{Machine, Operand};
use crate::team::Team;
use crate::{Result, bad};

/// An app and a fragment, on a device.
pub struct Engine<'a> {
    app: &'a App<'a>,
    machine: &'a Machine<'a>,
    team: &'a Team<'a>,
    arguments: Arguments,
    exchange: Option<Exchange>,
    inner: usize,
}

pub struct Outcome {
    /// It starts with those of the inner vertices. It is still on the device.
    pub values: Operand,
    pub seconds: f64,
    /// What this rank sent in each round.
    pub bytes_sent: Vec<u64>,
}

impl<'a> Engine<'a> {
    /// Takes the fragment's edges and borders.
    pub fn new(
        app: &'a App,
        machine: &'a Machine,
        team: &'a Team,
        fragment: &mut Fragment,
        settings: Settings,
    ) -> Result<Self> {
        let exchange = (team.ranks > 1).then(|| Exchange::new(fragment, app, machine)).transpose()?;
        let settings = settings.locate_vertices(fragment, team)?;
        let arguments = Arguments::new(app, machine, fragment, settings)?;
        Ok(Self { app, machine, team, arguments, exchange, inner: fragment.inner })
    }

    pub fn run(&mut self) -> Result<Outcome> {
        self.team.meet()?;
        let start = Instant::now();
        self.arguments.reset(self.app, self.machine)?;
        if let Some(exchange) = &mut self.exchange {
            exchange.reset(self.machine)?;
        }
        let mut bytes_sent = Vec::new();
        loop {
            let (goes_on, bytes) = self.round(bytes_sent.len())?;
            bytes_sent.push(bytes);
            if !goes_on {
                break;
            }
        }
        let values = match self.app.assemble {
            Some(assemble) => self.machine.call_keeping(&assemble.name, &self.arguments.of(assemble))?.remove(0),
            None => self.arguments.take("value"),
        };
        self.team.meet()?;
        let seconds = start.elapsed().as_secs_f64();
        self.arguments.retain(|name| !self.app.parameter(name).is_some_and(|parameter| parameter.mutable));
        let count = values.shape()?[0];
        if count < self.inner as u64 {
            return Err(bad(format!("`assemble` gave {count} values for {} inner vertices", self.inner)));
        }
        Ok(Outcome { values, seconds, bytes_sent })
    }

    /// Gives whether another round follows, and the bytes sent.
    fn round(&mut self, round: usize) -> Result<(bool, u64)> {
        let (app, machine) = (self.app, self.machine);
        self.arguments.set("round", Operand::Bits(round as u64));
        let entry = if round == 0 { app.peval } else { app.inceval };
        let results = machine.call(&entry.name, &self.arguments.of(entry))?;
        let (mut has_updates, mut bytes_sent) = (false, 0);
        if let Some(exchange) = &mut self.exchange {
            let synchronised = exchange.synchronise(self.arguments.get("value"), round == 0, machine, self.team)?;
            (has_updates, bytes_sent) = (synchronised.has_updates, synchronised.bytes_sent);
            self.arguments.set("updated", machine.hold_numbers(&synchronised.updated)?);
        }
        let wants_more = results.first().map_or(has_updates, |flag| flag.bytes[0] != 0);

        let sum = app.parameter("total").map(|_| machine.read(&self.arguments.take("sum"))).transpose()?;
        let vote = [sum.as_ref().map_or(&[][..], |sum| &sum.bytes), &[wants_more.into()]].concat();
        let votes = self.team.share(vote)?;
        if let Some(mut total) = sum {
            add_up(&mut total, &votes)?;
            self.arguments.set("sum", machine.zeros(&total.element, &total.shape)?);
            self.arguments.set("total", machine.hold(total)?);
        }
        Ok((votes.iter().any(|vote| vote.last() == Some(&1)), bytes_sent))
    }
}

/// Every rank adds in the same order, and so gets the same bits.
fn add_up(total: &mut Array, votes: &[Vec<u8>]) -> Result<()> {
    let length = total.bytes.len();
    if votes.iter().any(|vote| vote.len() != length + 1) {
        return Err(bad("`sum` must have the same size in every fragment"));
    }
    total.bytes.copy_from_slice(&votes[0][..length]);
    let width = total.element.bytes().max(1) as usize;
    for vote in &votes[1..] {
        let cells = cells::of(&total.element);
        for (total, part) in total.bytes.chunks_mut(width).zip(vote.chunks(width)) {
            cells.iter().for_each(|cell| cell.add(total, part));
        }
    }
    Ok(())
}
