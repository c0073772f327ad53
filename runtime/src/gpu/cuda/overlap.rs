//! Programmatic dependent launch: from sm_90, a kernel that waits for the earlier ones by itself may start early.
//!
//! The main module has the instructions as comments, so that older cards load it too.

use std::collections::HashSet;
use std::ffi::{CStr, CString, c_void};
use std::ptr;
use std::sync::LazyLock;

use cudarc::driver::sys::{self, CUDA_KERNEL_NODE_PARAMS, CUgraph, CUgraphNode, CUresult, CUstream};

const FROM_SM_90: &str = "//sm_90 ";
const OLD_HEADER: &str = ".version 7.0\n.target sm_70\n";
const NEW_HEADER: &str = ".version 8.0\n.target sm_90\n";

/// The module with those instructions turned on, and the names of the kernels that wait.
pub fn turn_on(ptx: &CStr) -> Option<(CString, HashSet<&str>)> {
    let text = ptx.to_str().ok().filter(|text| text.contains(OLD_HEADER))?;
    let waiting = text.split(".entry ").skip(1).filter(|kernel| kernel.contains("griddepcontrol.wait;"));
    let names = waiting.filter_map(|kernel| Some(kernel.split_once('(')?.0)).collect();
    Some((CString::new(text.replacen(OLD_HEADER, NEW_HEADER, 1).replace(FROM_SM_90, "")).ok()?, names))
}

/// # Safety
/// The description is of a kernel that waits, and its context and the stream's is the current one.
pub unsafe fn launch_early(kernel: &CUDA_KERNEL_NODE_PARAMS, stream: CUstream) -> CUresult {
    let mut attribute = sys::CUlaunchAttribute {
        id: sys::CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
        pad: [0; 4],
        value: sys::CUlaunchAttributeValue { programmaticStreamSerializationAllowed: 1 },
    };
    let configuration = sys::CUlaunchConfig {
        gridDimX: kernel.gridDimX,
        gridDimY: 1,
        gridDimZ: 1,
        blockDimX: kernel.blockDimX,
        blockDimY: 1,
        blockDimZ: 1,
        sharedMemBytes: kernel.sharedMemBytes,
        hStream: stream,
        attrs: &mut attribute,
        numAttrs: 1,
    };
    unsafe { sys::cuLaunchKernelEx(&configuration, kernel.func, kernel.kernelParams, ptr::null_mut()) }
}

/// Makes `later` follow `earlier` in a graph. Drivers before CUDA 12.3 cannot let it start early.
///
/// # Safety
/// Both are nodes of the graph. With `is_early` both are kernels, and the later one waits.
pub unsafe fn connect(graph: CUgraph, earlier: CUgraphNode, later: CUgraphNode, is_early: bool) -> CUresult {
    type Connect =
        unsafe extern "C" fn(CUgraph, *const CUgraphNode, *const CUgraphNode, *const c_void, usize) -> CUresult;
    // SAFETY: that is its signature, and cudarc keeps the library loaded.
    static WITH_EDGES: LazyLock<Option<Connect>> =
        LazyLock::new(|| unsafe { sys::culib().get(b"cuGraphAddDependencies_v2\0").ok().map(|found| *found) });
    /// A `CUgraphEdgeData` whose first port and whose type are both programmatic.
    const EDGE: [u8; 8] = [1, 0, 1, 0, 0, 0, 0, 0];
    match WITH_EDGES.filter(|_| is_early) {
        Some(connect) => unsafe { connect(graph, &earlier, &later, EDGE.as_ptr().cast(), 1) },
        None => unsafe { sys::cuGraphAddDependencies(graph, &earlier, &later, 1) },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_kernels_that_wait_start_early() {
        let module = |header: &str, prefix: &str| {
            let kernels = format!(".entry plain() {{ ret; }}\n.entry rows() {{\n{prefix}griddepcontrol.wait;\nret; }}");
            CString::new(format!("{header}{kernels}")).unwrap()
        };
        let ptx = module(OLD_HEADER, FROM_SM_90);
        assert_eq!(turn_on(&ptx), Some((module(NEW_HEADER, ""), ["rows"].into())));
        assert_eq!(turn_on(&module(".version 7.0\n.target sm_80\n", FROM_SM_90)), None);
    }
}
