//! The crate's decisions, through its public interface.

mod build;
mod labelling;
mod placement;
mod segments;
mod stored;
mod switch;
mod switch_property;
