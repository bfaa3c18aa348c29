//! Runs one subject's constraints on all nodes, and draws the verdict from them.

use std::hash::Hash;

use super::index::Index;
use super::new_nodes::Candidate;
use super::{
    Grid, GridCell, GridRow, Subject, Verdict, affinity, capacity, node_rules, spread, unjudged, volumes,
};
use crate::matcher::{Selector, Target};
use crate::rejection::{self, LabelMiss, Reason};
use crate::{NodeSet, Rejection, text};

/// A real or an imagined node.
#[derive(Clone, Copy)]
pub(super) struct Site<'s> {
    /// `None` for an imagined one, which is empty, untainted and as large as need be.
    pub node: Option<usize>,
    pub target: Target<'s>,
}

/// Given the nodes that only this constraint rejects, says how to let the pod onto them.
type Cure<'t> = Box<dyn Fn(&NodeSet) -> Option<String> + 't>;

/// What one constraint made of every site.
pub(super) struct Outcome<'t> {
    title: String,
    rejected: Vec<Rejection>,
    passing: NodeSet,
    /// For each candidate zone, whether each labelling of a new node passes.
    new_nodes: Vec<Vec<bool>>,
    hints: Vec<String>,
    cure: Option<Cure<'t>>,
}

impl<'t> Outcome<'t> {
    /// Advice to give whenever the constraint rejects a node.
    pub fn hinting(mut self, hints: impl IntoIterator<Item = String>) -> Self {
        if !self.rejected.is_empty() {
            self.hints.extend(hints);
        }
        self
    }

    /// Advice to give when the pod fits nowhere, and this constraint alone keeps it off some nodes.
    pub fn cured_by(mut self, cure: impl Fn(&NodeSet) -> Option<String> + 't) -> Self {
        self.cure = Some(Box::new(cure));
        self
    }
}

pub(super) struct Trial<'t, 'a> {
    pub index: &'t Index<'a>,
    pub subject: &'t Subject<'a>,
    candidates: Vec<Candidate>,
}

impl<'t, 'a> Trial<'t, 'a> {
    pub fn run(index: &'t Index<'a>, subject: &'t Subject<'a>) -> Verdict {
        let claims = volumes::resolve(index, subject);
        let mut selectors = volumes::selectors(&claims);
        selectors.push(subject.spec.required_nodes());
        let trial = Trial { index, subject, candidates: index.zones.candidates(&selectors) };

        let mut outcomes = node_rules::outcomes(&trial);
        outcomes.extend(volumes::outcomes(&trial, &claims));
        outcomes.extend(spread::outcomes(&trial));
        outcomes.extend(affinity::outcomes(&trial));
        outcomes.extend(capacity::outcomes(&trial));
        outcomes.retain(|outcome| {
            !outcome.rejected.is_empty() || outcome.new_nodes.iter().flatten().any(|passes| !passes)
        });

        let fits = NodeSet::spared_by(&index.names, outcomes.iter().flat_map(|outcome| &outcome.rejected));
        let grid = trial.grid(&outcomes, &fits);
        let open_rows = || grid.rows.iter().filter(|row| row.all.new_node);
        let mut advice: Vec<String> = outcomes.iter().flat_map(|outcome| outcome.hints.clone()).collect();
        if fits.is_empty() {
            advice.extend(add_a_node(open_rows().collect(), trial.candidates.len()));
            advice.extend(trial.cures(&outcomes));
        }
        advice.extend(volumes::advice(&trial, &claims, &fits));
        let mut seen = foldhash::HashSet::default();
        advice.retain(|line| seen.insert(line.clone()));
        Verdict {
            zones: open_rows().filter_map(|row| row.zone.clone()).collect(),
            not_judged: unjudged::list(index, subject, &claims),
            rejected: outcomes.into_iter().flat_map(|outcome| outcome.rejected).collect(),
            fits,
            advice,
            grid,
        }
    }

    /// Runs one constraint. `judge` says what a site misses, and `describe` puts that into words.
    pub fn check<'s, 'o, M: Eq + Hash>(
        &'s self,
        title: impl Into<String>,
        judge: impl Fn(Site<'s>) -> Option<M>,
        describe: impl Fn(&M) -> Reason,
    ) -> Outcome<'o> {
        let nodes = self.index.cluster.nodes.iter().enumerate();
        let misses = nodes.filter_map(|(index, node)| {
            Some((index, judge(Site { node: Some(index), target: node.target() })?))
        });
        let rejected = rejection::group(&self.index.names, misses, describe);
        let passes = |labels| judge(Site { node: None, target: Target::imagined(labels) }).is_none();
        Outcome {
            title: title.into(),
            passing: NodeSet::spared_by(&self.index.names, &rejected),
            new_nodes: self
                .candidates
                .iter()
                .map(|candidate| candidate.labelings.iter().map(passes).collect())
                .collect(),
            rejected,
            hints: Vec::new(),
            cure: None,
        }
    }

    /// A constraint that is only a selector on nodes. `subject` names it in messages.
    pub fn check_labels<'o>(&self, rule: &'static str, subject: &str, selector: &Selector) -> Outcome<'o> {
        self.check(subject, |site| self.label_miss(selector, site), |miss| miss.reason(rule, subject))
            .hinting(self.index.hints.about(subject, selector))
    }

    pub fn label_miss<'m>(&self, selector: &'m Selector, site: Site<'m>) -> Option<LabelMiss<'m>> {
        LabelMiss::of(selector, site.target, self.index.names.len())
    }

    /// How to speak of the domain `value` of `site`.
    pub fn domain<'m>(&self, value: &'m str, site: Site<'_>) -> &'m str {
        rejection::unless_own_name(value, site.target, self.index.names.len())
    }

    fn cures(&self, outcomes: &[Outcome<'_>]) -> Vec<String> {
        let cure = |(position, outcome): (usize, &Outcome<'_>)| {
            let others = outcomes.iter().enumerate().filter(|(other, _)| *other != position);
            let only_here =
                NodeSet::spared_by(&self.index.names, others.flat_map(|(_, other)| &other.rejected));
            outcome.cure.as_ref().filter(|_| !only_here.is_empty())?(&only_here)
        };
        outcomes.iter().enumerate().filter_map(cure).collect()
    }

    fn grid(&self, outcomes: &[Outcome<'_>], fits: &NodeSet) -> Grid {
        let mut members = vec![Vec::new(); self.candidates.len() + 1];
        for (node, zone) in self.index.zones.of_node.iter().enumerate() {
            let row = zone.and_then(|zone| {
                self.candidates.binary_search_by(|candidate| candidate.zone.as_str().cmp(zone)).ok()
            });
            members[row.unwrap_or(self.candidates.len())].push(node);
        }
        let row = |(position, nodes): (usize, &Vec<usize>)| {
            let candidate = self.candidates.get(position);
            let cell = |passing: &NodeSet, outcomes: &[Outcome<'_>]| GridCell {
                passing: nodes.iter().filter(|node| passing.contains(**node)).count(),
                new_node: (0..candidate.map_or(0, |candidate| candidate.labelings.len()))
                    .any(|labelling| outcomes.iter().all(|outcome| outcome.new_nodes[position][labelling])),
            };
            GridRow {
                zone: candidate.map(|candidate| candidate.zone.clone()),
                ids: candidate.map(|candidate| candidate.ids.clone()).unwrap_or_default(),
                nodes: nodes.len(),
                cells: outcomes
                    .iter()
                    .map(|outcome| cell(&outcome.passing, std::slice::from_ref(outcome)))
                    .collect(),
                all: cell(fits, outcomes),
            }
        };
        Grid {
            constraints: outcomes.iter().map(|outcome| outcome.title.clone()).collect(),
            rows: members
                .iter()
                .enumerate()
                .map(row)
                .filter(|row| row.zone.is_some() || row.nodes > 0)
                .collect(),
        }
    }
}

fn add_a_node(open: Vec<&GridRow>, zones: usize) -> Option<String> {
    let spelled = |row: &&GridRow| {
        let zone = row.zone.as_deref().unwrap_or_default();
        if row.ids.is_empty() { zone.to_owned() } else { format!("{zone} ({})", row.ids.join(" or ")) }
    };
    match open.len() {
        _ if zones == 0 => None,
        0 => Some("a new node would not help, in any zone".into()),
        1 => Some(format!("add a node in {}", spelled(&open[0]))),
        _ => Some(format!("add a node in one of {}", text::list(open.iter().map(spelled), 8))),
    }
}
