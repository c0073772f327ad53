//! Replays a loop of short kernels as a graph, since launching them takes longer than running them.
//!
//! Commands run singly while a *window* of them is watched. If the window repeats itself, and both the host and the
//! GPU were quick with it, later commands are gathered for as long as they keep to the pattern. Each full batch goes as
//! one graph, with any words that changed. Whatever breaks the pattern first sends the gathered commands singly, so the
//! GPU always runs exactly what the program asked for.

use std::time::Instant;

use hetc_abi::Failure;

use super::PROBE_EVENT;
use super::streams::Streams;
use crate::gpu::driver::{Command, Graphs};

const WINDOW: usize = 64;
/// The least number of commands in a graph, and the longest period.
const BATCH: usize = WINDOW / 2;
/// The GPU is quick if it has run so many commands of a window by the time that the host has queued all.
const PROBED: usize = WINDOW / 4;
/// Recording a graph costs about what it would have saved on so many windows.
const WINDOWS_BEFORE_RECORDING: usize = 4;
/// Graphs are kept for good, so that no program spends its time on recording them again.
const MAX_GRAPHS: usize = 64;

#[derive(Default)]
pub struct Replay {
    window: Vec<Command>,
    window_start: Option<Instant>,
    /// Whether a probe found the GPU quick since the last interruption. Later ones may only find it behind.
    is_gpu_quick: bool,
    /// The windows since the last recording that a new graph would have served.
    missed_windows: usize,
    /// What each graph would run now.
    graphs: Vec<Vec<Command>>,
    /// Those that were recorded for loops.
    own: Vec<usize>,
    /// The graph that is being gathered for.
    pattern: Option<usize>,
    gathered: Vec<Command>,
}

impl Replay {
    /// The command is a launch or a fill.
    pub fn submit(&mut self, streams: &mut Streams, command: Command) -> Result<(), Failure> {
        if let Some(graph) = self.pattern {
            if is_alike(&command, &self.graphs[graph][self.gathered.len()]) {
                self.gathered.push(command);
                if self.gathered.len() < self.graphs[graph].len() {
                    return Ok(());
                }
                let batch = std::mem::take(&mut self.gathered);
                return self.replay(streams, graph, batch);
            }
            self.interrupt(streams)?;
        }
        streams.submit(&command)?;
        self.window.push(command);
        match self.window.len() {
            1 => self.window_start = Some(Instant::now()),
            PROBED if !self.is_gpu_quick => streams.driver.signal(PROBE_EVENT)?,
            WINDOW => {
                let window = std::mem::take(&mut self.window);
                self.pattern = self.graph_for(streams, &window)?;
            }
            _ => {}
        }
        Ok(())
    }

    /// Comes before any other use of the streams.
    pub fn interrupt(&mut self, streams: &mut Streams) -> Result<(), Failure> {
        (self.pattern, self.is_gpu_quick) = (None, false);
        self.window.clear();
        self.gathered.drain(..).try_for_each(|command| streams.submit(&command))
    }

    pub fn graph(&self, graph: usize) -> &[Command] {
        &self.graphs[graph]
    }

    /// A program can do without a graph that the driver has no room for.
    pub fn record(&mut self, graphs: &mut dyn Graphs, batch: &[Command]) -> Option<usize> {
        graphs.record(batch).ok()?;
        self.graphs.push(batch.to_vec());
        Some(self.graphs.len() - 1)
    }

    /// Revises the graph into the batch, and queues it.
    pub fn replay(&mut self, streams: &mut Streams, graph: usize, batch: Vec<Command>) -> Result<(), Failure> {
        for (position, (new, old)) in batch.into_iter().zip(&mut self.graphs[graph]).enumerate() {
            if let (Command::Launch(launch), Some(graphs)) = (&new, streams.driver.graphs())
                && new != *old
            {
                graphs.revise(graph, position, launch)?;
                *old = new;
            }
        }
        streams.replay(graph, &self.graphs[graph])
    }

    fn graph_for(&mut self, streams: &mut Streams, window: &[Command]) -> Result<Option<usize>, Failure> {
        let seconds_each = self.window_start.map_or(0.0, |start| start.elapsed().as_secs_f64()) / WINDOW as f64;
        self.is_gpu_quick = self.is_gpu_quick || streams.driver.has_happened(PROBE_EVENT)?;
        let graphs = streams.driver.graphs().filter(|it| self.is_gpu_quick && seconds_each < it.launch_bound_seconds());
        let Some((graphs, period)) = graphs.and_then(|graphs| Some((graphs, period(window)?))) else { return Ok(None) };
        // Whole periods from the window's end, so that the next command is like the first.
        let batch = &window[WINDOW - BATCH.next_multiple_of(period)..];
        let fits = |old: &Vec<_>| old.len() == batch.len() && batch.iter().zip(old).all(|(a, b)| is_alike(a, b));
        if let Some(graph) = self.own.iter().copied().find(|graph| fits(&self.graphs[*graph])) {
            return Ok(Some(graph));
        }
        self.missed_windows += 1;
        if self.missed_windows < WINDOWS_BEFORE_RECORDING || self.own.len() == MAX_GRAPHS {
            return Ok(None);
        }
        self.missed_windows = 0;
        Ok(self.record(graphs, batch).inspect(|graph| self.own.push(*graph)))
    }
}

/// Of the distances at which the commands are alike, the one with the fewest words to revise. `swap` doubles it.
fn period(window: &[Command]) -> Option<usize> {
    let pairs = |period| window.iter().zip(&window[period..]);
    let periods = (1..=BATCH).filter(|&period| pairs(period).all(|(a, b)| is_alike(a, b)));
    periods.min_by_key(|&period| pairs(period).take(BATCH).filter(|(a, b)| a != b).count())
}

/// Whether a graph's command can be revised into the other.
fn is_alike(first: &Command, second: &Command) -> bool {
    match (first, second) {
        (Command::Launch(a), Command::Launch(b)) => (a.kernel, a.groups, a.threads) == (b.kernel, b.groups, b.threads),
        _ => first == second,
    }
}
