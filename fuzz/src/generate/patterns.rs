//! Argmin, histograms and searches, or nearly.

use super::Generator;

impl Generator {
    pub(super) fn pattern_theme(&mut self) {
        self.mixed(2);
    }
}
