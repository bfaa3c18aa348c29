//! Measures the controller's memory under node churn, and how fast it recovers from faults.
//!
//! Exits with 1 if a target is missed.

mod churn;
mod recovery;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, ValueEnum};

#[derive(Parser)]
#[command(about = "Measures the controller's memory under node churn, and its recovery from faults")]
struct Arguments {
    /// Run only this part
    part: Option<Part>,
    /// How many nodes join and leave
    #[arg(long, default_value_t = 20_000, value_parser = clap::value_parser!(u32).range(2_000..))]
    nodes: u32,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    Churn,
    Recovery,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<ExitCode> {
    let arguments = Arguments::parse();
    let is_wanted = |part| arguments.part.is_none_or(|only| only == part);
    let mut on_target = true;
    if is_wanted(Part::Churn) {
        on_target &= churn::measure(arguments.nodes.try_into()?).await?;
    }
    if is_wanted(Part::Recovery) {
        on_target &= recovery::measure().await?;
    }
    Ok(if on_target {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}
