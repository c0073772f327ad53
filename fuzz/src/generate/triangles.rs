//! Factorisations and substitutions, or nearly.

use super::Generator;

impl Generator {
    pub(super) fn triangle_theme(&mut self) {
        self.mixed(2);
    }
}
