//! The changes that cures are made of. What a report prints is what was applied to prove them.

use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use zonewise_model::annotation::DO_NOT_DISRUPT;
use zonewise_model::keys::ZONE;
use zonewise_model::{
    Claim, CsiNode, Labels, NodeDriver, Pod, Resources, StorageClass, Str, Subnet, Taint, Volume,
    VolumeAffinity,
};
use zonewise_simulator::autoscalers::new_node::NewNode;
use zonewise_simulator::candidate::Candidate;
use zonewise_simulator::filters;
use zonewise_simulator::goal::Goal;
use zonewise_simulator::scheduler::bind;
use zonewise_simulator::state::{PodId, State};

use crate::causes::drivers;

/// A pod, by namespace and name.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct PodName {
    pub namespace: Str,
    pub name: Str,
}

impl From<&Pod> for PodName {
    fn from(pod: &Pod) -> Self {
        Self {
            namespace: pod.metadata.namespace.clone(),
            name: pod.metadata.name.clone(),
        }
    }
}

/// One change to the cluster. Claims and quotas are those of the stuck pod's namespace.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "change", rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum Change {
    AddNode(NewNode),
    Uncordon {
        node: Str,
    },
    LabelNode {
        node: Str,
        labels: Labels,
    },
    /// Each node that lacks the key gets its zone, which the input does not show.
    LabelZones {
        key: Str,
        /// What the trial supposes that to be.
        #[serde(skip)]
        stand_in: Option<Str>,
    },
    InstallDriver {
        driver: Str,
    },
    ExemptNamespace {
        webhook: Str,
        namespace: Str,
    },
    /// A JSON patch for the spec of the stuck pod, which is then created again.
    PatchPod {
        patch: Vec<Value>,
    },
    /// The scheduler then evicts `victims`, or others like them.
    RaisePriority {
        priority: i64,
        victims: Vec<PodName>,
    },
    DeletePod {
        pod: PodName,
    },
    MovePod {
        pod: PodName,
        to: Str,
    },
    SetMaxUnavailable {
        count: usize,
    },
    /// It takes the place of any claim of that name.
    PutClaim {
        claim: Box<Claim>,
    },
    PutClass {
        class: Box<StorageClass>,
    },
    CreateVolume {
        volume: Box<Volume>,
    },
    /// The claim gets a copy of its volume, with this affinity.
    CopyVolume {
        volume: Str,
        node_affinity: VolumeAffinity,
    },
    RaiseQuota {
        quota: Str,
        hard: Resources,
    },
    /// A JSON patch for a NodePool.
    PatchPool {
        pool: Str,
        patch: Vec<Value>,
    },
    /// For the pool's node class.
    AddSubnet {
        pool: Str,
        zone: Str,
    },
    /// It gets `maxUnavailable: 1`.
    RelaxBudget {
        namespace: Str,
        name: Str,
    },
    /// A merge patch for its spec.
    PatchBudget {
        namespace: Str,
        name: Str,
        spec: Value,
    },
    DeleteBudget {
        namespace: Str,
        name: Str,
    },
    AddReplica,
    /// With `maxUnavailable: 1`.
    AddBudget,
    /// The workload's pods are all made again.
    RollOut,
    RestartPod {
        pod: PodName,
    },
    /// Nothing is disrupted until the Job has finished.
    AwaitJob,
    /// The pods lose the annotation `karpenter.sh/do-not-disrupt`.
    AllowDisruption,
    /// The nodes lose that annotation.
    AllowNodeDisruption {
        nodes: Vec<Str>,
    },
    /// A Job's `backoffLimit` rises by this much.
    AllowRetries {
        more: u32,
    },
    DeleteNodes {
        nodes: Vec<Str>,
    },
    /// The autoscaler adds what it may.
    Launch,
    #[serde(untagged)]
    Nomad(super::NomadChange),
}

impl From<super::NomadChange> for Change {
    fn from(change: super::NomadChange) -> Self {
        Self::Nomad(change)
    }
}

impl Change {
    pub(crate) fn edits_the_workload(&self) -> bool {
        self.edits_the_template()
            || matches!(
                self,
                Self::SetMaxUnavailable { .. } | Self::AddReplica | Self::AllowRetries { .. }
            )
    }

    /// Whether a person makes it ahead of a scenario, and not once that has come about.
    pub(crate) fn is_made_ahead(&self) -> bool {
        self.edits_the_workload()
            || matches!(
                self,
                Self::PatchPod { .. }
                    | Self::RelaxBudget { .. }
                    | Self::PatchBudget { .. }
                    | Self::DeleteBudget { .. }
                    | Self::ExemptNamespace { .. }
                    | Self::AwaitJob
                    | Self::AllowDisruption
            )
    }

    /// Whether it still makes sense where the scenario never comes about.
    pub(crate) fn can_be_a_precaution(&self) -> bool {
        (self.is_made_ahead() && !matches!(self, Self::AwaitJob | Self::AllowDisruption))
            || matches!(self, Self::AddNode(_) | Self::PatchPool { .. })
    }

    /// Whether it means something else for each workload.
    pub(crate) fn is_for_one_workload(&self) -> bool {
        self.edits_the_workload() || matches!(self, Self::AddBudget | Self::RollOut)
    }

    pub(super) fn edits_the_template(&self) -> bool {
        match self {
            Self::PatchPod { patch } => needs_new_pod(patch),
            other => matches!(other, Self::RaisePriority { .. }),
        }
    }

    /// Whether it only gives nodes what they were meant to have.
    pub(crate) fn mends_nodes(&self) -> bool {
        match self {
            Self::LabelNode { labels, .. } => {
                labels.iter().all(|(key, _)| !super::labels::is_free_to_set(key))
            }
            other => matches!(other, Self::LabelZones { .. } | Self::InstallDriver { .. }),
        }
    }

    /// The pods that it takes off their nodes.
    pub fn ends(&self) -> &[PodName] {
        match self {
            Self::DeletePod { pod } | Self::MovePod { pod, .. } => std::slice::from_ref(pod),
            Self::RaisePriority { victims, .. } => victims,
            _ => &[],
        }
    }

    /// `None` where the change cannot be made.
    pub(crate) fn apply(&self, state: &mut State<'_>, goal: &mut Goal) -> Option<()> {
        match self {
            Self::Uncordon { node } => state.edit_node(state.node_named(node)?, |node, _| {
                node.spec.unschedulable = false;
                node.spec.taints.retain(|taint| taint.key != Taint::UNSCHEDULABLE);
            }),
            Self::LabelNode { node, labels } => state.edit_node(state.node_named(node)?, |node, _| {
                node.metadata.labels = labels.or(&node.metadata.labels);
            }),
            Self::LabelZones { key, stand_in } => {
                let value = stand_in.clone().unwrap_or("its-zone".into());
                for node in state.node_ids() {
                    let value = state.true_label(node, key).unwrap_or(value.clone());
                    state.edit_node(node, |node, _| {
                        node.metadata.labels = node.metadata.labels.with([(key.clone(), value)])
                    });
                }
            }
            Self::InstallDriver { driver } => install(state, goal, driver),
            Self::ExemptNamespace { webhook, namespace } => state.exempt(webhook, namespace),
            Self::PatchPod { patch } => {
                for candidate in goal.candidates_mut() {
                    if needs_new_pod(patch) {
                        candidate.renew_ephemeral_claims(state);
                    }
                    candidate.pod.spec = Arc::new(patched(&*candidate.pod.spec, patch)?);
                }
            }
            Self::RaisePriority { priority, victims } => {
                for victim in victims {
                    state.evict(find(state, victim)?);
                }
                for candidate in goal.candidates_mut() {
                    Arc::make_mut(&mut candidate.pod.spec).priority = *priority;
                    candidate.renew_ephemeral_claims(state);
                }
            }
            Self::DeletePod { pod } => state.evict(find(state, pod)?),
            Self::MovePod { pod, to } => {
                let pod = find(state, pod)?;
                let to = state.node_named(to)?;
                state.evict(pod);
                let replacement = Candidate::replacing(state, pod);
                filters::feasible(state, &replacement)
                    .contains(to)
                    .then(|| bind::assume(state, &replacement, to))?;
            }
            Self::SetMaxUnavailable { count } => {
                let rollout = goal.rollout.as_mut()?;
                rollout.may_go += count.checked_sub(rollout.unavailable)?;
            }
            Self::PutClaim { claim } => put_claim(state, goal, claim),
            Self::PutClass { class } => state.put_class((**class).clone()),
            Self::CreateVolume { volume } => state.put_volume((**volume).clone()),
            Self::RaiseQuota { quota, hard } => {
                let mut raised = state
                    .quotas(goal.first.namespace())
                    .find(|known| known.metadata.name == *quota)?
                    .clone();
                raised.spec.hard = hard.or(&raised.spec.hard);
                state.put_quota(raised);
            }
            Self::AddSubnet { pool, zone } => {
                let pool = state.node_pool(pool)?;
                let kind = pool.class_kind();
                let mut class = state
                    .node_class(kind, &pool.spec.template.spec.node_class_ref.name)?
                    .clone();
                class.status.subnets.push(Subnet {
                    zone: zone.clone(),
                    ..Subnet::default()
                });
                state.put_node_class(kind, class);
            }
            Self::Launch => goal.may_launch = true,
            other => other.apply_to_cluster(state)?,
        }
        Some(())
    }

    /// For the changes that are about no pod. A scenario makes the rest itself.
    pub(crate) fn apply_to_cluster(&self, state: &mut State<'_>) -> Option<()> {
        match self {
            Self::AddNode(node) => drop(node.add_to(state)),
            Self::CopyVolume {
                volume,
                node_affinity,
            } => {
                let mut copy = state.volume(volume)?.clone();
                copy.spec.node_affinity = node_affinity.clone();
                copy.metadata.labels = Labels::default();
                state.put_volume(copy);
            }
            Self::AllowNodeDisruption { nodes } => {
                for node in nodes {
                    state.edit_node(state.node_named(node)?, |node, _| {
                        node.metadata.annotations.remove(DO_NOT_DISRUPT)
                    });
                }
            }
            Self::PatchPool { pool, patch } => {
                state.put_node_pool(patched(state.node_pool(pool)?, patch)?);
            }
            _ => return None,
        }
        Some(())
    }
}

/// Gates are all that can be taken off a pod that exists.
fn needs_new_pod(patch: &[Value]) -> bool {
    patch
        .iter()
        .any(|operation| operation["path"] != "/schedulingGates")
}

fn find(state: &State<'_>, pod: &PodName) -> Option<PodId> {
    state.pod_named(&pod.namespace, &pod.name)
}

pub fn patched<T: Serialize + DeserializeOwned>(object: &T, operations: &[Value]) -> Option<T> {
    let operations: json_patch::Patch = serde_json::from_value(json!(operations)).ok()?;
    let mut object = json!(object);
    json_patch::patch(&mut object, &operations).ok()?;
    serde_json::from_value(object).ok()
}

/// To the pod it is a new claim: nothing is held against it, and an Immediate class gets its chance.
fn put_claim(state: &mut State<'_>, goal: &mut Goal, claim: &Claim) {
    state.put_claim(claim.clone());
    for candidate in goal.candidates_mut() {
        if candidate
            .pod
            .claim_names()
            .any(|name| name == claim.metadata.name)
        {
            candidate
                .new_claims
                .retain(|other| other.metadata.name != claim.metadata.name);
            candidate.new_claims.push(claim.clone());
        }
    }
}

fn install(state: &mut State<'_>, goal: &mut Goal, driver: &Str) {
    for node in state.node_ids() {
        if drivers::cannot_run_on(state, driver, node) {
            continue;
        }
        // The kubelet labels its node with the driver's own zone key.
        let key = format!("topology.{driver}/zone");
        let label = state.true_label(node, &key).map(|zone| (key, zone));
        state.edit_node(node, |node, csi_node| {
            node.metadata.labels = node.metadata.labels.or(&label.into_iter().collect());
            let registration = NodeDriver {
                name: driver.clone(),
                topology_keys: vec![ZONE.into()],
                ..NodeDriver::default()
            };
            csi_node
                .get_or_insert_with(CsiNode::default)
                .spec
                .drivers
                .push(registration);
        });
    }
    let waits_for_it = |claim: &&Claim| {
        !claim.is_bound() && claim.class().and_then(|class| state.class(class)?.driver()) == Some(driver)
    };
    let pod = &goal.first;
    let waiting: Vec<Claim> = pod
        .pod
        .claim_names()
        .filter_map(|name| pod.claim(state, &name).filter(waits_for_it).cloned())
        .collect();
    for claim in &waiting {
        put_claim(state, goal, claim);
    }
}
