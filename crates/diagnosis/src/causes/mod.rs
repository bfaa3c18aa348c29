//! Why a pod does not start, or a workload ends short: in one sentence and a few more.

pub mod cluster_autoscaler;
pub mod constraints;
mod details;
pub mod drivers;
pub mod karpenter;
mod outage;
pub mod pod_limit;
mod reason;

use itertools::Itertools;
use serde::ser::SerializeStruct;
use serde::{Serialize, Serializer};
use zonewise_model::text;

pub use outage::ZoneOutage;
pub use reason::Reason;

/// Why something does not run.
#[derive(Clone, Debug, PartialEq)]
pub struct Cause {
    /// Those that are under way, and play a part.
    pub outages: Vec<ZoneOutage>,
    pub reason: Reason,
    /// Those that come on top of it.
    pub further: Vec<Reason>,
    /// Sentences on what lies behind it, and on the nearest node.
    pub details: Vec<String>,
}

impl From<Reason> for Cause {
    fn from(reason: Reason) -> Self {
        Self {
            outages: Vec::new(),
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
        let outages = self.outages.iter().map(|outage| outage.rule);
        outages.chain(reasons.flat_map(Reason::rules)).unique().collect()
    }

    /// Whether it is about a pod that has a node or is on its way out, so that placement is not the question.
    pub fn is_past_scheduling(&self) -> bool {
        matches!(&self.reason, Reason::Observed(symptom) if symptom.is_past_scheduling())
    }

    /// `link` starts the sentence that brings `next` in.
    pub(crate) fn followed_by(mut self, link: &str, next: Option<Self>) -> Self {
        if let Some(next) = next {
            self.details.push(format!("{link} {}.", next.reason));
            self.details.extend(next.details);
            self.further.push(next.reason);
            self.further.extend(next.further);
            for outage in next.outages {
                if !self.outages.contains(&outage) {
                    self.outages.push(outage);
                }
            }
        }
        self
    }

    /// All of it, as a paragraph.
    pub fn message(&self) -> String {
        let summary = text::sentence(&self.reason.to_string());
        let outages = self.outages.iter().map(|outage| &outage.message);
        outages.chain([&summary]).chain(&self.details).join(" ")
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
