//! Reads a live API server or saved files into the one model.

pub mod access;
pub mod files;
pub mod live;
pub mod one_pod;
mod text;
pub mod zone_map;
