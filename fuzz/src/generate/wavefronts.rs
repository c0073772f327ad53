//! Nests whose loops all carry dependences.

use super::Generator;

impl Generator {
    pub(super) fn wavefront_theme(&mut self) {
        self.mixed(2);
    }
}
