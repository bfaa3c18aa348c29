//! Reads a live API server or saved files into the one model.

pub mod access;
mod discovery;
mod fetch;
pub mod files;
pub mod for_switch;
mod items;
pub mod live;
pub mod nomad;
pub mod one_pod;
mod text;
pub mod zone_map;
