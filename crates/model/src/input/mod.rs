//! From saved documents to the model, and back to a snapshot.

pub(crate) mod buffered;
mod decode;
mod migrate;
mod origin;
pub(crate) mod snapshot;
mod validate;

pub use decode::Foreign;
pub use migrate::Addition;
pub use origin::{Document, Origin, Origins, TwoClusters};
pub use snapshot::Snapshot;
