//! What a changed template does to the pods that run. A rollout asks no disruption budget.

use std::fmt;

use zonewise_model::{Cluster, Kind, Pod, Workload, text};

/// The rollout that a patch of a workload's template sets off.
pub struct Restart {
    kind: Kind,
    running: usize,
    /// Whether there is a moment in which none of its pods is ready.
    pub is_outage: bool,
    /// A budget that would hold up an eviction of the pods that the rollout stops first.
    budget: Option<String>,
    /// The annotation by which one of the pods asks to be left alone.
    protection: Option<&'static str>,
}

impl Restart {
    /// `None` where no pod restarts. Unless `are_all` of its pods given, the others are taken to be ready.
    pub fn of(
        cluster: &Cluster,
        kind: Kind,
        workload: &Workload,
        pods: &[&Pod],
        are_all: bool,
    ) -> Option<Self> {
        let at_once = workload.stopped_at_once(kind, pods.len())?;
        let unread = match are_all || kind == Kind::DaemonSet {
            true => 0,
            false => workload.replicas().saturating_sub(pods.len()),
        };
        let running = || pods.iter().filter(|pod| pod.is_running());
        let ready = unread + pods.iter().filter(|pod| pod.is_ready()).count();
        let is_outage = match kind {
            // Each of its pods is the only one for its node, and stops at every update.
            Kind::DaemonSet => ready > 1 && at_once >= ready,
            // It does not wait for the pods that are missing.
            Kind::StatefulSet if workload.spec.pod_management_policy == "Parallel" => at_once >= ready,
            _ => at_once >= workload.replicas(),
        };
        let budget = running().find_map(|pod| cluster.budgets_of(pod).next());
        let restart = Self {
            kind,
            running: unread + running().count(),
            is_outage: is_outage && ready > 0,
            budget: budget
                .filter(|_| at_once > 0)
                .map(|(_, budget)| budget.metadata.path()),
            protection: running().find_map(|pod| pod.protection()),
        };
        (restart.running > 0 || (kind == Kind::DaemonSet && !are_all)).then_some(restart)
    }
}

/// A clause.
impl fmt::Display for Restart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = self.kind;
        match self.running {
            _ if self.is_outage => write!(
                f,
                "the {kind} then stops its last ready pod before a new one is ready"
            ),
            0 => write!(f, "the {kind} then restarts its pods"),
            running => write!(
                f,
                "the {kind} then restarts its {}",
                text::count(running, "running pod")
            ),
        }?;
        let budget = self.budget.iter().map(|budget| format!("the budget {budget}"));
        let ignored = text::and(budget.chain(self.protection.map(String::from)));
        match ignored.is_empty() {
            true => Ok(()),
            false => write!(f, ", regardless of {ignored}"),
        }
    }
}
