//! CUDA graphs that are one chain of launches and fills.
//!
//! Each `unsafe` block here is a driver call on handles that [`Graph`] owns, in their context.

use std::ptr;

use cudarc::driver::sys::{self, CUDA_KERNEL_NODE_PARAMS, CUDA_MEMSET_NODE_PARAMS, CUgraph, CUgraphExec, CUgraphNode};
use hetc_abi::Failure;

use super::cards::{check, output};
use super::{Cuda, overlap};
use crate::gpu::driver::{Command, Graphs, Launch};

const RECORD: &str = "record a graph";

pub struct Graph {
    /// Kept, since its nodes name the executable's.
    source: CUgraph,
    nodes: Vec<CUgraphNode>,
    executable: CUgraphExec,
}

impl Graphs for Cuda {
    /// Several times what one launch takes.
    fn launch_bound_seconds(&self) -> f64 {
        15e-6
    }

    fn record(&mut self, commands: &[Command]) -> Result<(), Failure> {
        let source = output(RECORD, |graph| unsafe { sys::cuGraphCreate(graph, 0) })?;
        let mut graph = Graph { source, nodes: Vec::new(), executable: ptr::null_mut() };
        for command in commands {
            let kernel = if let Command::Launch(launch) = command { Some(self.describe(launch)?) } else { None };
            let node = output(RECORD, |node| match (command, &kernel) {
                (_, Some(kernel)) => unsafe { sys::cuGraphAddKernelNode_v2(node, source, ptr::null(), 0, kernel) },
                (&Command::Zero { address, bytes }, _) => unsafe {
                    let width = bytes as usize;
                    let fill = CUDA_MEMSET_NODE_PARAMS {
                        dst: address,
                        pitch: width,
                        value: 0,
                        elementSize: 1,
                        width,
                        height: 1,
                    };
                    sys::cuGraphAddMemsetNode(node, source, ptr::null(), 0, &fill, self.context)
                },
                _ => sys::CUresult::CUDA_ERROR_NOT_SUPPORTED,
            })?;
            graph.nodes.push(node);
        }
        for (pair, nodes) in commands.windows(2).zip(graph.nodes.windows(2)) {
            let is_early = matches!(pair, [Command::Launch(_), Command::Launch(it)] if self.starts_early[it.kernel]);
            check(RECORD, unsafe { overlap::connect(source, nodes[0], nodes[1], is_early) })?;
        }
        graph.executable = output(RECORD, |made| unsafe { sys::cuGraphInstantiateWithFlags(made, source, 0) })?;
        self.graphs.push(graph);
        Ok(())
    }

    fn revise(&mut self, graph: usize, position: usize, launch: &Launch) -> Result<(), Failure> {
        let (description, graph) = (self.describe(launch)?, &self.graphs[graph]);
        check("revise a graph", unsafe {
            sys::cuGraphExecKernelNodeSetParams_v2(graph.executable, graph.nodes[position], &description)
        })
    }

    fn replay(&mut self, graph: usize) -> Result<(), Failure> {
        check("launch a graph", unsafe { sys::cuGraphLaunch(self.graphs[graph].executable, self.streams.selected()) })
    }
}

impl Cuda {
    /// It points into the launch, whose counts are within CUDA's limits.
    pub(super) fn describe(&mut self, launch: &Launch) -> Result<CUDA_KERNEL_NODE_PARAMS, Failure> {
        Ok(CUDA_KERNEL_NODE_PARAMS {
            func: self.kernels[launch.kernel],
            gridDimX: launch.groups as u32,
            gridDimY: 1,
            gridDimZ: 1,
            blockDimX: launch.threads as u32,
            blockDimY: 1,
            blockDimZ: 1,
            sharedMemBytes: self.launch_shared_bytes(launch.kernel),
            kernelParams: self.point_at_parameters(launch)?,
            extra: ptr::null_mut(),
            kern: ptr::null_mut(),
            ctx: ptr::null_mut(),
        })
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        unsafe {
            if !self.executable.is_null() {
                sys::cuGraphExecDestroy(self.executable);
            }
            sys::cuGraphDestroy(self.source);
        }
    }
}
