//! Admission webhooks and aggregated APIs. A URL or a condition can hold a secret, so only its presence is kept.

use crate::wire::wire;
use crate::{LabelSelector, Meta, Present, Str};

wire! {
    pub struct WebhookConfiguration {
        pub metadata: Meta,
        pub webhooks: Vec<Webhook>,
    }

    pub struct Webhook {
        pub name: Str,
        pub client_config: WebhookClient,
        pub failure_policy: Str,
        pub rules: Vec<WebhookRule>,
        pub namespace_selector: LabelSelector,
        pub object_selector: LabelSelector,
        pub match_conditions: Vec<Present>,
    }

    pub struct WebhookClient {
        /// `None` where it is called by URL.
        pub service: Option<ServiceReference>,
    }

    /// An API that the API server passes on to a Service.
    pub struct ApiService {
        pub metadata: Meta,
        pub spec: ApiServiceSpec,
    }

    pub struct ApiServiceSpec {
        pub group: Str,
        /// `None` where the API server serves it itself.
        pub service: Option<ServiceReference>,
    }

    pub struct ServiceReference {
        pub namespace: Str,
        pub name: Str,
    }

    pub struct WebhookRule {
        pub api_groups: Vec<Str>,
        pub api_versions: Vec<Str>,
        pub operations: Vec<Str>,
        pub resources: Vec<Str>,
        pub scope: Str,
    }
}

impl Webhook {
    /// Whether a request is refused while it does not answer. That is the default.
    pub fn fails_closed(&self) -> bool {
        self.failure_policy != "Ignore"
    }

    /// Whether its rules take in `operation` on a pod, or on one of its subresources.
    pub fn covers_pods(&self, operation: &str, subresource: &str) -> bool {
        let lists = |values: &[Str], wanted: &str| values.iter().any(|value| value == "*" || value == wanted);
        let is_it = |resource: &Str| {
            let (resource, part) = resource.split_once('/').unwrap_or((resource, ""));
            ["*", "pods"].contains(&resource) && ["*", subresource].contains(&part)
        };
        self.rules.iter().any(|rule| {
            lists(&rule.api_groups, "")
                && lists(&rule.api_versions, "v1")
                && lists(&rule.operations, operation)
                && rule.resources.iter().any(is_it)
                && rule.scope != "Cluster"
        })
    }
}
