//! What is known of particular drivers, where Vulkan has no way to ask. Of any other, the least is assumed.

use ash::vk::DriverId;
use hetc_abi::shader::Setting;
use hetc_abi::{Failure, Kernel};

use super::Context;

/// Mesa's lavapipe silently ends a thread's loops after this many iterations in all.
const LAVAPIPE_ITERATIONS: u32 = 65535;
/// It also ignores conditions at a depth of 80, and adds levels of its own.
const LAVAPIPE_NESTING: u32 = 60;
/// It keeps several threads' arrays on one stack, and does not notice when that overflows.
const LAVAPIPE_PRIVATE_BYTES: u64 = 128 << 10;
/// NVIDIA's driver 580 fails, without a reason, at 16,000. It runs 8,000.
const NVIDIA_PRIVATE_BYTES: u64 = 16_000 - 16;
/// CUDA's limit. Vulkan states none, and a driver need not survive more.
const MAX_PRIVATE_BYTES: u64 = 512 << 10;

impl Context {
    pub fn is_lavapipe(&self) -> bool {
        self.card.driver == DriverId::MESA_LLVMPIPE
    }

    /// Refuses a kernel that is beyond this device.
    pub fn admit(&self, kernel: &Kernel) -> Result<(), Failure> {
        self.card.adapter.admit(self.name, &Kernel { shared_bytes: kernel.shader.shared_bytes, ..kernel.clone() })?;
        let private_bytes = match self.card.driver {
            DriverId::MESA_LLVMPIPE => LAVAPIPE_PRIVATE_BYTES,
            DriverId::NVIDIA_PROPRIETARY => NVIDIA_PRIVATE_BYTES,
            _ => MAX_PRIVATE_BYTES,
        };
        if kernel.private_bytes > private_bytes {
            return Err(self.beyond(kernel, private_bytes, "bytes of arrays in one thread"));
        }
        if self.is_lavapipe() && kernel.shader.nesting > LAVAPIPE_NESTING {
            return Err(self.beyond(kernel, LAVAPIPE_NESTING.into(), "nested branches and loops"));
        }
        Ok(())
    }

    pub fn loops_were_cut(&self, kernel: &Kernel) -> Failure {
        self.beyond(kernel, LAVAPIPE_ITERATIONS.into(), "loop iterations in one thread")
    }

    /// `alarm` and `tables` are addresses.
    pub fn setting(&self, setting: Setting, alarm: u64, tables: u64) -> u64 {
        let is_nvidia = self.card.driver == DriverId::NVIDIA_PROPRIETARY;
        match setting {
            Setting::FusesFma => is_nvidia.into(),
            Setting::HasWarps => (is_nvidia && self.card.subgroup_size == 32).into(),
            Setting::RoundsCorrectly | Setting::Oversimplifies => self.is_lavapipe().into(),
            Setting::LoopAlarm => alarm,
            Setting::Tables => tables,
        }
    }

    fn beyond(&self, Kernel { file, line, .. }: &Kernel, limit: u64, unit: &str) -> Failure {
        let (name, description) = (self.name, &self.card.adapter.description);
        Failure::Device(format!("{file}:{line}: this exceeds the limit of {limit} {unit} on `{name}` ({description})"))
    }
}
