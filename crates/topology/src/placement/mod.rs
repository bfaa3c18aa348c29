//! Where a pod can run, judged as the filters of kube-scheduler 1.34 judge it.
//!
//! Unlike the scheduler, this runs every filter on every node and keeps each reason. It also runs
//! them on an imagined new node in each zone, to say where more capacity would help.

mod affinity;
mod binding;
mod capacity;
mod index;
mod new_nodes;
mod node_rules;
mod spread;
mod subject;
mod trial;
mod unjudged;
mod volumes;

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use serde::Serialize;

pub use subject::Subject;

use crate::labelling::Survey;
use crate::model::{Cluster, Labels, PodSpec};
use crate::{NodeSet, Rejection, Str};
use index::Index;
use trial::Trial;

/// One pod, or one workload's template, against all nodes.
#[derive(Clone, Debug, Serialize)]
pub struct Explanation {
    /// `namespace/name` for a pod, and `Kind/namespace/name` for a template.
    pub pod: String,
    /// The node that the pod is bound to. The verdict is then about its replacement.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<Str>,
    /// Pods with equal verdicts share this.
    #[serde(flatten)]
    pub verdict: Arc<Verdict>,
}

/// Where a pod fits, and why not elsewhere.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Verdict {
    /// The nodes that pass every filter.
    pub fits: NodeSet,
    /// Every reason against every other node.
    pub rejected: Vec<Rejection>,
    /// The zones where a new and otherwise suitable node would let the pod run.
    pub zones: Vec<Str>,
    /// What to change.
    pub advice: Vec<String>,
    /// What the pod uses that this verdict does not cover.
    pub not_judged: Vec<String>,
    /// The verdict by zone and constraint.
    pub grid: Grid,
}

/// How each zone fares under each constraint that rejects anything.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Grid {
    /// The columns.
    pub constraints: Vec<String>,
    /// One row a zone.
    pub rows: Vec<GridRow>,
}

/// One zone of a [`Grid`].
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct GridRow {
    /// The zone's name. `None` gathers the nodes that are in no known zone.
    pub zone: Option<Str>,
    /// The zone's IDs: more than one where accounts differ.
    pub ids: Vec<Str>,
    /// How many nodes it has.
    pub nodes: usize,
    /// One cell a constraint.
    pub cells: Vec<GridCell>,
    /// All constraints together.
    pub all: GridCell,
}

/// One zone under one constraint.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct GridCell {
    /// How many of the zone's nodes pass.
    pub passing: usize,
    /// Whether a new node there would.
    pub new_node: bool,
}

/// Explains any number of pods against one cluster.
pub struct Explainer<'a> {
    index: Index<'a>,
    by_twin: HashMap<(Str, Labels, Arc<PodSpec>), Arc<Verdict>>,
    verdicts: HashSet<Arc<Verdict>>,
}

impl<'a> Explainer<'a> {
    /// Indexes `cluster`. `survey` must be of that cluster's nodes.
    pub fn new(cluster: &'a Cluster, survey: &'a Survey<'a>) -> Self {
        Self { index: Index::new(cluster, survey), by_twin: HashMap::default(), verdicts: HashSet::default() }
    }

    /// Says that the cluster holds all pods only for `nodes`. Room is then not judged on the others.
    #[must_use]
    pub fn with_pods_only_of(mut self, nodes: &[Str]) -> Self {
        let read = nodes.iter().filter_map(|name| self.index.cluster.node_index(name));
        self.index.fully_read = NodeSet::new(&self.index.names, read);
        self
    }

    /// Judges one subject.
    pub fn explain(&mut self, subject: &Subject<'a>) -> Explanation {
        let twin = subject.twin_key();
        let verdict = twin.as_ref().and_then(|twin| self.by_twin.get(twin)).cloned().unwrap_or_else(|| {
            let verdict = Arc::new(Trial::run(&self.index, subject));
            let verdict = self.verdicts.get(&verdict).cloned().unwrap_or(verdict);
            self.verdicts.insert(verdict.clone());
            self.by_twin.extend(twin.map(|twin| (twin, verdict.clone())));
            verdict
        });
        Explanation { pod: subject.title.clone(), node: subject.bound_to().cloned(), verdict }
    }
}
