//! Cures for a disruption budget that stops a drain.

use itertools::Itertools;
use serde_json::{Value, json};
use zonewise_model::matcher::Selector;
use zonewise_model::{DisruptionBudget, Kind, Labels, Meta, text};
use zonewise_simulator::admission::budgets::Standing;
use zonewise_simulator::scenario::{MemberId, Run};
use zonewise_simulator::state::{Namespaces, State};
use zonewise_topology::kubectl::{self, Editable};

use super::spreading::{lasting_labels, naming_labels};
use super::{Change, Proposal, Remedy, Step};

const ENDS_THE_LAST: &str = "a drain then ends the last ready pod under that budget";

/// The patch that [`Change::RelaxBudget`] stands for.
pub fn one_at_a_time() -> Value {
    json!({"minAvailable": null, "maxUnavailable": 1})
}

fn patch(budget: &Meta, remedy: Remedy, setting: &str, spec: Value) -> Step {
    let Meta { namespace, name, .. } = budget.clone();
    let command = Editable::new(Kind::PodDisruptionBudget, budget)
        .map(|budget| budget.merge_patch(&json!({"spec": spec})));
    let change = match spec == one_at_a_time() {
        true => Change::RelaxBudget { namespace, name },
        false => Change::PatchBudget {
            namespace,
            name,
            spec,
        },
    };
    Step::new(
        remedy,
        format!("set {setting} in the budget {}", budget.path()),
        [change],
    )
    .edit(command)
}

fn deletion_of(budget: &Meta) -> Change {
    Change::DeleteBudget {
        namespace: budget.namespace.clone(),
        name: budget.name.clone(),
    }
}

fn delete(budget: &Meta) -> Step {
    let command =
        Editable::new(Kind::PodDisruptionBudget, budget).map(|budget| format!("kubectl delete {budget}"));
    Step::new(
        Remedy::DeleteBudget,
        format!("delete the budget {}", budget.path()),
        [deletion_of(budget)],
    )
    .edit(command)
}

pub fn ways_past(budget: &DisruptionBudget, standing: Standing, is_pod_ready: bool) -> Vec<Proposal> {
    let budget = &budget.metadata;
    let relax = |setting: &str, spec| {
        let step = patch(budget, Remedy::RelaxBudget, setting, spec);
        match standing.healthy {
            1 => step.last_resort(ENDS_THE_LAST),
            _ => step.warning("From then on, any drain or autoscaler may evict one of its pods.".to_owned()),
        }
    };
    let always_allow = || {
        let spec = json!({"unhealthyPodEvictionPolicy": "AlwaysAllow"});
        patch(
            budget,
            Remedy::AlwaysAllow,
            "unhealthyPodEvictionPolicy: AlwaysAllow",
            spec,
        )
        .warning("From then on, any drain may evict its pods that are not ready.".to_owned())
    };
    // A number works where the pods' controller has no count of replicas, or where others are not ready.
    let fewer = standing.healthy.saturating_sub(1);
    let by_number = || {
        relax(
            &format!("minAvailable: {fewer}"),
            json!({"minAvailable": fewer, "maxUnavailable": null}),
        )
    };
    let mut ways = Vec::from_iter((!is_pod_ready).then(|| vec![always_allow()]));
    ways.extend([
        vec![relax("maxUnavailable: 1", one_at_a_time())],
        vec![by_number()],
    ]);
    ways.push(vec![
        delete(budget).last_resort("a drain may then evict all its pods at once"),
    ]);
    ways.into_iter().map(Proposal).collect()
}

/// For budgets that cover the same pod.
pub fn keep_one(budgets: &[&DisruptionBudget]) -> Vec<Proposal> {
    let all_but = |kept: Option<usize>| {
        let others = (0..budgets.len())
            .filter(move |other| Some(*other) != kept)
            .map(|other| &budgets[other].metadata);
        others.map(|other| {
            delete(other).warning("Any pod that no other budget covers is then unprotected.".to_owned())
        })
    };
    let mut ways = Vec::from_iter((0..budgets.len()).map(|kept| Proposal(all_but(Some(kept)).collect())));
    ways.push(Proposal(
        all_but(None)
            .map(|step| step.last_resort("a drain may then evict all its pods at once"))
            .collect(),
    ));
    ways
}

/// `budget` is that of the primary of CloudNativePG's `cluster`.
pub fn disable_for_database(budget: &DisruptionBudget, cluster: &Meta) -> Proposal {
    let message = format!("set enablePDB: false in the Cluster {}", cluster.path());
    let step = Step::new(Remedy::DeleteBudget, message, [deletion_of(&budget.metadata)]);
    Proposal(vec![
        step.last_resort("the database then stops while its primary moves"),
    ])
}

/// For the set of `member`, which has none.
pub fn add(state: &State<'_>, run: &Run<'_>, member: MemberId) -> Step {
    let (set, pod) = (run.set_of(member), state.pod(run.pod(member)));
    // A pod under two budgets cannot be evicted at all.
    let covers_no_other = |labels: &Labels| {
        let covered = state.selected(
            &Selector::equal_to(labels),
            &Namespaces::only(&set.metadata.namespace),
        );
        covered
            .iter()
            .filter_map(|pod| run.member_of(*pod))
            .all(|other| run.member(other).set == run.member(member).set)
    };
    let labels = [naming_labels(pod), lasting_labels(pod)]
        .into_iter()
        .find(covers_no_other)
        .unwrap_or_default();
    let selector = labels
        .iter()
        .map(|(key, value)| format!("{key}={value}"))
        .join(",");
    let target = kubectl::target(
        Kind::PodDisruptionBudget,
        &set.metadata.namespace,
        &set.metadata.name,
    );
    let command = format!(
        "kubectl create {target} --selector={} --max-unavailable=1",
        text::shell_word(&selector)
    );
    Step::new(
        Remedy::AddBudget,
        "give it a disruption budget with maxUnavailable: 1",
        [Change::AddBudget],
    )
    .warning("Drains then wait for each of its replacements to get ready.".to_owned())
    .command((!selector.is_empty() && !set.metadata.name.starts_with('-')).then_some(command))
}
