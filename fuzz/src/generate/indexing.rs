//! Flattened indices, parities, strides and fields.

use super::Generator;

impl Generator {
    pub(super) fn indexing_theme(&mut self) {
        self.mixed(2);
    }
}
