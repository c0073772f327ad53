//! Replays what a program queues again and again between its waits, such as the kernels of one step of a model.
//!
//! The commands since the latest interruption are cut into *stretches*. One that keeps coming back in the same place
//! with few changes becomes a graph. The first stretches are short, so that the GPU has work while the host gathers the
//! next. All other commands go on to [`Replay`], which looks for loops.

use std::time::Instant;

use hetc_abi::Failure;

use super::replay::Replay;
use super::streams::Streams;
use crate::gpu::driver::Command;

/// So many commands go singly. Then each stretch is as long as all before it, up to the longest.
const LEAD: usize = 12;
const LONGEST: usize = 48;
const MAX_COMMANDS: usize = 1024;
/// Recording a graph costs about what it would have saved on so many.
const REPEATS_BEFORE_RECORDING: usize = 4;
/// Graphs are kept for good.
const MAX_GRAPHS_IN_A_PLACE: usize = 4;

#[derive(Default)]
pub struct Recurring {
    loops: Replay,
    places: Vec<Place>,
    /// The stretches since the latest interruption, and the commands before the present one.
    place: usize,
    before: usize,
    stretch: Vec<Command>,
    /// When the stretch began and on which stream, as long as it keeps to that.
    start: Option<(Instant, usize)>,
}

#[derive(Default)]
struct Place {
    graphs: Vec<usize>,
    /// The one that fitted last time. While it does, commands are held back.
    expected: Option<usize>,
    /// The last stretch that had no graph, and how many in a row were much like it.
    latest: Vec<Command>,
    repeats: usize,
}

impl Recurring {
    /// The command is a launch or a fill.
    pub fn submit(&mut self, streams: &mut Streams, command: Command) -> Result<(), Failure> {
        if streams.is_timed() || streams.driver.graphs().is_none() {
            return self.interrupt(streams).and_then(|()| streams.submit(&command));
        }
        if !(LEAD..MAX_COMMANDS).contains(&self.before) {
            self.before += 1;
            return self.loops.submit(streams, command);
        }
        if self.stretch.is_empty() {
            self.places.resize_with(self.places.len().max(self.place + 1), Place::default);
            self.start = Some((Instant::now(), streams.home()));
        }
        let fits = |graph| can_become(&self.loops.graph(graph)[self.stretch.len()], &command);
        if !self.places[self.place].expected.is_some_and(fits) {
            self.stop_gathering(streams)?;
            self.loops.submit(streams, command.clone())?;
            self.start = self.start.filter(|(_, stream)| *stream == streams.home());
        }
        self.stretch.push(command);
        if self.stretch.len() < self.before.min(LONGEST) {
            return Ok(());
        }
        let (stretch, place) = (std::mem::take(&mut self.stretch), self.place);
        (self.place, self.before) = (place + 1, self.before + stretch.len());
        let Some(graph) = self.places[place].expected else {
            self.learn(streams, place, stretch);
            return Ok(());
        };
        self.loops.interrupt(streams)?;
        self.loops.replay(streams, graph, stretch)
    }

    /// Comes before any other use of the streams.
    pub fn interrupt(&mut self, streams: &mut Streams) -> Result<(), Failure> {
        let sent = if self.stretch.is_empty() { Ok(()) } else { self.stop_gathering(streams) };
        (self.place, self.before) = (0, 0);
        self.stretch.clear();
        sent.and(self.loops.interrupt(streams))
    }

    fn stop_gathering(&mut self, streams: &mut Streams) -> Result<(), Failure> {
        match self.places[self.place].expected.take() {
            Some(_) => self.stretch.iter().try_for_each(|command| self.loops.submit(streams, command.clone())),
            None => Ok(()),
        }
    }

    /// A graph is one chain, and holds its commands back. So it suits no stretch that forked, or took the host long.
    fn learn(&mut self, streams: &mut Streams, place: usize, stretch: Vec<Command>) {
        let (place, Some(graphs)) = (&mut self.places[place], streams.driver.graphs()) else { return };
        let bound = graphs.launch_bound_seconds() * stretch.len() as f64;
        if self.start.is_none_or(|(start, _)| start.elapsed().as_secs_f64() > bound) {
            place.repeats = 0;
            return;
        }
        let fits =
            |old: &[Command]| old.len() == stretch.len() && old.iter().zip(&stretch).all(|(a, b)| can_become(a, b));
        let changes = place.latest.iter().zip(&stretch).filter(|(old, new)| old != new).count();
        place.repeats = if fits(&place.latest) && 2 * changes <= stretch.len() { place.repeats + 1 } else { 0 };
        place.expected = place.graphs.iter().copied().find(|graph| fits(self.loops.graph(*graph)));
        let has_room = place.graphs.len() < MAX_GRAPHS_IN_A_PLACE;
        if place.expected.is_none() && place.repeats == REPEATS_BEFORE_RECORDING && has_room {
            place.expected = self.loops.record(graphs, &stretch);
            place.graphs.extend(place.expected);
        }
        place.latest = stretch;
    }
}

/// Whether a graph's command can be revised into the other. A launch that is too large must fail by itself.
fn can_become(old: &Command, new: &Command) -> bool {
    match (old, new) {
        (Command::Launch(a), Command::Launch(b)) => {
            (a.kernel, a.threads) == (b.kernel, b.threads) && i32::try_from(b.groups).is_ok()
        }
        _ => old == new,
    }
}
