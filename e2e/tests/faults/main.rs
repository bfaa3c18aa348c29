//! Faults and leader election. Every drill ends with all nodes right and no wrong value ever seen.
//!
//! Recovery times are printed, not asserted: the `soak` binary holds those of outages to their targets.

mod admission;
mod aws;
mod kubernetes;
mod leader;
mod races;
mod slow;
mod state;

use std::io::Write;

use zonewise_e2e::drill::Recovery;

/// Writes past the test runner's capture, so that passing tests show their times too.
fn show(recovery: &Recovery) {
    let _ = writeln!(std::io::stderr(), "    {recovery}");
}
