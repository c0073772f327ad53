//! Scans, filters and promised reductions, or nearly.

use super::Generator;

impl Generator {
    pub(super) fn scan_theme(&mut self) {
        self.mixed(2);
    }
}
