//! Zone IDs for pods: the table that the chart's admission policy reads.

mod publisher;
mod upgrade;

pub use publisher::Publisher;
pub use upgrade::Upgrade;
