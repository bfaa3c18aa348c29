//! The report of `zonewise what-if`.

use serde::Serialize;
use zonewise_model::{Resources, Str};

use super::{PhysicalZone, Severity};
use crate::{Answer, Cause, Cure, Gap};

/// The scenarios that were asked about together.
#[derive(Clone, Debug, Serialize)]
pub struct Assessment {
    /// The worst of theirs.
    pub verdict: Answer,
    /// The workloads that decide it, where not all do.
    pub scope: Option<String>,
    pub scenarios: Vec<Forecast>,
    /// What to do beforehand, the most urgent first. They were proven together.
    pub fixes: Vec<Fix>,
}

/// A change that takes a workload's findings out of every scenario.
#[derive(Clone, Debug, Serialize)]
pub struct Fix {
    /// The one that it is made to, and any others that need the very same.
    pub workloads: Vec<String>,
    #[serde(flatten)]
    pub cure: Cure,
    /// The worst severity that they are left with.
    pub leaves: Severity,
}

/// How one scenario ends.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Forecast {
    /// What happens, as a clause.
    pub title: String,
    pub verdict: Answer,
    /// The zone that fails, or that traffic is shifted away from.
    pub zone: Option<PhysicalZone>,
    /// Whether nodes are replaced, and not only drained.
    pub replaces: bool,
    /// A question that was more likely meant.
    pub hint: Option<String>,
    /// What is in that zone, or on the drained nodes.
    pub contents: Option<Contents>,
    /// Whether a drain finishes, or every node is replaced.
    pub drained: Option<bool>,
    /// Whether it does so in every order that was tried.
    pub always_drained: Option<bool>,
    /// The messages of `blocked_by`.
    pub blockers: Vec<String>,
    /// From every order that was tried.
    pub blocked_by: Vec<BlockedBy>,
    /// The pods whose emptyDir volumes are lost.
    pub loses_empty_dir: Vec<String>,
    /// The columns of each workload's `zones`.
    pub zones: Vec<PhysicalZone>,
    /// Those that the change touches, the worst first.
    pub workloads: Vec<WorkloadOutcome>,
    /// Those that lose every endpoint.
    pub services: Vec<ServiceOutcome>,
    /// What the pods request that wait only for room.
    pub lacks: Resources,
    /// When pods come back, and what else there is to know, as sentences.
    pub notes: Vec<String>,
    /// What this outcome does not cover.
    #[serde(flatten, serialize_with = "crate::gaps::serialize")]
    pub gaps: Vec<Gap>,
}

/// What a disruption hits.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Contents {
    pub nodes: usize,
    pub pods: usize,
    pub volumes: usize,
}

/// How one workload fares. Each count is of pods that are ready, on a live node.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadOutcome {
    /// `Kind/namespace/name`.
    pub workload: String,
    /// Its replicas, after the change.
    pub wanted: usize,
    /// How many it takes to serve.
    pub needs: usize,
    /// The system whose majority that is, where one was assumed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quorum: Option<&'static str>,
    /// The fewest at any moment. Like `needs`, it counts all the voters of a quorum.
    pub lowest: usize,
    /// Before anything changes.
    pub before: usize,
    /// Those that the disruption leaves alone.
    pub survivors: usize,
    /// Once nothing moves, on the nodes that exist.
    pub after: usize,
    /// Once the autoscalers have added what they may.
    pub after_new_nodes: usize,
    /// If the dead Nodes were then deleted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after_nodes_deleted: Option<usize>,
    /// The fewest in any order that was tried.
    pub at_worst: usize,
    /// Those of `after` that a stuck rollout has not replaced.
    pub outdated: usize,
    /// In a zonal shift: how many more could start in the other zones, up to as many as stop serving.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub can_add: Option<usize>,
    /// `false` where order or chance could change `after`.
    pub certain: bool,
    pub severity: Severity,
    /// `false` where it is out of scope, or accepted.
    pub decides: bool,
    pub accepted: bool,
    /// Whether it decides, and fares badly enough to fail the check.
    pub fails: bool,
    /// Whether the scenario applies or scales it.
    pub changed: bool,
    /// Whether it is a Job.
    pub batch: bool,
    /// What others depend on it for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub provides: Vec<String>,
    /// Where a zone's failure interrupts it: until its replacements are created.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stops_for_minutes: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub utilization: Option<Utilization>,
    /// One for each of the scenario's `zones`.
    pub zones: Vec<ZoneCount>,
    /// Why it ends short, stops the drain, or cannot scale up.
    pub cause: Option<Cause>,
    /// The `cures` in words.
    pub advice: Vec<String>,
    /// Changes that were shown to work, the best first.
    pub cures: Vec<Cure>,
}

/// What keeps one workload's pods on nodes that are being emptied.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct BlockedBy {
    pub workload: String,
    pub rule: &'static str,
    /// The first of `nodes`.
    pub node: Str,
    pub nodes: Vec<Str>,
    /// `false` where waiting is enough, as for a Job.
    pub for_good: bool,
    /// `false` where it does so only in some of the orders that were tried.
    pub typical: bool,
    /// As a clause.
    pub message: String,
    /// The best first.
    pub cures: Vec<Cure>,
}

/// What a workload's pods use of their request for CPU, in percent, going by its HorizontalPodAutoscaler.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Utilization {
    pub before: usize,
    /// While only the survivors serve.
    pub survivors: usize,
    pub after: usize,
}

/// One workload's pods in one zone.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct ZoneCount {
    /// As the disruption comes or, with none, before the change.
    pub before: usize,
    /// Once nothing moves.
    pub after: usize,
}

/// A Service that has no endpoint for a time.
#[derive(Clone, Debug, Serialize)]
pub struct ServiceOutcome {
    /// `namespace/name`.
    pub service: String,
    /// Whether it gets one again.
    pub recovers: bool,
}

impl Forecast {
    /// Whether, in every order that was tried, no workload fails the check and a drain finishes. `verdict` also heeds the gaps.
    pub fn is_fine(&self) -> bool {
        self.always_drained != Some(false) && self.workloads.iter().all(|workload| !workload.fails)
    }
}

impl WorkloadOutcome {
    /// That a DaemonSet loses the pods of lost nodes is not.
    pub fn is_news(&self) -> bool {
        self.severity != Severity::Daemon || self.changed || self.cause.is_some()
    }

    /// Whether it provides for others, and stops doing so.
    pub fn stops_others(&self) -> bool {
        !self.provides.is_empty() && self.severity <= Severity::Interrupted
    }

    /// Whether it has a gap in its service that it asks for, with one replica or with Recreate.
    pub fn restarts(&self) -> bool {
        !self.severity.is_harm() && !self.batch && self.lowest < self.needs.min(self.before)
    }

    /// Whether a lone pod stops until it is replaced, which is common and mostly known.
    pub fn is_lone_pod(&self) -> bool {
        self.severity == Severity::Interrupted
            && self.wanted == 1
            && self.needs == 1
            && self.provides.is_empty()
    }

    /// The least first: what everyone depends on, then what stops serving, and batch work last.
    pub fn urgency(&self) -> impl Ord + use<> {
        let is_harmed = self.severity.is_harm();
        (
            !self.stops_others(),
            !is_harmed,
            self.batch,
            self.is_lone_pod(),
            self.severity,
            self.quorum.is_none(),
        )
    }
}
