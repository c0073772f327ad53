//! The processors for which host code is compiled.

use super::machine;

/// What each level of the x86-64 psABI adds to the one before, under LLVM's names, as far as LLVM uses it unasked.
const X86_LEVELS: [(&str, &str); 3] = [
    ("x86-64", ""),
    ("x86-64-v3", "sse3 ssse3 sse4.1 sse4.2 popcnt cx16 avx avx2 bmi bmi2 f16c fma lzcnt movbe"),
    ("x86-64-v4", "avx512f avx512bw avx512cd avx512dq avx512vl"),
];

#[derive(Clone, Debug, PartialEq)]
pub struct Processor {
    pub(super) name: String,
    /// As LLVM takes them: each with a sign, between commas.
    pub(super) features: String,
}

impl Processor {
    /// For code that runs only here.
    pub fn host() -> Self {
        machine::host_processor()
    }

    /// For code that is shipped: best first, and every processor of this architecture runs the last.
    pub fn portable() -> Vec<Self> {
        if !cfg!(target_arch = "x86_64") {
            return vec![Self { name: "generic".into(), features: String::new() }];
        }
        let level = |at: usize| {
            let features = X86_LEVELS[..=at].iter().flat_map(|(_, added)| added.split_whitespace());
            let features = features.map(|feature| format!("+{feature}")).collect::<Vec<_>>().join(",");
            Self { name: X86_LEVELS[at].0.into(), features }
        };
        (0..X86_LEVELS.len()).rev().map(level).collect()
    }

    pub fn vector_bytes(&self) -> i64 {
        let has = |wanted| self.needs().iter().any(|feature| feature == wanted);
        [("avx512f", 64), ("avx", 32)].into_iter().find(|(feature, _)| has(*feature)).map_or(16, |(_, bytes)| bytes)
    }

    /// The instruction sets that its code may use.
    pub(crate) fn needs(&self) -> Vec<String> {
        self.features.split(',').filter_map(|feature| feature.strip_prefix('+')).map(String::from).collect()
    }
}
