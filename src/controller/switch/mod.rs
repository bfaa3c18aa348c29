//! The guarded switch of the standard key between zone names and IDs.

mod check;
mod guard;
mod services;

pub use guard::Guard;
