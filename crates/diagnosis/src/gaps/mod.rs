//! What an answer does not cover: what is not modelled, and what was not read.

mod pod;
pub(crate) mod scenario;
mod unjudged;

use serde::ser::SerializeStruct;
use serde::{Serialize, Serializer};

pub(crate) use pod::{InputGaps, in_karpenter};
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

/// For a flattened field. JSON has the gaps twice: whole, and as messages.
pub(crate) fn serialize<S: Serializer>(gaps: &[Gap], serializer: S) -> Result<S::Ok, S::Error> {
    let mut fields = serializer.serialize_struct("Gaps", 2)?;
    fields.serialize_field("notJudged", &Vec::from_iter(gaps.iter().map(|gap| &gap.message)))?;
    fields.serialize_field("gaps", gaps)?;
    fields.end()
}
