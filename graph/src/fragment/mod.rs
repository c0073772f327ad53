//! One rank's part of the graph.
//!
//! The ranks own consecutive ranges of ids. A fragment has every edge that touches its range. Its own, *inner*
//! vertices are numbered first, and then the *outer* ones that those edges reach, each in the order of their ids.

mod adjacency;
mod ids;
mod numbering;
mod partition;

use std::path::Path;

pub use adjacency::Csr;
use hetc_abi::{Array, Element};
pub use ids::Ids;
use numbering::Numbering;
use partition::Partition;

use crate::pages::{self, Pages, bytes_of, u64_at, u64s};
use crate::progress::Progress;
use crate::read::{self, Record};
use crate::team::Team;
use crate::{Result, bad};

/// Local numbers are `i32`.
const MOST_VERTICES: usize = i32::MAX as usize;

/// What an app takes. Nothing else is built.
#[derive(Default)]
pub struct Needs {
    pub outgoing: bool,
    pub incoming: bool,
    pub edge_data: Option<Element>,
    pub are_lengths: bool,
    pub vertex_data: Option<Element>,
}

pub struct Source<'a> {
    pub edges: &'a Path,
    pub vertices: Option<&'a Path>,
    pub is_directed: bool,
}

pub struct Fragment {
    pub ids: Ids,
    pub inner: usize,
    pub is_directed: bool,
    /// Of the whole graph.
    pub vertices: u64,
    pub edges: u64,
    pub outgoing: Option<Csr>,
    /// `None` in an undirected graph, where `outgoing` serves for both.
    pub incoming: Option<Csr>,
    pub vertex_data: Option<Array>,
    /// For each rank, the outer vertices that it owns.
    pub copies: Vec<Vec<u32>>,
    /// For each rank, the inner vertices that it has copies of, in its own order.
    pub originals: Vec<Vec<u32>>,
}

impl Fragment {
    pub fn load(source: &Source, needs: &Needs, team: &Team) -> Result<Self> {
        let progress = &Progress::new(team.rank == 0);
        let edge = &Record::of_edge(needs.edge_data.as_ref(), needs.are_lengths, source.is_directed);
        let vertex = &Record::of_vertex(needs.vertex_data.as_ref());
        if needs.vertex_data.is_some() && source.vertices.is_none() {
            return Err(bad("the app takes `data` for each vertex: give it in a file, with --vertices"));
        }
        let listed = source.vertices.map(|path| read::read(path, vertex, team, progress)).transpose()?;
        let listed = listed.unwrap_or_default().blocks;
        let rows = read::read(source.edges, edge, team, progress)?;
        pages::trim_heap();
        if rows.numbered_vertices > (MOST_VERTICES * team.ranks) as u64 {
            return Err(too_many_vertices(rows.numbered_vertices.div_ceil(team.ranks as u64)));
        }
        let edges = team.sum(rows.blocks.iter().map(|block| (block.len() / edge.bytes()) as u64).sum())?;

        let partition = Partition::new(&[(&rows.blocks, edge), (&listed, vertex)], rows.numbered_vertices, team)?;
        let blocks = partition.deal(rows.blocks, edge, team, progress)?;
        let listed = partition.deal(listed, vertex, team, progress)?;
        let numbered = partition.share_of(rows.numbered_vertices, team.rank);
        let numbering = Numbering::new(numbered, &[(&blocks, edge), (&listed, vertex)], progress)?;
        let numbering = numbering.with_inner(|id| partition.owner(id).cmp(&team.rank));
        let inner = numbering.inner.len();

        let vertex_data = match (&needs.vertex_data, source.vertices) {
            (Some(element), Some(path)) => Some(vertex_data(listed, element, &numbering, path)?),
            _ => None,
        };
        let blocks = numbering.renumber(blocks, edge, progress)?;
        let ids = Ids::new(numbering.into_ids(), inner);
        pages::trim_heap();
        let (outgoing, incoming) = adjacency::build(blocks, inner, needs, source.is_directed, progress)?;

        let mut copies = vec![Vec::new(); team.ranks];
        (inner..ids.count()).for_each(|outer| copies[partition.owner(ids.of(outer))].push(outer as u32));
        let request = |copies: &Vec<u32>| bytes_of(&Vec::from_iter(copies.iter().map(|&copy| ids.of(copy as usize))));
        let requests = team.exchange(copies.iter().map(request).collect())?;
        let local = |id| ids.local_number(id).expect("an edge goes to the owners of both ends") as u32;
        let originals = requests.iter().map(|request| u64s(request).map(local).collect()).collect();
        pages::trim_heap();
        let (vertices, is_directed) = (team.sum(inner as u64)?, source.is_directed);
        Ok(Self { ids, inner, is_directed, vertices, edges, outgoing, incoming, vertex_data, copies, originals })
    }
}

fn vertex_data(listed: Vec<Pages>, element: &Element, numbering: &Numbering, path: &Path) -> Result<Array> {
    let (width, inner) = (element.bytes() as usize, numbering.inner.len());
    let mut data = Array::zeros(element.clone(), vec![inner as u64])?;
    let mut is_given = pages::zeroed(inner)?;
    for record in listed.iter().flat_map(|block| block.chunks(8 + width)) {
        let id = u64_at(record, 0);
        let vertex = numbering.local(id) as usize;
        if std::mem::replace(&mut is_given[vertex], 1) == 1 {
            return Err(bad(format!("{}: vertex {id} is listed twice", path.display())));
        }
        data.bytes[vertex * width..][..width].copy_from_slice(&record[8..]);
    }
    match is_given.iter().position(|&is_given| is_given == 0) {
        Some(vertex) => Err(bad(format!("{}: vertex {} has no data", path.display(), numbering.inner_id(vertex)))),
        None => Ok(data),
    }
}

fn too_many_vertices(count: u64) -> hetc_abi::Failure {
    bad(format!("a fragment would have {count} vertices, and the limit is {MOST_VERTICES}: use more ranks"))
}

/// The ids in a block of records.
fn ids_in<'a>(block: &'a [u8], record: &Record) -> impl Iterator<Item = u64> + use<'a> {
    let id_bytes = 8 * record.ids;
    block.chunks(record.bytes()).flat_map(move |record| u64s(&record[..id_bytes]))
}
