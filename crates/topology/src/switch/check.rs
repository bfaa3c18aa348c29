//! The rules about selectors. [`super::plan`] and the sieve both run this one list, so they cannot disagree.

use foldhash::{HashMap, HashSet};
use zonewise_model::keys::SWITCHED;
use zonewise_model::matcher::Selector;
use zonewise_model::{Cluster, Str, ZoneLabels};

use super::shift::{Shift, Switch};
use super::{Finding, Rule, When, storage};

/// Something with selectors that can name zones.
pub(super) trait Checked: Sized {
    fn checks() -> impl IntoIterator<Item = Check<Self>>;

    /// Whether any check reads a selector on a key that the switch changes.
    fn names_zones(&self) -> bool {
        let checks = Self::checks().into_iter();
        let mut read = checks.flat_map(|check| (check.selectors)(self));
        read.any(|selection| selection.has_switched_key())
    }
}

/// There is a finding exactly if one of `selectors` would match other zones. `report` only words it.
pub(super) struct Check<T> {
    pub rule: Rule,
    pub selectors: fn(&T) -> Vec<Selection>,
    report: fn(&Shifted<'_>, &T) -> Finding,
    applies: fn(&Cluster) -> bool,
}

impl<T> Check<T> {
    pub fn new(
        rule: Rule,
        selectors: fn(&T) -> Vec<Selection>,
        report: fn(&Shifted<'_>, &T) -> Finding,
    ) -> Self {
        Self {
            rule,
            selectors,
            report,
            applies: |_| true,
        }
    }

    /// The sieve has not seen the whole cluster, so it keeps what the check would find in any case.
    pub fn only_if(self, applies: fn(&Cluster) -> bool) -> Self {
        Self { applies, ..self }
    }
}

/// What a check reads.
#[derive(PartialEq, Eq, Hash)]
pub(super) enum Selection {
    Selector(Selector),
    /// What they ask depends on which keys the node has.
    VolumeLabels(ZoneLabels),
}

impl From<Selector> for Selection {
    fn from(selector: Selector) -> Self {
        Self::Selector(selector)
    }
}

impl Selection {
    pub fn has_switched_key(&self) -> bool {
        match self {
            Self::Selector(selector) => selector.mentions(&SWITCHED),
            Self::VolumeLabels(labels) => labels.written().mentions(&SWITCHED),
        }
    }

    pub fn shift(&self, switch: &Switch<'_>) -> Shift {
        match self {
            Self::Selector(selector) => switch.shift(selector),
            Self::VolumeLabels(labels) => switch.shift_by_node(labels.written(), |node| labels.on(node)),
        }
    }
}

/// Runs checks on a whole cluster.
pub(super) struct Checker<'a> {
    switch: &'a Switch<'a>,
    cluster: &'a Cluster,
    ephemeral_volumes: HashSet<&'a Str>,
    /// Thousands of volumes and pods have the same few selectors.
    shifts: HashMap<Selection, Shift>,
    pub findings: Vec<Finding>,
}

impl<'a> Checker<'a> {
    pub fn new(switch: &'a Switch<'a>, cluster: &'a Cluster) -> Self {
        Self {
            switch,
            cluster,
            ephemeral_volumes: storage::ephemeral_volumes(cluster),
            shifts: HashMap::default(),
            findings: Vec::new(),
        }
    }

    pub fn run<'o, T: Checked + 'o>(&mut self, objects: impl IntoIterator<Item = &'o T>) {
        let checks = T::checks().into_iter();
        let checks: Vec<_> = checks.filter(|check| (check.applies)(self.cluster)).collect();
        for object in objects {
            for check in &checks {
                let shift = self.shift((check.selectors)(object));
                if !shift.is_none() {
                    let shifted = Shifted {
                        switch: self.switch,
                        cluster: self.cluster,
                        ephemeral_volumes: &self.ephemeral_volumes,
                        shift,
                        rule: check.rule,
                    };
                    self.findings.push((check.report)(&shifted, object));
                }
            }
        }
    }

    fn shift(&mut self, selections: Vec<Selection>) -> Shift {
        let mut shift = Shift::default();
        for selection in selections.into_iter().filter(Selection::has_switched_key) {
            let known = self.shifts.entry(selection);
            shift.merge(known.or_insert_with_key(|selection| selection.shift(self.switch)));
        }
        shift
    }
}

/// What a check found, with all that its report may read.
pub(super) struct Shifted<'a> {
    pub switch: &'a Switch<'a>,
    pub cluster: &'a Cluster,
    pub ephemeral_volumes: &'a HashSet<&'a Str>,
    pub shift: Shift,
    rule: Rule,
}

impl Shifted<'_> {
    /// One of two harms. A lost zone is the worse.
    pub fn harm<'h>(&self, if_lost: &'h str, if_only_gained: &'h str) -> &'h str {
        if self.shift.lost.is_empty() {
            if_only_gained
        } else {
            if_lost
        }
    }

    /// `what` names the selector, and `harm` the result.
    pub fn finding(&self, object: String, when: When, what: &str, harm: &str, fix: &str) -> Finding {
        if self.switch.is_done && !self.switch.audit {
            let message = format!(
                "{what} uses zone {}, which no node holds; the switch changes nothing for it",
                self.switch.from().plural()
            );
            return Finding::new(Rule::AlreadyUnmatched, object, When::Now, message, fix);
        }
        let message = format!("{what} {}: {harm}", self.shift.describe());
        Finding::new(self.rule, object, when, message, fix)
    }
}
