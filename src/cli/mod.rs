//! Turns arguments into calls. Each command has a file.

mod explain;
mod nodes;
mod plan;
#[cfg(feature = "controller")]
mod run;
mod segments;
mod snapshot;
mod source;
mod what_if;
mod zones;

use std::io::Write;

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{CommandFactory, Parser, Subcommand};
use itertools::Itertools;
use zonewise_diagnosis::Gap;
use zonewise_topology::switch::Rule;

use crate::cluster::access::{self, Access};

/// Keeps AWS zone names and IDs right on Kubernetes nodes, and says why a pod or a volume does not fit.
#[derive(Parser)]
#[command(version, after_help = EXIT_CODES)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    /// The same as -n after the command
    #[arg(short, long, value_name = "NS", value_parser = namespace)]
    namespace: Option<String>,
    #[command(flatten)]
    access: Access,
}

const EXIT_CODES: &str =
    "Exit codes: 0 fine; 1 the command found a fault; 2 bad usage, bad input or no connection.";

#[derive(Subcommand)]
enum Command {
    #[cfg(feature = "controller")]
    Run(run::Args),
    /// The controller, which this build leaves out
    #[cfg(not(feature = "controller"))]
    Run {
        #[arg(hide = true, allow_hyphen_values = true)]
        _flags: Vec<String>,
    },
    Nodes(nodes::Args),
    Plan(plan::Args),
    Explain(explain::Args),
    WhatIf(what_if::Args),
    Zones(zones::Args),
    Segments(segments::Args),
    Snapshot(snapshot::Args),
    /// Print shell completions
    #[command(after_help = "Example:\n  source <(zonewise completions bash)")]
    Completions {
        shell: clap_complete::Shell,
    },
}

/// How a command that ran to its end went.
#[derive(Clone, Copy)]
pub enum ExitStatus {
    Fine,
    Faults,
}

impl ExitStatus {
    fn faults_if(found: bool) -> Self {
        if found { Self::Faults } else { Self::Fine }
    }
}

impl Command {
    fn namespace(&mut self) -> Option<&mut Option<String>> {
        let source = match self {
            #[cfg(feature = "controller")]
            Self::Run(args) => return Some(&mut args.namespace),
            Self::Nodes(args) => &mut args.report.source,
            Self::Plan(args) => &mut args.report.source,
            Self::Explain(args) => &mut args.report.source,
            Self::WhatIf(args) => &mut args.report.source,
            Self::Zones(args) => &mut args.report.source,
            Self::Segments(args) => &mut args.report.source,
            Self::Snapshot(args) => &mut args.source,
            _ => return None,
        };
        Some(&mut source.namespace)
    }
}

impl Cli {
    pub fn execute(mut self) -> Result<ExitStatus> {
        if let Some(namespace) = self.command.namespace() {
            *namespace = namespace.take().or(self.namespace);
        }
        // One thread is enough to wait on the network, and keeps memory small.
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let outcome = runtime.block_on(async {
            match self.command {
                #[cfg(feature = "controller")]
                Command::Run(args) => args.execute(&self.access).await,
                #[cfg(not(feature = "controller"))]
                Command::Run { .. } => {
                    anyhow::bail!("this build has only the reports; build it with the feature `controller`")
                }
                Command::Nodes(args) => args.execute(&self.access).await,
                Command::Plan(args) => args.execute(&self.access).await,
                Command::Explain(args) => args.execute(&self.access).await,
                Command::WhatIf(args) => args.execute(&self.access).await,
                Command::Zones(args) => args.execute(&self.access).await,
                Command::Segments(args) => args.execute(&self.access).await,
                Command::Snapshot(args) => args.execute(&self.access).await,
                Command::Completions { shell } => {
                    // The generator panics when it cannot write, as on a closed pipe.
                    let mut script = Vec::new();
                    clap_complete::generate(shell, &mut Self::command(), "zonewise", &mut script);
                    crate::report::to_stdout(|out| out.write_all(&script))?;
                    Ok(ExitStatus::Fine)
                }
            }
        });
        let _finished = runtime.block_on(access::finish_storing());
        runtime.shutdown_background();
        outcome
    }
}

fn blocker_rule() -> impl TypedValueParser<Value = Rule> {
    let find = |name: String| {
        Rule::blockers()
            .find(|rule| rule.as_str() == name)
            .ok_or("no such rule")
    };
    PossibleValuesParser::new(Rule::blockers().map(Rule::as_str)).try_map(find)
}

fn gap_code() -> PossibleValuesParser {
    let codes = Gap::CODES.iter().chain(zonewise_nomad::GAP_CODES);
    PossibleValuesParser::new(codes.copied().sorted().dedup())
}

/// A namespace goes into URLs, so it must be no more than a name. Nomad's may have capitals.
fn namespace(text: &str) -> Result<String, &'static str> {
    let is_name = !text.is_empty()
        && text
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    if is_name {
        Ok(text.to_owned())
    } else {
        Err("a namespace has only letters, digits and `-`")
    }
}
