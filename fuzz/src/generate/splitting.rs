//! Nests that need an expansion or a split.

use super::Generator;

impl Generator {
    pub(super) fn splitting_theme(&mut self) {
        self.mixed(2);
    }
}
