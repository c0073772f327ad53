//! What the passes know about a program. Nothing here changes it, apart from the code that [`bounds`] builds.

pub mod accumulator;
pub mod bounds;
pub mod dependence;
pub mod effects;
pub mod facts;
pub mod footprint;
pub mod isl;
pub mod linear;
pub mod private;
pub mod problem;
pub mod stride;
