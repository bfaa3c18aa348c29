//! A cure, as reports show it.

use itertools::Itertools;
use serde::Serialize;
use zonewise_model::Meta;
use zonewise_model::text::shell_word;

use super::{Change, Step};

/// A change that should let the pod start.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Cure {
    /// What to do, as a clause.
    pub message: String,
    /// What it costs, where it loses data or stops something.
    pub warning: Option<String>,
    /// A shell command that does it, where there is one.
    pub command: Option<String>,
    /// The same, for programs.
    pub changes: Vec<Change>,
    /// Whether it was shown to work on the copy of the cluster. If not, it rests on what Kubernetes reports.
    #[serde(rename = "proven")]
    pub is_proven: bool,
    #[serde(skip)]
    pub(crate) is_last_resort: bool,
    /// Whether some pods would still wait.
    #[serde(skip)]
    pub(crate) is_partial: bool,
}

impl Cure {
    /// It counts as proven because only those that pass their trial are kept.
    pub(crate) fn proven(message: impl Into<String>, changes: Vec<Change>) -> Self {
        Self {
            message: message.into(),
            warning: None,
            command: None,
            changes,
            is_proven: true,
            is_last_resort: false,
            is_partial: false,
        }
    }

    pub(crate) fn unproven(message: impl Into<String>) -> Self {
        Self {
            is_proven: false,
            ..Self::proven(message, Vec::new())
        }
    }

    /// For an add-on whose Deployment has no ready pod.
    pub(crate) fn revive(deployment: &Meta) -> Self {
        let Meta { namespace, name, .. } = deployment;
        Self::unproven(format!(
            "get {namespace}/{name} running: `zonewise explain -n {} {}` says what stops it, unless it is scaled to zero",
            shell_word(namespace),
            shell_word(&format!("deployment/{name}"))
        ))
    }

    /// Adds a sentence to its warning.
    pub(crate) fn warning(mut self, warning: impl Into<Option<String>>) -> Self {
        let sentences = self.warning.into_iter().chain(warning.into());
        self.warning = sentences.reduce(|first, second| format!("{first} {second}"));
        self
    }

    pub(crate) fn command(self, command: impl Into<Option<String>>) -> Self {
        Self {
            command: command.into(),
            ..self
        }
    }

    /// For a workload that is applied: the next apply would undo a patch, so the change gets no command.
    pub(crate) fn leave_to_the_manifest(&mut self) {
        self.command
            .take_if(|_| self.changes.iter().any(Change::edits_the_workload));
    }

    /// Its message, and whether that is proven.
    pub fn title(&self) -> String {
        match self.is_proven {
            true => self.message.clone(),
            false => format!("{} (not proven)", self.message),
        }
    }

    pub(crate) fn of_steps(steps: impl IntoIterator<Item = Step>) -> Self {
        Self::joined(&Vec::from_iter(steps.into_iter().map(Step::into_cure)))
    }

    pub(crate) fn joined(parts: &[Self]) -> Self {
        let mut warnings = parts
            .iter()
            .filter_map(|part| part.warning.as_ref())
            .dedup()
            .peekable();
        // Half of a cure's commands would pass for all of it.
        let commands: Option<Vec<&str>> = parts.iter().map(|part| part.command.as_deref()).collect();
        Self {
            message: parts.iter().map(|part| &part.message).join("; and "),
            warning: warnings.peek().is_some().then(|| warnings.join(" ")),
            command: commands.map(|commands| commands.join(" && ")),
            changes: parts.iter().flat_map(|part| part.changes.clone()).collect(),
            is_proven: parts.iter().all(|part| part.is_proven),
            is_last_resort: parts.iter().any(|part| part.is_last_resort),
            is_partial: parts.iter().any(|part| part.is_partial),
        }
    }
}

impl std::fmt::Display for Cure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.title())?;
        if let Some(warning) = &self.warning {
            write!(f, ". {warning}")?;
        }
        match (&self.command, &self.warning) {
            (Some(command), Some(_)) => write!(f, " Run: {command}"),
            (Some(command), None) => write!(f, ": {command}"),
            (None, _) => Ok(()),
        }
    }
}
