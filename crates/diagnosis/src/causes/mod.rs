//! Why a pod does not start, or a workload ends short: in one sentence and a few more.

pub mod cluster_autoscaler;
pub mod constraints;
mod details;
mod reason;

use itertools::Itertools;
use serde::ser::SerializeStruct;
use serde::{Serialize, Serializer};
use zonewise_model::text;

pub use reason::Reason;

/// Why something does not run.
#[derive(Clone, Debug, PartialEq)]
pub struct Cause {
    pub reason: Reason,
    /// Those that come on top of it.
    pub further: Vec<Reason>,
    /// Sentences on what lies behind it, and on the nearest node.
    pub details: Vec<String>,
}

impl From<Reason> for Cause {
    fn from(reason: Reason) -> Self {
        Self {
            reason,
            further: Vec::new(),
            details: Vec::new(),
        }
    }
}

impl Cause {
    /// The names of its rules, as the manual lists them.
    pub fn rules(&self) -> Vec<&'static str> {
        let reasons = [&self.reason].into_iter().chain(&self.further);
        reasons.flat_map(Reason::rules).unique().collect()
    }

    /// `link` starts the sentence that brings `next` in.
    pub(crate) fn followed_by(mut self, link: &str, next: Option<Self>) -> Self {
        if let Some(next) = next {
            self.details.push(format!("{link} {}.", next.reason));
            self.details.extend(next.details);
            self.further.push(next.reason);
            self.further.extend(next.further);
        }
        self
    }

    /// All of it, as a paragraph.
    pub fn message(&self) -> String {
        let summary = text::sentence(&self.reason.to_string());
        [&[summary][..], &self.details].concat().join(" ")
    }
}

impl Serialize for Cause {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut cause = serializer.serialize_struct("Cause", 2)?;
        cause.serialize_field("rules", &self.rules())?;
        cause.serialize_field("message", &self.message())?;
        cause.end()
    }
}
