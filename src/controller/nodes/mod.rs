//! Nodes in the API: the watch that feeds the index, and the patches that it asks for.

mod patch;
mod watch;

pub use patch::Patcher;
pub use watch::NodeWatch;
