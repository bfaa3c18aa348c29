//! Gathers the nodes' lookups into DescribeInstances calls. No account in trouble holds up another.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use tracing::{info, warn};
use zonewise_topology::labelling::{Query, named_zone};
use zonewise_topology::model::Node;
use zonewise_topology::{Str, ZoneTable, keys};

use super::calls::Calls;
use super::lookup::{Lookup, Placement, Reply};
use super::{Batch, Call, NodeRef, Search, earliest};
use crate::aws::{Cause, Failure, Instance, MOST_FILTER_VALUES};

/// How long instances are named zone by zone, after a call with a filter has failed.
const FALLBACK_FOR: Duration = Duration::from_secs(60);
/// A policy can be mended, or be slow to arrive. So one denied question is repeated, with backoff.
const FIRST_PROBE: Duration = Duration::from_secs(4);
const SLOWEST_PROBE: Duration = Duration::from_secs(300);

#[derive(Debug, Default)]
struct Account {
    role: Option<Str>,
    calls: BTreeMap<Search, Calls>,
    fallback_until: Option<Instant>,
    denial: Option<Denial>,
}

#[derive(Clone, Copy, Debug)]
struct Denial {
    since: Instant,
    probe_at: Instant,
}

#[derive(Debug, Default)]
pub struct Lookups {
    /// Empty where a zone map stands in for EC2.
    accounts: Vec<Account>,
    vpcs: usize,
    by_node: BTreeMap<Str, Lookup>,
    next_poll: Option<Instant>,
    /// The nodes whose answer has changed since [`Self::take_changed`].
    changed: Vec<Str>,
}

impl Lookups {
    pub fn new(roles: impl Iterator<Item = Option<Str>>, vpcs: usize) -> Self {
        let accounts = roles
            .map(|role| Account {
                role,
                ..Account::default()
            })
            .collect();
        Self {
            accounts,
            vpcs,
            ..Self::default()
        }
    }

    pub fn get(&self, node: &str) -> Option<&Lookup> {
        self.by_node.get(node)
    }

    pub fn take_changed(&mut self) -> Vec<Str> {
        std::mem::take(&mut self.changed)
    }

    pub fn has_changes(&self) -> bool {
        !self.changed.is_empty()
    }

    pub fn next_poll(&self) -> Option<Instant> {
        self.next_poll
    }

    pub fn is_denied(&self) -> bool {
        self.accounts.iter().any(|account| account.denial.is_some())
    }

    pub fn is_down(&self, now: Instant) -> bool {
        self.accounts
            .iter()
            .flat_map(|account| account.calls.values())
            .any(|calls| calls.backoff.is_down(now))
    }

    /// Starts, keeps or drops the lookup of a node that is new or has changed.
    pub fn follow(&mut self, node: &Node, table: &ZoneTable, now: Instant) {
        if self.accounts.is_empty() {
            return;
        }
        let query = Query::about(node, table, self.vpcs > 0);
        // A node that was found by address keeps that answer once its labels say where it is.
        let still_applies = |lookup: &Lookup| match &query {
            Some(query) => *query == lookup.query,
            None => lookup.is_found(),
        };
        let kept = self.by_node.remove(node.name()).filter(still_applies);
        let start = |query| Lookup::new(node.metadata.uid.clone(), query, self.accounts.len(), now);
        let Some(mut lookup) = kept.or_else(|| query.map(start)) else {
            return;
        };
        if !lookup.is_found() {
            lookup.claimed_zone = named_zone(node, table).map(Str::from);
            lookup.labels_held = [keys::ZONE, keys::ZONE_ID]
                .iter()
                .filter_map(|key| node.label(key))
                .count();
            self.next_poll = Some(now);
        }
        self.by_node.insert(node.name().clone(), lookup);
    }

    pub fn forget(&mut self, node: &str) {
        self.by_node.remove(node);
    }

    /// Starts the calls that are due. A batch never waits to fill up.
    pub fn poll(&mut self, now: Instant) -> Vec<(Call, Batch)> {
        if self.next_poll.take_if(|at| *at <= now).is_none() {
            return Vec::new();
        }
        let mut started = Vec::new();
        for account in 0..self.accounts.len() {
            self.probe(account, now);
            for (search, nodes) in self.due(account, now) {
                let batch = self.batch(account, search, nodes);
                let calls = self.accounts[account]
                    .calls
                    .entry(batch.search.clone())
                    .or_default();
                started.push((calls.start(account, now), batch));
            }
        }
        started
    }

    fn probe(&mut self, account: usize, now: Instant) {
        let Some(denial) = &mut self.accounts[account].denial else {
            return;
        };
        if denial.probe_at <= now {
            // Should this probe come to nothing, as when its node leaves, another follows.
            *denial = denial.renewed(now);
            match self
                .by_node
                .values_mut()
                .find(|lookup| lookup.is_denied_by(account))
            {
                Some(lookup) => lookup.ask_again(account, now),
                // No node goes without an answer because of it.
                None => self.accounts[account].denial = None,
            }
        }
        let probe_at = self.accounts[account].denial.map(|denial| denial.probe_at);
        self.next_poll = earliest([self.next_poll, probe_at]);
    }

    /// The nodes to ask `account` about now. It notes when the next are due, and which wait on failing calls.
    fn due(&mut self, position: usize, now: Instant) -> BTreeMap<Search, Vec<Str>> {
        let account = &mut self.accounts[position];
        account.fallback_until.take_if(|until| *until <= now);
        let mut due = BTreeMap::<Search, Vec<Str>>::new();
        for (name, lookup) in &mut self.by_node {
            let Some(wanted) = lookup.due(position) else {
                continue;
            };
            let search = account.search_for(lookup);
            let calls = account.calls.entry(search.clone()).or_default();
            if calls.backoff.is_failing(now) && lookup.stall(position) {
                self.changed.push(name.clone());
            }
            match calls.next(wanted.max(now)) {
                Some(at) if at == now => due.entry(search).or_default().push(name.clone()),
                later => self.next_poll = earliest([self.next_poll, later]),
            }
        }
        due
    }

    fn batch(&self, account: usize, search: Search, mut nodes: Vec<Str>) -> Batch {
        let room = match search {
            Search::SingleId => 1,
            Search::IdFilter | Search::IdsInZone(_) => MOST_FILTER_VALUES,
            // The VPCs and the instance state count against the same limit.
            Search::Ipv4Filter | Search::Ipv6Filter => {
                MOST_FILTER_VALUES.saturating_sub(self.vpcs + 1).max(1)
            }
        };
        nodes.sort_by_cached_key(|name| {
            let lookup = &self.by_node[name];
            // One at a time, they must take turns, or one in the disrupted zone would keep the rest out.
            let urgency = (room > 1).then_some((lookup.is_answered(), lookup.labels_held));
            (urgency, lookup.due(account))
        });
        let query = |name: Str| {
            let lookup = &self.by_node[&name];
            (
                NodeRef {
                    name,
                    uid: lookup.uid.clone(),
                },
                lookup.query.clone(),
            )
        };
        Batch {
            search,
            queries: nodes.into_iter().take(room).map(query).collect(),
        }
    }

    pub fn record(&mut self, call: Call, batch: &Batch, reply: Result<Vec<Instance>, Failure>, now: Instant) {
        self.next_poll = Some(now);
        let account = &mut self.accounts[call.account];
        match reply {
            Ok(instances) => {
                account.succeed(call, &batch.search, now);
                self.end_denial(call.account, now);
                self.update(batch, |lookup| {
                    let placements = matches(&lookup.query, &instances, call.account);
                    lookup.record(call.account, Reply::Matches(placements), now)
                });
            }
            Err(failure) if failure.cause == Cause::Denied => {
                account.succeed(call, &batch.search, now);
                account.deny(now);
                self.update(batch, |lookup| lookup.record(call.account, Reply::Denied, now));
            }
            Err(failure) => {
                account.fail(call, &batch.search, &failure, now);
                self.update(batch, |lookup| {
                    lookup.ask_again(call.account, now);
                    lookup.stall(call.account)
                });
            }
        }
    }

    /// Changes the lookups that still ask what `batch` asked. `change` says whether the answer changed.
    fn update(&mut self, batch: &Batch, change: impl Fn(&mut Lookup) -> bool) {
        for (node, query) in &batch.queries {
            if let Some(lookup) = self.by_node.get_mut(&node.name)
                && lookup.uid == node.uid
                && lookup.query == *query
                && change(lookup)
            {
                self.changed.push(node.name.clone());
            }
        }
    }

    fn end_denial(&mut self, position: usize, now: Instant) {
        let account = &mut self.accounts[position];
        if account.denial.take().is_none() {
            return;
        }
        let role = account.role.as_deref();
        info!(
            role,
            "ec2:DescribeInstances is allowed now; confirming the nodes that went without"
        );
        for (name, lookup) in &mut self.by_node {
            if lookup.is_denied_by(position) && lookup.forget_denial(position, now) {
                self.changed.push(name.clone());
            }
        }
    }
}

impl Account {
    fn search_for(&self, lookup: &Lookup) -> Search {
        match lookup.query {
            Query::Address(IpAddr::V4(_)) => Search::Ipv4Filter,
            Query::Address(IpAddr::V6(_)) => Search::Ipv6Filter,
            Query::Instance(_) if self.fallback_until.is_none() => Search::IdFilter,
            Query::Instance(_) => lookup
                .claimed_zone
                .clone()
                .map_or(Search::SingleId, Search::IdsInZone),
        }
    }

    fn succeed(&mut self, call: Call, search: &Search, now: Instant) {
        if self.calls.entry(search.clone()).or_default().succeed(call, now) {
            info!(role = self.role.as_deref(), "ec2:DescribeInstances answers again");
        }
        if *search == Search::IdFilter {
            self.fallback_until = None;
        }
    }

    fn fail(&mut self, call: Call, search: &Search, failure: &Failure, now: Instant) {
        // Throttling and bad credentials are no disruption, and more calls would not help.
        if *search == Search::IdFilter && failure.cause == Cause::Other {
            self.fallback_until = Some(now + FALLBACK_FOR);
        }
        if self.calls.entry(search.clone()).or_default().fail(call, now) {
            let zone = match search {
                Search::IdsInZone(zone) => Some(zone.as_str()),
                _ => None,
            };
            let role = self.role.as_deref();
            warn!(
                role,
                zone, "ec2:DescribeInstances failed, and will be tried again: {failure}"
            );
        }
    }

    fn deny(&mut self, now: Instant) {
        if self.denial.is_none() {
            warn!(
                role = self.role.as_deref(),
                "ec2:DescribeInstances is not allowed, so accounts are not confirmed: \
                 the zone table is trusted for missing labels"
            );
            self.denial = Some(Denial {
                since: now,
                probe_at: now + FIRST_PROBE,
            });
        }
    }
}

impl Denial {
    fn renewed(self, now: Instant) -> Self {
        let delay = ((now - self.since) / 2).clamp(FIRST_PROBE, SLOWEST_PROBE);
        Self {
            probe_at: now + delay,
            ..self
        }
    }
}

fn matches(query: &Query, instances: &[Instance], account: usize) -> Vec<Placement> {
    let is_it = |instance: &&Instance| match query {
        Query::Instance(id) => instance.id == *id,
        Query::Address(address) => instance.addresses.contains(address),
    };
    let placement = |instance: &Instance| Placement {
        account,
        zone_name: instance.zone_name.clone(),
        zone_id: instance.zone_id.clone(),
    };
    instances.iter().filter(is_it).map(placement).collect()
}
