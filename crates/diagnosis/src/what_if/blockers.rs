//! What stops a drain, in words.

use itertools::Itertools;
use std::mem::discriminant;
use zonewise_model::annotation::DO_NOT_DISRUPT;
use zonewise_model::{Pod, text};
use zonewise_simulator::scenario::{Blocker, MemberId, Phase, Run, SetId};
use zonewise_simulator::state::{NodeId, State};
use zonewise_simulator::words;

use super::BlockedBy;
use crate::Reason;

/// The pods of one set that stay for one reason.
pub struct Blocked {
    pub set: SetId,
    pub blocker: Blocker,
    pub members: Vec<MemberId>,
    pub report: BlockedBy,
}

impl Blocked {
    pub fn reason(&self) -> Reason {
        Reason::Undrainable {
            rule: self.report.rule,
            clause: self.report.message.clone(),
        }
    }
}

/// Those that block for good come first.
pub fn all(state: &State<'_>, run: &Run<'_>) -> Vec<Blocked> {
    let left = run.left_to_drain(state).into_iter();
    let left = left
        .map(|(member, node, blocker)| ((run.member(member).set, blocker), member, node))
        .sorted()
        .collect_vec();
    let of_alike = |alike: &[((SetId, Blocker), MemberId, NodeId)]| {
        let (set, blocker) = alike[0].0.clone();
        let members = alike.iter().map(|(_, member, _)| *member).collect_vec();
        let is_for_a_time = |member: &MemberId| {
            state
                .pod(run.pod(*member))
                .metadata
                .annotations
                .get(DO_NOT_DISRUPT)
                .is_some_and(|value| value != "true")
        };
        let only_waits =
            run.set(set).is_job() || (blocker == Blocker::DoNotDisrupt && members.iter().all(is_for_a_time));
        let nodes = alike
            .iter()
            .map(|(.., node)| *node)
            .sorted()
            .dedup()
            .map(|node| state.node(node).name().clone())
            .collect_vec();
        let report = BlockedBy {
            workload: run.set(set).title.clone(),
            rule: (&blocker).into(),
            node: nodes[0].clone(),
            for_good: !only_waits,
            typical: true,
            message: describe(
                state,
                run,
                &blocker,
                &words::pod_names(state, members.iter().map(|member| run.pod(*member)), 2),
            ),
            nodes,
            cures: Vec::new(),
        };
        Blocked {
            set,
            blocker,
            members,
            report,
        }
    };
    let same_rule = |(a, b): (&(SetId, Blocker), &(SetId, Blocker))| {
        a.0 == b.0 && discriminant(&a.1) == discriminant(&b.1)
    };
    let all = left
        .chunk_by(|a, b| same_rule((&a.0, &b.0)))
        .map(of_alike)
        .collect_vec();
    let follows = all
        .iter()
        .map(|blocked| {
            all.iter().any(|other| {
                waits_for(state, run, blocked.set, other) && !waits_for(state, run, other.set, blocked)
            })
        })
        .collect_vec();
    let own_causes = all
        .into_iter()
        .zip(follows)
        .filter_map(|(blocked, follows)| (!follows).then_some(blocked));
    own_causes
        .sorted_by_key(|blocked| !blocked.report.for_good)
        .collect()
}

/// Whether a replacement in `set` has to be beside a pod that `other` keeps where it is.
fn waits_for(state: &State<'_>, run: &Run<'_>, set: SetId, other: &Blocked) -> bool {
    let labels = &state.pod(run.pod(other.members[0])).metadata.labels;
    let needs_it = |pod: &Pod| {
        pod.spec
            .required_affinity()
            .iter()
            .any(|term| term.selector(&pod.metadata.labels).matches_labels(labels))
    };
    set != other.set
        && run
            .in_phase(set, Phase::Pending)
            .take(1)
            .any(|member| needs_it(state.pod(run.pod(member))))
}

/// A clause.
pub fn describe(state: &State<'_>, run: &Run<'_>, blocker: &Blocker, pods: &str) -> String {
    let path = |budget: &usize| state.cluster.budgets[*budget].metadata.path();
    match blocker {
        Blocker::Budget {
            budget,
            standing,
            is_pod_ready,
        } => {
            let spec = run.budgets.spec(state, *budget);
            let setting = match (&spec.max_unavailable, &spec.min_available) {
                (Some(most), _) => format!(" (maxUnavailable {most})"),
                (None, Some(least)) => format!(" (minAvailable {least})"),
                (None, None) => String::new(),
            };
            let counts = || {
                format!(
                    "it needs {} healthy, and has {}",
                    standing.needed, standing.healthy
                )
            };
            let why = standing.fault.map_or_else(counts, |fault| fault.to_string());
            let even = if *is_pod_ready {
                ""
            } else {
                ". It holds even pods that are not ready"
            };
            format!(
                "the budget {}{setting} does not let {pods} go: {why}{even}",
                path(budget)
            )
        }
        Blocker::SeveralBudgets(budgets) => {
            words::overlapping_budgets(&budgets.iter().map(path).collect_vec(), pods)
        }
        Blocker::Primary { budget, instances } => {
            let why = match instances {
                1 => "it has no other instance to switch over to".to_owned(),
                _ => format!(
                    "a switchover needs all {} ready, one on a node that stays, and the operator",
                    text::count(*instances, "instance")
                ),
            };
            format!(
                "the budget {} never lets the primary {pods} go, and {why}",
                path(budget)
            )
        }
        Blocker::AddedBudget => format!("its new budget does not let {pods} go"),
        Blocker::NoController => {
            format!("no controller would replace {pods}, so kubectl drain stops unless it is given --force")
        }
        Blocker::ComesBack => {
            format!("the cordon does not keep its pods off, so one comes straight back in place of {pods}")
        }
        Blocker::Webhook(name) => format!(
            "the webhook {name} fails closed and has no endpoint, so the API server refuses to evict {pods}"
        ),
        Blocker::DoNotDisrupt => {
            format!("{pods} has the annotation {DO_NOT_DISRUPT}, and its node has no terminationGracePeriod")
        }
        Blocker::TiedToNode => {
            format!("a local volume or a selector ties {pods} to its node, so Karpenter leaves that alone")
        }
        Blocker::DeadNode => format!("the node is down, so no kubelet confirms that {pods} stopped"),
    }
}
