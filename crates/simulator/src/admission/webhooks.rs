//! Webhooks that fail closed: with no endpoint, they stop every request that they match.

use zonewise_model::matcher::Selector;
use zonewise_model::{
    Kind, Labels, Meta, Service, ServiceReference, Webhook, WebhookConfiguration, Workload,
};

use super::Refusal;
use crate::candidate::Candidate;
use crate::state::{Namespaces, State};

/// One that fails closed, and is served from within the cluster.
#[derive(Clone, Copy)]
pub struct Hook<'c> {
    pub kind: Kind,
    pub configuration: &'c WebhookConfiguration,
    /// Its place in the configuration.
    pub position: usize,
    pub webhook: &'c Webhook,
    pub service: &'c ServiceReference,
}

pub fn all<'c>(state: &State<'c>) -> impl Iterator<Item = Hook<'c>> + use<'c> {
    let by_kind = state.cluster.webhook_configurations.iter();
    let configurations = by_kind.flat_map(|(kind, all)| all.iter().map(|one| (*kind, one)));
    configurations.flat_map(|(kind, configuration)| {
        let webhooks = configuration.webhooks.iter().enumerate();
        webhooks.filter_map(move |(position, webhook)| {
            let service = webhook
                .client_config
                .service
                .as_ref()
                .filter(|_| webhook.fails_closed())?;
            Some(Hook {
                kind,
                configuration,
                position,
                webhook,
                service,
            })
        })
    })
}

impl<'c> Hook<'c> {
    /// Its `matchConditions` are not evaluated, so one that has any may match less.
    pub fn may_match_creation(&self, state: &State<'_>, pod: &Meta) -> bool {
        self.may_match(state, pod, "CREATE", "")
    }

    pub fn may_match(&self, state: &State<'_>, pod: &Meta, operation: &str, subresource: &str) -> bool {
        let webhook = self.webhook;
        // An Eviction or a Binding has no labels.
        let labels = if subresource.is_empty() {
            pod.labels.clone()
        } else {
            Labels::default()
        };
        webhook.covers_pods(operation, subresource)
            && webhook.object_selector.selector().matches_labels(&labels)
            && state.covers(
                &Namespaces::matching(webhook.namespace_selector.selector()),
                &pod.namespace,
            )
            && !state.is_exempt(&webhook.name, &pod.namespace)
    }

    /// Whether the input shows all that decides what it matches in `namespace`.
    pub fn is_certain_in(&self, state: &State<'_>, namespace: &str) -> bool {
        let selector = self.webhook.namespace_selector.selector();
        let goes_by_name = selector
            .requirements()
            .all(|wanted| wanted.key == "kubernetes.io/metadata.name");
        self.webhook.match_conditions.is_empty()
            && (goes_by_name || state.cluster.named(Kind::Namespace, namespace).is_some())
    }

    /// `None` where its endpoints are not chosen by a selector, or were not read.
    fn backend(&self, state: &State<'c>) -> Option<&'c Service> {
        let service = state.cluster.service(&self.service.namespace, &self.service.name);
        service.filter(|service| !service.spec.selector.is_empty())
    }

    pub fn is_served_by(&self, state: &State<'c>, pod: &Meta) -> bool {
        self.backend(state).is_some_and(|service| service.selects(pod))
    }

    /// The workloads whose pods serve it.
    pub fn workloads(&self, state: &State<'c>) -> Vec<(Kind, &'c Workload)> {
        let kinds = [Kind::Deployment, Kind::StatefulSet, Kind::DaemonSet].into_iter();
        let all = kinds.flat_map(|kind| {
            state
                .cluster
                .workloads_of(kind)
                .iter()
                .map(move |one| (kind, one))
        });
        all.filter(|(_, one)| one.metadata.namespace == self.service.namespace)
            .filter(|(_, one)| self.is_served_by(state, &one.pod_metadata()))
            .collect()
    }

    /// Whether the input shows that it has no endpoint.
    pub fn is_down(&self, state: &State<'c>) -> bool {
        let (cluster, namespace) = (state.cluster, &self.service.namespace);
        let Some(service) = self.backend(state) else {
            return cluster.has_all(Kind::Service)
                && cluster.service(namespace, &self.service.name).is_none();
        };
        let pods = state.selected(
            &Selector::equal_to(&service.spec.selector),
            &Namespaces::only(namespace),
        );
        if pods.iter().any(|pod| state.is_up(*pod)) {
            return false;
        }
        let has_its_pods = state.partly_read.is_clear() && pods.iter().any(|pod| state.is_real(*pod));
        let workloads = || self.workloads(state).into_iter();
        cluster.has_all(Kind::Pod)
            || has_its_pods
            || workloads()
                .map(|(kind, one)| state.is_down(kind, one))
                .reduce(|a, b| a && b)
                == Some(true)
    }
}

/// Those that are down, and may match the creation of `pod`.
pub fn in_the_way<'c>(state: &State<'c>, pod: &Meta) -> Vec<Hook<'c>> {
    all(state)
        .filter(|hook| hook.may_match_creation(state, pod) && hook.is_down(state))
        .collect()
}

pub fn refusal(state: &State<'_>, candidate: &Candidate) -> Option<Refusal> {
    let pod = &candidate.pod.metadata;
    let hook = in_the_way(state, pod)
        .into_iter()
        .find(|hook| hook.is_certain_in(state, &pod.namespace))?;
    Some(Refusal::Webhook {
        name: hook.webhook.name.clone(),
        is_its_own: hook.is_served_by(state, pod),
    })
}
