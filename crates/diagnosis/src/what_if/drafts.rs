//! The pods that each workload has, and those that a scenario has its controller make.

use zonewise_model::Workload;
use zonewise_simulator::candidate::Candidate;
use zonewise_simulator::controllers::Controller;
use zonewise_simulator::controllers::owners::Owner;
use zonewise_simulator::state::{NodeId, Place, PodId, State};

use super::scenario::{MOST_PODS, Scenario, ScenarioError};
use foldhash::HashMap;

/// What the scenario does to one workload.
#[derive(Clone, Copy, Default)]
pub struct Edit {
    pub replicas: Option<usize>,
    pub is_applied: bool,
    pub has_new_template: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Current,
    /// A rollout replaces it.
    Outdated,
    /// It takes the place of the member before it, once that has gone.
    Successor,
    /// The change leaves no place for it.
    Surplus,
}

/// A pod that exists, or one to be made.
pub enum Draft {
    Existing(PodId, Role),
    New(Box<Candidate>, Role),
}

pub fn edits(state: &State<'_>, scenario: &Scenario) -> Result<HashMap<Owner, Edit>, ScenarioError> {
    let mut edits = HashMap::<Owner, Edit>::default();
    for applied in &scenario.applied.workloads {
        let owner = Owner {
            kind: applied.kind,
            namespace: applied.namespace.clone(),
            name: applied.name.clone(),
        };
        edits.insert(
            owner,
            Edit {
                replicas: None,
                is_applied: true,
                has_new_template: applied.has_new_template,
            },
        );
    }
    for scale in &scenario.scales {
        let owner = Owner {
            kind: scale.kind,
            namespace: scale.namespace.clone(),
            name: scale.name.clone(),
        };
        owner
            .workload(state.cluster)
            .ok_or_else(|| ScenarioError::UnknownWorkload(owner.to_string()))?;
        edits.entry(owner).or_default().replicas = Some(scale.replicas);
    }
    let asked = |(owner, edit): (&Owner, &Edit)| {
        let at_most = |workload: &Workload| {
            workload
                .replicas()
                .max(workload.spec.parallelism.unwrap_or(0).max(0) as usize)
        };
        edit.replicas
            .or_else(|| owner.workload(state.cluster).map(at_most))
            .unwrap_or(0)
    };
    if edits.iter().map(asked).fold(0, usize::saturating_add) > MOST_PODS {
        return Err(ScenarioError::TooManyPods);
    }
    Ok(edits)
}

#[derive(Default)]
pub struct Groups {
    pub owned: HashMap<Owner, Vec<PodId>>,
    pub foreign: std::collections::BTreeMap<String, Vec<PodId>>,
    pub bare: Vec<PodId>,
}

impl Groups {
    pub fn of(state: &State<'_>) -> Self {
        let mut groups = Self::default();
        for id in state.real_pods().filter(|pod| state.place(*pod) != Place::Gone) {
            let pod = state.pod(id);
            match (Owner::of(state.cluster, pod), pod.metadata.controller()) {
                (Some(owner), _) => groups.owned.entry(owner).or_default().push(id),
                _ if pod.metadata.is_terminating() => {}
                // A static pod is part of its node.
                (None, Some(controller)) if controller.kind == "Node" => {}
                (None, Some(controller)) => {
                    let title = format!(
                        "{}/{}/{}",
                        controller.kind, pod.metadata.namespace, controller.name
                    );
                    groups.foreign.entry(title).or_default().push(id);
                }
                (None, None) => groups.bare.push(id),
            }
        }
        groups
    }
}

fn with_successor(old: Option<PodId>, is_outdated: bool, new: impl FnOnce() -> Candidate) -> Vec<Draft> {
    match old {
        Some(old) if is_outdated => {
            vec![
                Draft::Existing(old, Role::Outdated),
                Draft::New(Box::new(new()), Role::Successor),
            ]
        }
        Some(old) => vec![Draft::Existing(old, Role::Current)],
        None => vec![Draft::New(Box::new(new()), Role::Current)],
    }
}

pub fn ordinals(
    state: &State<'_>,
    controller: &Controller<'_, '_>,
    workload: &Workload,
    pods: &[PodId],
    has_new_template: bool,
) -> Vec<Draft> {
    let rolls = has_new_template
        && workload
            .spec
            .update_strategy
            .as_ref()
            .is_none_or(|strategy| strategy.r#type != "OnDelete");
    let ordinal_of = |pod: &PodId| Some((state.pod(*pod).ordinal()?, *pod));
    let by_ordinal: HashMap<usize, PodId> = pods.iter().filter_map(ordinal_of).collect();
    let first = workload.spec.ordinals.start as usize;
    let wanted = first..first + workload.replicas().min(MOST_PODS);
    let of_ordinal = |ordinal| {
        with_successor(by_ordinal.get(&ordinal).copied(), rolls, || {
            controller.pod_of(ordinal)
        })
    };
    let surplus = pods
        .iter()
        .filter(|pod| ordinal_of(pod).is_none_or(|(ordinal, _)| !wanted.contains(&ordinal)));
    wanted
        .clone()
        .flat_map(of_ordinal)
        .chain(surplus.map(|pod| Draft::Existing(*pod, Role::Surplus)))
        .collect()
}

pub fn daemons(
    state: &State<'_>,
    controller: &Controller<'_, '_>,
    pods: &[PodId],
    has_new_template: bool,
) -> (usize, Vec<Draft>) {
    let nodes = controller.daemon_nodes();
    let by_node: HashMap<NodeId, PodId> = state.placed(pods).map(|(pod, node)| (node, pod)).collect();
    let of_node = |node| {
        with_successor(by_node.get(&node).copied(), has_new_template, || {
            controller.daemon_on(state.node(node).name())
        })
    };
    let surplus = pods
        .iter()
        .filter(|pod| state.node_of(**pod).is_none_or(|node| !nodes.contains(node)));
    (
        nodes.count(),
        nodes
            .ones()
            .flat_map(of_node)
            .chain(surplus.map(|pod| Draft::Existing(*pod, Role::Surplus)))
            .collect(),
    )
}
