//! Each zone's labels before and after the switch, and how a selector's reach differs between them.

use std::cell::RefCell;
use std::collections::BTreeSet;

use itertools::Itertools;
use smol_str::format_smolstr;
use zonewise_model::keys::{BETA, EBS_ZONE, SWITCHED, ZONAL, ZONE, ZONE_ID};
use zonewise_model::matcher::{Requirement, Selector, Target};
use zonewise_model::state::ControllerState;
use zonewise_model::{Labels, Node, Str, Style, Zone, ZoneTable, text};

use super::Request;
use crate::labelling::{Census, Problem, Survey};

/// The zones where a selector stops and starts to match.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Shift {
    pub lost: BTreeSet<String>,
    pub gained: BTreeSet<String>,
}

impl Shift {
    pub fn is_none(&self) -> bool {
        self.lost.is_empty() && self.gained.is_empty()
    }

    pub fn merge(&mut self, other: &Self) {
        self.lost.extend(other.lost.iter().cloned());
        self.gained.extend(other.gained.iter().cloned());
    }

    pub fn describe(&self) -> String {
        let part = |verb: &str, zones: &BTreeSet<String>| {
            (!zones.is_empty()).then(|| format!("{verb} matching {}", text::list(zones, 6)))
        };
        [part("stops", &self.lost), part("starts", &self.gained)]
            .into_iter()
            .flatten()
            .join(" and ")
    }
}

/// The zone labels of one kind of node in one zone.
struct Site {
    zone: String,
    before: Labels,
    after: Labels,
}

pub(super) struct Switch<'a> {
    pub survey: Survey<'a>,
    pub to: Style,
    pub audit: bool,
    /// No node holds the old style, so no label would change.
    pub is_done: bool,
    /// The optional keys of each kind of node: with and without the deprecated and the EBS key.
    shapes: BTreeSet<(bool, bool)>,
    regions: BTreeSet<&'a Str>,
    sites: Vec<Site>,
    /// Zones that were named in both styles, with no table to pair them.
    pub unpaired: RefCell<BTreeSet<Str>>,
}

impl<'a> Switch<'a> {
    pub fn new(survey: Survey<'a>, request: &Request) -> Self {
        let managed = || {
            survey
                .nodes
                .iter()
                .filter(|(_, at)| !matches!(at.problem, Some(Problem::Foreign(_))))
                .map(|(node, _)| *node)
        };
        let census = Census::of(managed(), &survey.table);
        let shape = |node: &Node| (node.label(BETA).is_some(), node.label(EBS_ZONE).is_some());
        // The EBS driver may yet add its key to any node.
        let mut shapes: BTreeSet<_> = managed()
            .map(shape)
            .flat_map(|(beta, ebs)| [(beta, ebs), (beta, true)])
            .collect();
        if shapes.is_empty() {
            shapes.extend([(true, true), (false, false)]);
        }
        let regions = managed().filter_map(Node::region).collect();
        let mut switch = Self {
            survey,
            to: request.to,
            audit: request.audit,
            is_done: census.holding(request.to.other()) == 0
                && (census.holding(request.to) > 0 || request.to == Style::Name),
            shapes,
            regions,
            sites: Vec::new(),
            unpaired: RefCell::default(),
        };
        switch.lay_out_sites();
        switch
    }

    /// For a cluster whose nodes are not known yet: one switch for each set of optional keys.
    pub fn for_each_shape(table: &ZoneTable, request: &Request) -> [Self; 4] {
        [(false, false), (false, true), (true, false), (true, true)].map(|shape| {
            let survey = Survey::new(
                &[],
                &ControllerState {
                    zones: table.clone(),
                    style: None,
                },
            );
            let mut switch = Self {
                is_done: false,
                shapes: [shape].into(),
                ..Self::new(survey, request)
            };
            switch.lay_out_sites();
            switch
        })
    }

    fn lay_out_sites(&mut self) {
        self.sites = self
            .survey
            .table
            .iter()
            .flat_map(|zone| self.sites_in(zone, zone.to_string()))
            .collect();
    }

    pub fn from(&self) -> Style {
        self.to.other()
    }

    fn sites_in(&self, zone: &Zone, title: String) -> Vec<Site> {
        let site = |&(beta, ebs): &(bool, bool)| {
            let labels = |style| {
                let always = [(ZONE, zone.written(style)), (ZONE_ID, &zone.id)];
                let optional = [
                    beta.then_some((BETA, zone.written(style))),
                    ebs.then_some((EBS_ZONE, &zone.name)),
                ];
                always
                    .into_iter()
                    .chain(optional.into_iter().flatten())
                    .map(|(key, value)| (key, value.clone()))
                    .collect()
            };
            Site {
                zone: title.clone(),
                before: labels(self.from()),
                after: labels(self.to),
            }
        };
        self.shapes.iter().map(site).collect()
    }

    /// Zones that `selector` names and that a table drawn only from nodes may have missed.
    fn unlisted_sites(&self, selector: &Selector) -> Vec<Site> {
        if self.survey.table_is_complete {
            return Vec::new();
        }
        let in_another_region = |name: &Str| {
            !self.regions.is_empty()
                && !self
                    .regions
                    .iter()
                    .any(|region| name.starts_with(region.as_str()))
        };
        let unlisted: Vec<(Style, &Str)> = switched_values(selector)
            .filter(|value| !self.survey.table.knows(value))
            .filter_map(|value| Some((Style::by_shape(value)?, value)))
            .filter(|(style, value)| *style == Style::Id || !in_another_region(value))
            .collect();
        if unlisted.iter().any(|(style, _)| *style != unlisted[0].0) {
            self.unpaired
                .borrow_mut()
                .extend(unlisted.into_iter().map(|(_, value)| value.clone()));
            return Vec::new();
        }
        let sites = |(style, value): (Style, &Str)| {
            let unknown = format_smolstr!("<{value}>");
            let zone = if style == Style::Name {
                Zone::new(value.clone(), unknown)
            } else {
                Zone::new(unknown, value.clone())
            };
            self.sites_in(&zone, value.to_string())
        };
        unlisted.into_iter().flat_map(sites).collect()
    }

    /// How the reach of `selector` changes.
    pub fn shift(&self, selector: &Selector) -> Shift {
        self.shift_by_node(selector, |_| Some(selector))
    }

    /// As [`Self::shift`], where the form that `written` takes depends on the node.
    pub fn shift_by_node<'s>(
        &self,
        written: &Selector,
        on: impl Fn(Target<'_>) -> Option<&'s Selector>,
    ) -> Shift {
        let mut shift = Shift::default();
        // After the switch, naming zones in the new style alone is right, and no change.
        let names_old_style =
            || switched_values(written).any(|value| self.survey.table.style_of(value) == Some(self.from()));
        if !written.mentions(&SWITCHED) || ((self.is_done || self.audit) && !names_old_style()) {
            return shift;
        }
        for site in self.sites.iter().chain(&self.unlisted_sites(written)) {
            let Some(selector) = on(Target::new("", &site.before)) else {
                continue;
            };
            let (before, after) = (
                open_terms(selector, &site.before),
                open_terms(selector, &site.after),
            );
            if !covers(&after, &before) {
                shift.lost.insert(site.zone.clone());
            }
            if !covers(&before, &after) {
                shift.gained.insert(site.zone.clone());
            }
        }
        shift
    }
}

fn switched_values(selector: &Selector) -> impl Iterator<Item = &Str> {
    selector
        .requirements()
        .filter(|wanted| SWITCHED.contains(&wanted.key.as_str()))
        .flat_map(|wanted| &wanted.values)
}

/// What is left to ask of a node with these zone labels: the other requirements of each term that they meet.
fn open_terms<'s>(selector: &'s Selector, zone_labels: &Labels) -> Vec<Vec<&'s Requirement>> {
    let rest = |term: &'s Vec<Requirement>| {
        let (zonal, others): (Vec<_>, Vec<_>) = term
            .iter()
            .partition(|wanted| ZONAL.contains(&wanted.key.as_str()));
        zonal
            .iter()
            .all(|wanted| Target::new("", zone_labels).meets(wanted))
            .then_some(others)
    };
    selector.terms.iter().filter_map(rest).collect()
}

/// Whether `wider` is sure to match every node that `terms` match.
fn covers(wider: &[Vec<&Requirement>], terms: &[Vec<&Requirement>]) -> bool {
    terms.iter().all(|term| {
        wider
            .iter()
            .any(|other| other.iter().all(|wanted| term.contains(wanted)))
    })
}
