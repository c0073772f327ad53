//! What a driver says of one of its devices, and whether a kernel fits it.

use hetc_abi::{Failure, Feature, Kernel};

use super::driver::Driver;
use crate::{DeviceName, Program};

/// One way to reach GPUs.
pub struct Api {
    pub device: fn(u32) -> DeviceName,
    /// In the order of their numbers, with real GPUs first. A failure says what to install.
    pub adapters: fn() -> Result<Vec<Adapter>, Failure>,
    /// The index is that of one of the adapters.
    pub open: Open,
}

type Open = fn(u32, &Program) -> Result<Box<dyn Driver>, Failure>;

#[derive(Clone, Debug)]
pub struct Adapter {
    pub description: String,
    pub memory_bytes: u64,
    pub features: Vec<Feature>,
    /// Whether it is a GPU rather than software, and can run hetc's code: `auto` takes no other.
    pub is_real: bool,
    /// The limits on one group.
    pub max_threads: u64,
    pub max_shared_bytes: u64,
}

impl Adapter {
    /// Refuses a portable kernel that is beyond this device, which is called `name`.
    pub fn admit(&self, name: DeviceName, kernel: &Kernel) -> Result<(), Failure> {
        let Self { description, max_threads, max_shared_bytes, .. } = self;
        let Kernel { file, line, threads, shared_bytes, .. } = kernel;
        let device = format!("`{name}` ({description})");
        Err(Failure::Device(match kernel.needs.iter().find(|need| !self.features.contains(&need.feature)) {
            Some(need) => {
                format!("{}:{}: this line needs {}, which {device} lacks", need.file, need.line, need.feature)
            }
            None if threads > max_threads => {
                format!("{file}:{line}: a group has {threads} threads, and the limit on {device} is {max_threads}")
            }
            None if shared_bytes > max_shared_bytes => format!(
                "{file}:{line}: a group needs {shared_bytes} bytes of shared memory, \
                 and the limit on {device} is {max_shared_bytes}"
            ),
            None => return Ok(()),
        }))
    }
}

#[cfg(test)]
mod tests {
    use hetc_abi::Need;

    use super::*;

    #[test]
    fn a_refusal_names_the_line_and_what_is_lacking() {
        let adapter = Adapter {
            description: "Tiny".into(),
            memory_bytes: 1 << 20,
            features: vec![Feature::Int8],
            is_real: true,
            max_threads: 256,
            max_shared_bytes: 1024,
        };
        let need = |feature, line| Need { feature, file: "a.het".into(), line };
        let needs = vec![need(Feature::Int8, 4)];
        let fitting =
            Kernel { file: "a.het".into(), line: 3, threads: 256, shared_bytes: 1024, needs, ..Kernel::default() };
        let refusal = |kernel| adapter.admit(DeviceName::OpenCl(1), &kernel).err().map(|failure| failure.to_string());
        assert_eq!(refusal(fitting.clone()), None);
        assert_eq!(
            refusal(Kernel { needs: vec![need(Feature::Float64, 7)], ..fitting.clone() }).unwrap(),
            "a.het:7: this line needs f64, which `opencl:1` (Tiny) lacks"
        );
        assert!(refusal(Kernel { threads: 257, ..fitting.clone() }).unwrap().starts_with("a.het:3: a group has 257"));
        assert!(refusal(Kernel { shared_bytes: 1040, ..fitting }).unwrap().ends_with("is 1024"));
    }
}
