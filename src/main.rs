//! The zonewise program: all I/O. Decisions live in the crates under `crates/`.

#[cfg(feature = "controller")]
mod aws;
mod cli;
mod cluster;
#[cfg(feature = "controller")]
mod controller;
mod report;
mod secret;

use std::io::Write;
use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    match cli::Cli::parse().execute() {
        Ok(cli::ExitStatus::Fine) => ExitCode::SUCCESS,
        Ok(cli::ExitStatus::Faults) => ExitCode::from(1),

        Err(error) => {
            // With stderr closed too, the exit code is all that is left to give.
            let _ = writeln!(
                std::io::stderr(),
                "zonewise: {}",
                report::printable(&one_line(error.as_ref()))
            );
            ExitCode::from(2)
        }
    }
}

/// An error with its causes, and without secrets. Many errors already quote theirs, which are then not repeated.
fn one_line(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string);
    let line = causes.fold(error.to_string(), |line, cause| {
        if line.contains(&cause) {
            line
        } else {
            format!("{line}: {cause}")
        }
    });
    secret::redact(&line)
}
