//! ResourceQuotas on pods and claims.

use zonewise_model::matcher::Requirement;
use zonewise_model::{Applied, Claim, Kind, Pod, PodSpec, Quantity, ResourceQuota, Str};

use super::refusal::Refusal;
use crate::candidate::Candidate;
use crate::state::{Place, State};

/// A resource of a quota that a new pod would take past its limit.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("the quota {quota} allows {hard} of {resource}, {used} is in use, and the pod needs {wanted}")]
pub struct Overrun {
    pub quota: Str,
    pub resource: Str,
    pub hard: Quantity,
    pub used: Quantity,
    pub wanted: Quantity,
}

pub fn refusal(state: &State<'_>, candidate: &Candidate) -> Option<Refusal> {
    for quota in state
        .quotas(candidate.namespace())
        .filter(|quota| covers(quota, candidate.spec()))
    {
        let name = &quota.metadata.name;
        for (resource, _) in quota.spec.hard.iter() {
            if let Some(container) = leaves_unset(resource, candidate.spec()) {
                let [quota, resource, container] = [name, resource, container].map(Str::clone);
                return Some(Refusal::Uncounted {
                    quota,
                    resource,
                    container,
                });
            }
        }
    }
    let overruns = overruns(state, candidate, 1);
    (!overruns.is_empty()).then_some(Refusal::OverQuota(overruns))
}

/// What `count` pods like `candidate` would overrun, quota by quota.
pub fn overruns(state: &State<'_>, candidate: &Candidate, count: usize) -> Vec<Overrun> {
    let mut overruns = Vec::new();
    for quota in state.quotas(candidate.namespace()) {
        for (resource, hard) in quota.spec.hard.iter() {
            let claims = candidate
                .new_claims
                .iter()
                .filter(|claim| state.claim(candidate.namespace(), &claim.metadata.name).is_none());
            let wanted = claims.fold(of_pod(quota, resource, &candidate.pod), |sum, claim| {
                sum + of_claim(quota, resource, claim)
            });
            if wanted == Quantity::ZERO {
                continue;
            }
            let used = used(state, quota, resource);
            if used + wanted * count > *hard {
                overruns.push(Overrun {
                    quota: quota.metadata.name.clone(),
                    resource: resource.clone(),
                    hard: *hard,
                    used,
                    wanted,
                });
            }
        }
    }
    overruns
}

/// A quota that refuses some of the claims or workloads that were applied, as a clause.
pub fn exceeded_by(state: &State<'_>, applied: &Applied) -> Option<String> {
    let quotas = state.cluster.quotas.iter();
    let mut limits = quotas.flat_map(|quota| quota.spec.hard.iter().map(move |limit| (quota, limit)));
    limits.find_map(|(quota, (resource, hard))| {
        let namespace = &quota.metadata.namespace;
        let claims = applied
            .claims
            .iter()
            .filter(|(own, _)| own == namespace)
            .filter_map(|(own, name)| state.claim(own, name));
        let is_counted = |kind: Kind| *resource == format!("count/{}.{}", kind.plural(), kind.group());
        let workloads = applied
            .created
            .iter()
            .filter(|owner| owner.namespace == *namespace && is_counted(owner.kind));
        let added = claims.fold(Quantity::ONE * workloads.count(), |sum, claim| {
            sum + of_claim(quota, resource, claim)
        });
        let needed = match quota.status.used.get(resource) {
            _ if added == Quantity::ZERO => return None,
            Some(reported) => *reported + added,
            // The claims that were applied are among those that were read.
            None => used(state, quota, resource).max(added),
        };
        (needed > *hard).then(|| {
            format!(
                "the quota {} allows {hard} of {resource}, and the manifests take that to {needed}",
                quota.metadata.path()
            )
        })
    })
}

/// What the quota's status says, brought up to date with the pods and claims that have come and gone here.
fn used(state: &State<'_>, quota: &ResourceQuota, resource: &str) -> Quantity {
    let namespace = &quota.metadata.namespace;
    let reported = quota.status.used.get(resource).copied();
    let mut used = reported.unwrap_or_default();
    for id in state.pods_in(namespace).iter().copied() {
        let pod = state.pod(id);
        let was_counted = reported.is_some() && state.is_real(id) && !pod.finished;
        match (was_counted, state.place(id) != Place::Gone) {
            (true, false) => used = used - of_pod(quota, resource, pod),
            (false, true) => used = used + of_pod(quota, resource, pod),
            _ => {}
        }
    }
    let read = state
        .cluster
        .claims
        .iter()
        .filter(|claim| reported.is_none() && claim.metadata.namespace == *namespace);
    read.chain(state.added_claims(namespace))
        .fold(used, |sum, claim| sum + of_claim(quota, resource, claim))
}

fn of_pod(quota: &ResourceQuota, resource: &str, pod: &Pod) -> Quantity {
    match resource.split_once('.') {
        _ if !covers(quota, &pod.spec) => Quantity::ZERO,
        Some(("requests", name)) => pod.spec.request(name),
        Some(("limits", name)) => pod.spec.limit(name),
        _ if resource == "count/pods" => Quantity::ONE,
        None => pod.spec.request(resource),
        Some(_) => Quantity::ZERO,
    }
}

fn of_claim(quota: &ResourceQuota, resource: &str, claim: &Claim) -> Quantity {
    let resource = match resource.split_once(".storageclass.storage.k8s.io/") {
        _ if quota.scopes().next().is_some() => return Quantity::ZERO,
        Some((class, resource)) if claim.class().is_some_and(|own| own == class) => resource,
        _ => resource,
    };
    match resource {
        "persistentvolumeclaims" | "count/persistentvolumeclaims" => Quantity::ONE,
        "requests.storage" => claim.size(),
        _ => Quantity::ZERO,
    }
}

/// A quota on CPU or memory refuses a pod unless each container, or the pod itself, states it.
fn leaves_unset<'s>(resource: &str, spec: &'s PodSpec) -> Option<&'s Str> {
    let (side, name) = resource.split_once('.').unwrap_or(("requests", resource));
    let states = |demand: &zonewise_model::Demand| match side {
        "limits" => demand.limits.get(name).is_some(),
        _ => demand.requests.get(name).is_some(),
    };
    if !matches!(name, "cpu" | "memory") || spec.resources != Default::default() {
        return None;
    }
    spec.containers
        .iter()
        .chain(&spec.init_containers)
        .find(|container| !states(&container.resources))
        .map(|container| &container.name)
}

fn covers(quota: &ResourceQuota, spec: &PodSpec) -> bool {
    let is_best_effort = || {
        spec.resource_names()
            .all(|name| name != "cpu" && name != "memory")
    };
    let matches = |scope: Requirement| match scope.key.as_str() {
        "BestEffort" => is_best_effort(),
        "NotBestEffort" => !is_best_effort(),
        "Terminating" => spec.active_deadline_seconds.is_some(),
        "NotTerminating" => spec.active_deadline_seconds.is_none(),
        "CrossNamespacePodAffinity" => spec
            .required_pod_terms()
            .any(|term| !term.namespaces.is_empty() || term.namespace_selector.is_some()),
        "PriorityClass" => {
            scope.accepts(Some(spec.priority_class_name.as_str()).filter(|name| !name.is_empty()))
        }
        _ => false,
    };
    quota.scopes().all(matches)
}
