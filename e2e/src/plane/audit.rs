//! What service accounts asked of the API server, from its own audit log.

use anyhow::Result;
use serde_json::{Value, json};

use super::ControlPlane;

pub(super) const POLICY_FILE: &str = "audit-policy.json";
pub(super) const LOG_FILE: &str = "audit.log";

pub(super) fn policy() -> Value {
    json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived", "ResponseStarted"],
        "rules": [{"level": "Metadata", "userGroups": ["system:serviceaccounts"]}],
    })
}

/// A finished request. A watch appears once it has ended.
#[derive(Clone, Debug)]
pub struct ApiRequest {
    pub user: String,
    pub verb: String,
    pub resource: String,
    pub name: String,
    pub code: u16,
}

impl ApiRequest {
    pub fn is_write(&self) -> bool {
        !matches!(self.verb.as_str(), "get" | "list" | "watch")
    }

    fn from_event(event: &Value) -> Self {
        let text = |pointer| {
            event
                .pointer(pointer)
                .and_then(Value::as_str)
                .unwrap_or_default()
                .to_owned()
        };
        Self {
            user: text("/user/username"),
            verb: text("/verb"),
            resource: text("/objectRef/resource"),
            name: text("/objectRef/name"),
            code: event["responseStatus"]["code"]
                .as_u64()
                .and_then(|code| code.try_into().ok())
                .unwrap_or(0),
        }
    }
}

impl ControlPlane {
    /// Every request by a service account so far, oldest first.
    pub fn requests(&self) -> Result<Vec<ApiRequest>> {
        let log = std::fs::read_to_string(self.dir().join(LOG_FILE))?;
        // The last line may be half written.
        let lines = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        lines
            .map(|line| Ok(ApiRequest::from_event(&serde_json::from_str(line)?)))
            .collect()
    }
}
