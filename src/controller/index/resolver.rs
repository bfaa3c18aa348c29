//! Where each node is, by all that EC2 has said so far.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use tracing::warn;
use zonewise_model::{Node, Str, Style, Zone, ZoneTable};
use zonewise_topology::labelling::{self, Evidence, Location, Problem};

use super::lookup::{Answer, Lookup, Placement};
use super::lookups::Lookups;
use super::tables::Tables;
use super::{Effect, earliest};

/// Where zone names and IDs come from.
#[derive(Clone, Debug)]
pub enum ZoneSource {
    Map(ZoneTable),
    Ec2 { roles: Vec<Str>, vpcs: Vec<Str> },
}

#[derive(Debug)]
pub struct Resolver {
    pub tables: Tables,
    pub lookups: Lookups,
    /// Nodes whose own zone ID contradicts the tables, as that of another account's node would.
    contradicting: BTreeSet<Str>,
    /// A node that caused doubt has left. Its account may well send others.
    doubter_left: bool,
    is_doubted: bool,
    /// Nodes in a zone that no table has, and since when they have claimed it.
    in_unknown_zone: BTreeMap<Str, Instant>,
}

impl Resolver {
    pub fn new(source: ZoneSource) -> Self {
        let (tables, lookups) = match source {
            ZoneSource::Map(table) => (Tables::fixed(table), Lookups::default()),
            ZoneSource::Ec2 { roles, vpcs } => {
                let accounts = || std::iter::once(None).chain(roles.iter().cloned().map(Some));
                (Tables::from_ec2(accounts()), Lookups::new(accounts(), vpcs.len()))
            }
        };
        Self {
            tables,
            lookups,
            contradicting: BTreeSet::new(),
            doubter_left: false,
            is_doubted: false,
            in_unknown_zone: BTreeMap::new(),
        }
    }

    pub fn table(&self) -> &ZoneTable {
        self.tables.merged()
    }

    /// Takes note of a managed node, whenever it or a table has changed.
    pub fn follow(&mut self, node: &Node, now: Instant) {
        self.lookups.follow(node, self.tables.merged(), now);
        if self.tables.is_complete() && labelling::contradicts(node, self.table()) {
            self.contradicting.insert(node.name().clone());
        } else {
            self.contradicting.remove(node.name());
        }
    }

    pub fn forget(&mut self, node: &str) {
        self.doubter_left |= self.contradicting.remove(node) && self.is_doubted && !self.is_confirmed(node);
        self.lookups.forget(node);
        self.in_unknown_zone.remove(node);
    }

    fn is_confirmed(&self, node: &str) -> bool {
        self.lookups.get(node).is_some_and(Lookup::is_found)
    }

    /// While DescribeInstances is denied, the tables stand in for it, unless a node contradicts them.
    /// Works that out afresh, and says whether they are doubted.
    pub fn update_doubt(&mut self) -> bool {
        if !self.lookups.is_denied() {
            self.doubter_left = false;
            self.is_doubted = false;
            return false;
        }
        let doubter = self.contradicting.iter().find(|node| !self.is_confirmed(node));
        if let Some(node) = doubter.filter(|_| !self.is_doubted) {
            let node = node.as_str();
            warn!(
                node,
                "this node's zone ID contradicts the zone table, which is no longer trusted for IDs"
            );
        }
        self.is_doubted = doubter.is_some() || self.doubter_left;
        self.is_doubted
    }

    /// Has the tables fetched again for as long as they lack the zone that `node` has claimed `since`.
    pub fn check_zone_is_known(&mut self, node: &Node, since: Instant) {
        let is_unknown = match self.lookups.get(node.name()).map(Lookup::answer) {
            Some(Answer::Found(placement)) => self
                .tables
                .of(placement.account)
                .is_some_and(|table| !table.knows(&placement.zone_name)),
            _ => labelling::named_zone(node, self.table()).is_some_and(|zone| !self.table().knows(zone)),
        };
        if is_unknown {
            self.in_unknown_zone.insert(node.name().clone(), since);
        } else {
            self.in_unknown_zone.remove(node.name());
        }
    }

    pub fn poll_tables(&mut self, now: Instant) -> impl Iterator<Item = Effect> {
        self.tables
            .poll(self.unknown_zone_since(), now)
            .into_iter()
            .map(Effect::DescribeZones)
    }

    pub fn next_poll(&self, now: Instant) -> Option<Instant> {
        earliest([
            self.tables.next_poll(self.unknown_zone_since(), now),
            self.lookups.next_poll(),
        ])
    }

    fn unknown_zone_since(&self) -> Option<Instant> {
        self.in_unknown_zone.values().max().copied()
    }

    pub fn is_down(&self, now: Instant) -> bool {
        self.tables.is_down(now) || self.lookups.is_down(now)
    }

    /// Whether a call about `node` is on its way, and none has failed yet.
    pub fn is_asking(&self, node: &str) -> bool {
        self.lookups
            .get(node)
            .is_some_and(|lookup| *lookup.answer() == Answer::Pending)
    }

    /// `since` is when the node first claimed its zone.
    pub fn locate(&self, node: &Node, since: Instant, now: Instant) -> Location {
        let location = labelling::locate(node, self.table(), &self.evidence(node, now));
        // The zone may be newer than the table. Until that is fetched again, there is nothing to warn of.
        if matches!(location.problem, Some(Problem::UnknownZone(_))) && self.tables.predates(since) {
            return labelling::locate(node, self.table(), &Evidence::Pending);
        }
        location
    }

    /// For a node that EC2 is never asked about. Its account is unknown, so its own ID must bear the tables out.
    pub fn locate_unasked(&self, node: &Node) -> Location {
        let evidence = match self.tables.is_complete() {
            true => Evidence::DoubtedTable,
            false => Evidence::Pending,
        };
        labelling::locate(node, self.table(), &evidence)
    }

    fn evidence(&self, node: &Node, now: Instant) -> Evidence {
        let awaited = |is_failing| {
            if is_failing {
                Evidence::Unavailable
            } else {
                Evidence::Pending
            }
        };
        match self.lookups.get(node.name()).map(Lookup::answer) {
            Some(Answer::Pending) => Evidence::Pending,
            Some(Answer::Stalled) => Evidence::Unavailable,
            Some(Answer::Ambiguous) => Evidence::Ambiguous,
            Some(Answer::Found(placement)) => match self.tables.of(placement.account) {
                Some(table) => confirmed(placement, table),
                None => awaited(self.tables.is_failing_in(placement.account, now)),
            },
            _ if !self.tables.is_complete() => awaited(self.tables.is_failing(now)),
            Some(Answer::NotFound) => Evidence::NotFound,
            None | Some(Answer::Denied) if self.is_doubted => Evidence::DoubtedTable,
            None | Some(Answer::Denied) => Evidence::Table,
        }
    }
}

/// `table` is that of the account which owns the instance.
fn confirmed(placement: &Placement, table: &ZoneTable) -> Evidence {
    let name = &placement.zone_name;
    let region = table.iter().find_map(|zone| zone.region.clone());
    let stated = placement.zone_id.clone().map(|id| Zone {
        name: name.clone(),
        id,
        region,
    });
    let stated = stated.filter(|zone| zone.is_well_formed() && table.style_of(&zone.id) == Some(Style::Id));
    match stated.or_else(|| table.named(Style::Name, name).next().cloned()) {
        Some(zone) => Evidence::Found(zone),
        None => Evidence::Unlisted(name.clone()),
    }
}
