use crate::filters::Rule;

/// Why a pod is not created.
#[derive(Clone, Debug)]
pub struct Refusal {
    pub rule: Rule,
    /// A clause.
    pub message: String,
}

impl Refusal {
    pub fn new(rule: Rule, message: String) -> Self {
        Self { rule, message }
    }
}
