//! A pod comes back only if the things that make it work.

use std::collections::BTreeSet;
use std::rc::Rc;

use itertools::Itertools;
use zonewise_model::matcher::Selector;
use zonewise_model::{Addon, Kind, Owner, ServiceReference, Str, Workload};

use super::{PodSets, SetId};
use crate::admission::webhooks::{self, Hook};
use crate::controllers::operators::Operator;
use crate::state::{Namespaces, State};

/// What other workloads depend on. Its words name it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum Essential {
    #[error("DNS")]
    Dns,
    #[error("the webhook {0}")]
    Webhook(Str),
    #[error("the autoscaler")]
    Autoscaler,
    #[error("the controller of {0}")]
    CsiController(Str),
    #[error("the API {0}")]
    Api(Str),
    #[error("its operator")]
    Operator,
}

/// A step in the life of a pod.
#[derive(Clone, Copy, PartialEq)]
pub enum Step {
    Create,
    Bind,
    Start,
    Evict,
    Delete,
}

/// The operation and the subresource that a webhook sees of each step.
const REQUESTS: [(Step, &str, &str); 4] = [
    (Step::Create, "CREATE", ""),
    (Step::Bind, "CREATE", "binding"),
    (Step::Evict, "CREATE", "eviction"),
    (Step::Delete, "DELETE", ""),
];

/// A step that a set's pods cannot take while no pod of `servers` serves.
#[derive(Clone)]
pub struct Dependency {
    pub on: Essential,
    pub step: Step,
    pub servers: Rc<[SetId]>,
    /// Set where the input does not show whether it applies.
    pub is_doubtful: bool,
}

/// Fills in what each set provides, and what it depends on.
pub(super) fn find(state: &State<'_>, sets: &mut PodSets) {
    let cluster = state.cluster;
    for hook in webhooks::all(state) {
        of_webhook(state, sets, hook);
    }
    for api in &cluster.api_services {
        let servers = api
            .spec
            .service
            .as_ref()
            .map(|service| behind(state, sets, service))
            .unwrap_or_default();
        provide(sets, &servers, &Essential::Api(api.spec.group.clone()));
    }
    let addons = [
        (Addon::Dns, Essential::Dns),
        (Addon::Karpenter, Essential::Autoscaler),
        (Addon::ClusterAutoscaler, Essential::Autoscaler),
    ];
    for (addon, essential) in addons {
        let servers = of_deployments(sets, cluster.addon(addon));
        provide(sets, &servers, &essential);
    }
    for operator in [Operator::Strimzi, Operator::CloudNativePg] {
        if operator.deployments(cluster).next().is_some() {
            let servers = of_deployments(sets, operator.deployments(cluster));
            for set in sets.sets.iter_mut().filter(|set| set.operator == Some(operator)) {
                set.dependencies.push(Dependency {
                    on: Essential::Operator,
                    step: Step::Create,
                    servers: servers.clone(),
                    is_doubtful: false,
                });
            }
        }
    }
    of_drivers(state, sets);
}

fn provide(sets: &mut PodSets, servers: &[SetId], essential: &Essential) {
    for server in servers {
        sets.sets[*server].provides.push(essential.clone());
    }
}

fn of_deployments<'w>(sets: &PodSets, deployments: impl IntoIterator<Item = &'w Workload>) -> Rc<[SetId]> {
    let owners = deployments
        .into_iter()
        .map(|one| Owner::new(Kind::Deployment, &one.metadata));
    owners
        .filter_map(|owner| sets.sets.position(|set| set.owner.as_ref() == Some(&owner)))
        .collect()
}

/// The sets whose pods are the Service's endpoints.
fn behind(state: &State<'_>, sets: &PodSets, service: &ServiceReference) -> Rc<[SetId]> {
    let service = state
        .cluster
        .service(&service.namespace, &service.name)
        .filter(|service| !service.spec.selector.is_empty());
    let pods = service.map(|service| {
        state.selected(
            &Selector::equal_to(&service.spec.selector),
            &Namespaces::only(&service.metadata.namespace),
        )
    });
    let members = pods
        .iter()
        .flat_map(|pods| pods.iter())
        .filter_map(|pod| sets.member_of(*pod));
    members.map(|member| sets.members[member].set).unique().collect()
}

fn of_webhook(state: &State<'_>, sets: &mut PodSets, hook: Hook<'_>) {
    let (on, servers) = (
        Essential::Webhook(hook.webhook.name.clone()),
        behind(state, sets, hook.service),
    );
    provide(sets, &servers, &on);
    // Its endpoints may be out of sight.
    if servers.is_empty() && !hook.is_down(state) {
        return;
    }
    for (step, operation, subresource) in REQUESTS {
        for id in sets
            .sets
            .indices()
            .filter(|_| hook.webhook.covers_pods(operation, subresource))
        {
            let pod = sets.example(state, &sets.sets[id]).map(|pod| &pod.metadata);
            if let Some(pod) = pod.filter(|pod| hook.may_match(state, pod, operation, subresource)) {
                let is_doubtful = !hook.is_certain_in(state, &pod.namespace);
                sets.sets[id].dependencies.push(Dependency {
                    on: on.clone(),
                    step,
                    servers: servers.clone(),
                    is_doubtful,
                });
            }
        }
    }
}

fn of_drivers(state: &State<'_>, sets: &mut PodSets) {
    let cluster = state.cluster;
    let of_classes = cluster.classes.iter().filter_map(|class| class.driver());
    let drivers = BTreeSet::from_iter(
        cluster
            .volumes
            .iter()
            .filter_map(|volume| volume.driver())
            .chain(of_classes),
    );
    for driver in drivers {
        let Some(controller) = cluster.addon(Addon::CsiController(driver)) else {
            continue;
        };
        let (on, servers) = (
            Essential::CsiController(driver.into()),
            of_deployments(sets, [controller]),
        );
        provide(sets, &servers, &on);
        let attaches = cluster
            .csi_driver(driver)
            .is_none_or(|known| known.spec.attach_required != Some(false));
        for id in sets.sets.indices() {
            let Some(pod) = sets.example(state, &sets.sets[id]) else {
                continue;
            };
            let needs_it = |name: Str| {
                let namespace = &pod.metadata.namespace;
                let claim = state
                    .claim(namespace, &name)
                    .or(sets.new_claims.get(&(namespace.clone(), name.clone())));
                claim.is_some_and(|claim| {
                    (attaches || !claim.is_bound())
                        && state
                            .attachment_for(claim)
                            .is_some_and(|one| one.driver == driver)
                })
            };
            if pod.claim_names().any(needs_it) {
                sets.sets[id].dependencies.push(Dependency {
                    on: on.clone(),
                    step: Step::Start,
                    servers: servers.clone(),
                    is_doubtful: false,
                });
            }
        }
    }
}
