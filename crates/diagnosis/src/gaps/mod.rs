//! What an answer does not cover: what is not modelled, and what was not read.

mod pod;
pub(crate) mod scenario;
mod unjudged;

use serde::ser::SerializeStruct;
use serde::{Serialize, Serializer};

pub(crate) use pod::{InputGaps, in_evidence_of, in_karpenter};
pub(crate) use unjudged::Unjudged;

/// One thing that an answer does not cover.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Gap {
    /// To follow "Not judged".
    pub message: String,
    /// A stable name for its kind.
    pub code: &'static str,
    /// Whether the input shows that it could change the answer.
    pub withholds: bool,
}

impl Gap {
    /// Every code that an answer about Kubernetes can have, with repeats.
    pub const CODES: &[&str] = <Unjudged as strum::VariantNames>::VARIANTS;

    /// Whether it is about what was observed, and not about where a pod could go.
    pub fn is_about_evidence(&self) -> bool {
        [Unjudged::EventsRefused, Unjudged::NoEvents, Unjudged::OldSnapshot]
            .iter()
            .any(|gap| <&str>::from(gap) == self.code)
    }
}

/// The codes of the gaps that the user has accepted. They stay listed, and withhold nothing.
#[derive(Clone, Debug, Default)]
pub struct Accepted(pub Vec<String>);

impl Accepted {
    pub fn waive(&self, gap: Gap) -> Gap {
        Gap {
            withholds: gap.withholds && !self.0.iter().any(|code| code == gap.code),
            ..gap
        }
    }
}

/// The worst first. Only the last exits 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Answer {
    Fail,
    Unknown,
    Pass,
}

impl Answer {
    pub fn new(has_failed: bool, gaps: &[Gap]) -> Self {
        match gaps.iter().any(|gap| gap.withholds) {
            _ if has_failed => Self::Fail,
            true => Self::Unknown,
            false => Self::Pass,
        }
    }
}

/// For a flattened field. JSON has the gaps twice: whole, and as messages.
pub(crate) fn serialize<S: Serializer>(gaps: &[Gap], serializer: S) -> Result<S::Ok, S::Error> {
    let mut fields = serializer.serialize_struct("Gaps", 2)?;
    fields.serialize_field("notJudged", &Vec::from_iter(gaps.iter().map(|gap| &gap.message)))?;
    fields.serialize_field("gaps", gaps)?;
    fields.end()
}
