//! Rows of uneven length, and loops around small nests.

use super::Generator;

impl Generator {
    pub(super) fn irregular_theme(&mut self) {
        self.mixed(2);
    }
}
