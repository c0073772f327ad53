pub(super) fn implement(_: hetc_dialects::Op, _: &mut super::Workers) {}
