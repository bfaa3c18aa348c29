//! Reads a live API server or saved files into the one model.

pub mod access;
mod discovery;
mod fetch;
pub mod files;
#[cfg(feature = "controller")]
pub mod for_switch;
mod items;
mod listing;
pub mod live;
mod logs;
pub mod nomad;
pub mod one_pod;
mod page;
mod text;
pub mod zone_map;
