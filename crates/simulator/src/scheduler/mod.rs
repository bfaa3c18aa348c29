//! What the scheduler does once the filters have run.

pub mod bind;
pub mod preemption;
pub mod score;
