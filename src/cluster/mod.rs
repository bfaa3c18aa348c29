//! Reads a live API server or saved files into the one model.

pub mod access;
pub mod live;
pub mod nomad;
pub mod saved;
