//! How much a workload needs to serve, and how badly it fares against that.

use itertools::Itertools;
use serde::Serialize;
use zonewise_model::{CountOrShare, Str, annotation};
use zonewise_simulator::scenario::{BySet, Ending, PodSet, Run, Sample, SetId};
use zonewise_simulator::state::State;

use super::gate::Range;

/// The worst first.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Severity {
    /// It ends below its need, until a person acts or the zone returns.
    Down,
    /// It falls below its need, and recovers by itself.
    Interrupted,
    /// It serves throughout, and ends short.
    Degraded,
    /// It is one of those three in some other run.
    AtRisk,
    /// It ends whole only with new nodes.
    NeedsNodes,
    /// It lacks only pods that are tied to what was lost, and is within its budget.
    Reduced,
    /// It is whole again.
    Fine,
    /// A DaemonSet, which loses its pods with their nodes.
    Daemon,
}

/// The counts are of all the sets that serve as one.
#[derive(Clone, Copy, Default)]
pub struct Need {
    pub pods: usize,
    pub wanted: usize,
    pub before: usize,
    /// The system whose majority it is, where that was assumed.
    pub quorum: Option<&'static str>,
}

/// The value of a set's annotation, on its workload or else on its pods.
pub fn annotation_of(state: &State<'_>, run: &Run<'_>, set: &PodSet, key: &str) -> Option<Str> {
    let of_pod = || {
        state
            .pod(run.pod(set.members().next().filter(|_| !set.is_applied)?))
            .metadata
            .annotations
            .get(key)
    };
    set.metadata.annotations.get(key).or_else(of_pod).cloned()
}

impl Need {
    pub fn all(state: &State<'_>, run: &Run<'_>) -> BySet<Self> {
        let mut totals: BySet<Self> = run.sets().map(|_| Self::default()).collect();
        for (_, set) in run.sets() {
            totals[set.service].wanted += set.wanted;
            totals[set.service].before += set.before;
        }
        let of_set = |(_, set): (SetId, &PodSet)| {
            let total = totals[set.service];
            let stated = annotation_of(state, run, set, annotation::MIN_AVAILABLE)
                .and_then(|text| CountOrShare::parse(&text));
            let quorum = set
                .quorum
                .as_ref()
                .filter(|_| stated.is_none() && total.wanted > 1);
            let pods = match (stated, quorum) {
                (Some(stated), _) => stated.rounded_up_of(total.wanted),
                (None, Some(_)) => total.wanted / 2 + 1,
                (None, None) => total.wanted.min(1),
            };
            Self {
                pods,
                quorum: quorum.map(|quorum| quorum.system),
                ..total
            }
        };
        run.sets().map(of_set).collect()
    }

    /// What a workload lacked beforehand is no fault of the scenario.
    fn as_it_was(self) -> usize {
        self.pods.min(self.before)
    }

    fn in_the_end(self, set: &PodSet) -> usize {
        if set.is_changed {
            self.pods
        } else {
            self.as_it_was()
        }
    }

    /// Whether it falls below its need while the changes settle, other than by a restart that it asks for.
    pub fn is_broken_by_change(self, set: &PodSet, ending: &Ending) -> bool {
        let is_asked_for = set.recreates || self.wanted == 1;
        ending.dip_in_change.is_some_and(|dip| dip < self.as_it_was())
            && (ending.is_preempted || !is_asked_for)
    }

    fn is_broken_by_disruption(self, set: &PodSet, ending: &Ending) -> bool {
        let is_asked_for = self.wanted == 1 && !ending.is_preempted && !ending.has_lost_a_node;
        ending.dip.is_some_and(|dip| dip < self.in_the_end(set)) && !is_asked_for
    }
}

impl Severity {
    /// Those that a check can be told to fail on.
    pub const FAILING: [Self; 6] = [
        Self::Down,
        Self::Interrupted,
        Self::Degraded,
        Self::AtRisk,
        Self::NeedsNodes,
        Self::Reduced,
    ];

    /// In one run. `Self::AtRisk` takes several.
    pub(super) fn in_run(sample: &Sample, id: SetId, set: &PodSet, need: Need) -> Self {
        let (ending, (_, shortfall_at_rest)) = (&sample.endings[id], sample.at_rest[id]);
        let dips = need.is_broken_by_change(set, ending) || need.is_broken_by_disruption(set, ending);
        if set.is_daemon() {
            if ending.shortfall_in_change > 0 {
                Self::Degraded
            } else {
                Self::Daemon
            }
        } else if ending.has_failed || ending.serving_together < need.in_the_end(set) {
            Self::Down
        } else if dips && !set.is_job() {
            Self::Interrupted
        } else if ending.shortfall > 0 && (!ending.is_tied || ending.is_below_budget) {
            Self::Degraded
        } else if shortfall_at_rest > ending.shortfall || ending.has_needed_a_node {
            Self::NeedsNodes
        } else if ending.shortfall > 0 {
            Self::Reduced
        } else {
            Self::Fine
        }
    }

    /// The worst of the runs, with its seed. Where the scheduler would not choose as a run did, only a lack of room counts.
    pub(super) fn at_worst(samples: &[Sample], id: SetId, set: &PodSet, need: Need) -> Option<(Self, u64)> {
        let counts = |sample: &&Sample| {
            let ending = &sample.endings[id];
            sample.is_plausible || ending.has_failed || (ending.shortfall > 0 && !ending.is_tied)
        };
        samples
            .iter()
            .filter(counts)
            .map(|sample| (Self::in_run(sample, id, set, need), sample.seed))
            .min()
    }

    /// Over all the runs, with the seed of the one that shows the typical severity.
    pub(super) fn range(
        samples: &[Sample],
        typical: &Sample,
        id: SetId,
        set: &PodSet,
        need: Need,
    ) -> (Range, u64) {
        let usual = Self::in_run(typical, id, set, need);
        let (typical, seed) = match Self::at_worst(samples, id, set, need) {
            Some((worst, seed)) if worst.is_harm() && !usual.is_harm() => (Self::AtRisk, seed),
            _ => (usual, typical.seed),
        };
        let (worst, best) = samples
            .iter()
            .map(|sample| Self::in_run(sample, id, set, need))
            .minmax()
            .into_option()
            .unwrap_or((usual, usual));
        (Range { worst, typical, best }, seed)
    }

    /// Whether it stops serving or ends short, or may.
    pub fn is_harm(self) -> bool {
        self <= Self::AtRisk
    }
}
