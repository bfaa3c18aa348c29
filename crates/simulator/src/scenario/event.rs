//! What a scenario is made of.

use std::rc::Rc;
use std::sync::Arc;

use zonewise_model::{DisruptionBudgetSpec, PodSpec, Str};

use super::{MemberId, Replacement, SetId};
use crate::state::Nodes;

/// Something that happens to the cluster, or that a person does to it.
#[derive(Clone)]
pub enum Event {
    /// The controllers act on the workloads that were applied or scaled, until nothing moves.
    ApplyChanges,
    /// No node can be added there any more.
    CloseZone(Str),
    Cordon(Nodes),
    /// The nodes become unreachable, and their pods are evicted in time.
    Fail(Nodes),
    DeleteDeadNodes,
    /// Evicts the nodes' pods, as far as their budgets allow.
    Drain(Nodes),
    Replace(Rc<Replacement>),
    /// Everything that waits is tried again, until nothing moves.
    Settle,
    /// The same for one set, and those that it disturbs.
    Retry(SetId),
    /// From now on, a pod that waits for a node is tried only when something happens to its own set. That is far quicker.
    Focus,
    /// Everything that waits gets another turn, when the next event comes.
    WakeAll,
    /// Autoscalers may add nodes from now on.
    AllowLaunches,
    Respec(MemberId, Arc<PodSpec>),
    SetMaxUnavailable(SetId, usize),
    /// The budget at this position among the cluster's gets this spec, or is deleted.
    PutBudget(usize, Option<Rc<DisruptionBudgetSpec>>),
    AddReplica(SetId),
    /// The set's pods are all made again, with new nodes if need be. That is taken to cause no gap in its service.
    RollOut(SetId),
    /// The same for one pod.
    Restart(MemberId),
    /// The set gets a budget of `maxUnavailable: 1`.
    AddBudget(SetId),
    /// Its pods lose the annotation `karpenter.sh/do-not-disrupt`.
    AllowDisruption(SetId),
    /// A Job's pods finish.
    Complete(SetId),
    /// A person deletes the pod, whatever its budget.
    Delete(MemberId),
    /// A Job's `backoffLimit` rises by this much.
    AllowRetries(SetId, u32),
    /// A pod is evicted, and a set gets its room before its replacement does.
    MakeWay {
        member: MemberId,
        for_set: SetId,
    },
}
