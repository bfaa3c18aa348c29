//! The harness's own promises: it finds or fetches its tools, and leaves no process behind.

mod download;
mod plane;
mod processes;
mod proxy;
