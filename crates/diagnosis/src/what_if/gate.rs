//! Which workloads decide the exit code, and how badly they may fare.

use foldhash::HashMap;
use zonewise_model::matcher::Selector;
use zonewise_model::{Kind, Str, annotation};
use zonewise_simulator::scenario::{PodSet, Run, ScenarioError};
use zonewise_simulator::state::State;

use super::{Severity, annotation_of};

#[derive(Clone)]
pub struct Gate {
    /// This severity fails, and all that are worse.
    pub fail_on: Severity,
    /// Workloads that fail nothing, each as `Kind/namespace/name`.
    pub accepted: Vec<String>,
    /// Only workloads in this namespace and with these labels decide.
    pub namespace: Option<Str>,
    pub selector: Option<Selector>,
    /// With it, a workload that is not changed decides only where the change makes it fare worse.
    pub baseline: Option<Baseline>,
}

/// How the workloads fare with no change, by the zone that fails and by name. Those left out are never harmed.
#[derive(Clone, Default)]
pub struct Baseline(pub(super) HashMap<Option<Str>, HashMap<String, Range>>);

/// The severities of one workload over the runs of a scenario.
#[derive(Clone, Copy)]
pub struct Range {
    pub worst: Severity,
    pub typical: Severity,
    pub best: Severity,
}

impl Range {
    /// Chance alone could not have made it `self` where it was `before`.
    fn is_worse_than(self, before: Self) -> bool {
        self.typical < before.worst || self.best < before.typical
    }
}

/// Why a workload does, or does not, decide.
#[derive(Clone, Copy, PartialEq)]
pub enum Say {
    Decides,
    Accepted,
    OutOfScope,
}

impl Default for Gate {
    fn default() -> Self {
        Self {
            fail_on: Severity::AtRisk,
            accepted: Vec::new(),
            namespace: None,
            selector: None,
            baseline: None,
        }
    }
}

impl Gate {
    /// To follow "is".
    pub(super) fn filter(&self) -> Option<String> {
        let namespace = self
            .namespace
            .iter()
            .map(|namespace| format!("in the namespace {namespace}"));
        let labels = self
            .selector
            .iter()
            .map(|selector| format!("labelled {selector}"));
        namespace
            .chain(labels)
            .reduce(|first, second| format!("{first} and {second}"))
    }

    fn selects(&self, state: &State<'_>, run: &Run<'_>, set: &PodSet) -> bool {
        let of_pods = || {
            set.members()
                .map(|member| &state.pod(run.pod(member)).metadata.labels)
        };
        self.namespace
            .as_ref()
            .is_none_or(|namespace| *namespace == set.metadata.namespace)
            && self.selector.as_ref().is_none_or(|selector| {
                of_pods()
                    .chain([&set.metadata.labels])
                    .any(|labels| selector.matches_labels(labels))
            })
    }

    /// A misspelt name would pass for ever.
    pub(super) fn check(&self, state: &State<'_>, run: &Run<'_>) -> Result<(), ScenarioError> {
        match self.filter() {
            Some(filter) if !run.sets().any(|(_, set)| self.selects(state, run, set)) => {
                Err(ScenarioError::EmptyScope(filter))
            }
            _ => Ok(()),
        }
    }

    /// `zone` is the one that fails, as it was asked for.
    pub(super) fn say(
        &self,
        state: &State<'_>,
        run: &Run<'_>,
        set: &PodSet,
        zone: &Option<Str>,
        range: Range,
    ) -> Say {
        let is_worse = |baseline: &Baseline| {
            let before = baseline.0.get(zone).and_then(|all| all.get(&set.title));
            range.typical <= self.fail_on && before.is_none_or(|before| range.is_worse_than(*before))
        };
        let namespace = state.cluster.named(Kind::Namespace, &set.metadata.namespace);
        let of_namespace = namespace
            .and_then(|namespace| namespace.metadata.annotations.get(annotation::ACCEPT))
            .cloned();
        let mut limits = annotation_of(state, run, set, annotation::ACCEPT)
            .into_iter()
            .chain(of_namespace);
        if !self.selects(state, run, set) || !(set.is_changed || self.baseline.as_ref().is_none_or(is_worse))
        {
            Say::OutOfScope
        } else if self
            .accepted
            .iter()
            .any(|name| name.eq_ignore_ascii_case(&set.title))
            || limits.any(|limit| {
                limit
                    .trim()
                    .parse()
                    .is_ok_and(|limit: Severity| range.typical >= limit)
            })
        {
            Say::Accepted
        } else {
            Say::Decides
        }
    }
}
