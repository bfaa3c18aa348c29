//! What the controller says about itself: Events, metrics and health.

mod events;
mod health;
mod metrics;
mod server;

pub use events::{Events, Reason};
pub use health::WatchHealth;
pub use metrics::Metrics;
pub use server::Server;
