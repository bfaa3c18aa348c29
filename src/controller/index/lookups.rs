//! Gathers the nodes' lookups into DescribeInstances calls. No account in trouble holds up another.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Instant;

use tracing::info;
use zonewise_model::{Node, Str, ZoneTable, keys};
use zonewise_topology::labelling::{Query, named_zone};

use super::account::Account;
use super::lookup::{Lookup, Placement, Reply};
use super::{Batch, Call, LookupMethod, NodeRef, earliest};
use crate::aws::{Cause, Failure, Instance, MOST_FILTER_VALUES};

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
        Self {
            accounts: roles.map(Account::new).collect(),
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
        self.accounts.iter().any(|account| account.is_down(now))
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
            for (method, nodes) in self.due(account, now) {
                let batch = self.batch(account, method, nodes);
                let calls = &mut self.accounts[account].lane(&batch.method).calls;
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
            let denied = self
                .by_node
                .values_mut()
                .filter(|lookup| lookup.is_denied_by(account));
            // One that is still due from an earlier probe may be in a disrupted zone, so it comes last.
            match denied.min_by_key(|lookup| lookup.due(account)) {
                Some(lookup) => lookup.ask_again(account, now),
                // No node goes without an answer because of it.
                None => self.accounts[account].denial = None,
            }
        }
        let probe_at = self.accounts[account].denial.map(|denial| denial.probe_at);
        self.next_poll = earliest([self.next_poll, probe_at]);
    }

    /// The nodes to ask `account` about now. It notes when the next are due, and which wait on failing calls.
    fn due(&mut self, position: usize, now: Instant) -> BTreeMap<LookupMethod, Vec<Str>> {
        let account = &mut self.accounts[position];
        account.end_past_disruption(now);
        let mut due = BTreeMap::<LookupMethod, Vec<Str>>::new();
        for (name, lookup) in &mut self.by_node {
            let Some(wanted) = lookup.due(position) else {
                continue;
            };
            let (likeliest, other) = account.methods_for(lookup, position);
            if account.lane(&likeliest).calls.backoff.is_failing(now) && lookup.stall(position) {
                self.changed.push(name.clone());
            }
            for method in std::iter::once(likeliest).chain(other) {
                match account.lane(&method).next(wanted.max(now)) {
                    Some(at) if at == now => due.entry(method).or_default().push(name.clone()),
                    later => self.next_poll = earliest([self.next_poll, later]),
                }
            }
        }
        due
    }

    fn batch(&mut self, position: usize, method: LookupMethod, nodes: Vec<Str>) -> Batch {
        let account = &mut self.accounts[position];
        let room = match method {
            LookupMethod::IdFilter => MOST_FILTER_VALUES,
            LookupMethod::Ids(_) | LookupMethod::SuspectIds(_) => account.lane(&method).room,
            // The VPCs and the instance state count against the same limit.
            LookupMethod::Ipv4Filter | LookupMethod::Ipv6Filter => {
                MOST_FILTER_VALUES.saturating_sub(self.vpcs + 1).max(1)
            }
        };
        let mut lookups: Vec<(&Lookup, Str)> = nodes
            .into_iter()
            .map(|name| (&self.by_node[&name], name))
            .collect();
        let urgency = |lookup: &Lookup| (lookup.is_answered(), lookup.labels_held);
        match method {
            // A new node goes before those that the disruption found waiting. They go by instance ID,
            // as the order of names would put those of the disrupted zone in one long run.
            LookupMethod::Ids(_) => lookups.sort_by_key(|&(lookup, _)| {
                let since = lookup.due(position).max(account.disrupted_since());
                (urgency(lookup), Reverse(since), lookup.query.instance())
            }),
            // They take turns, or one in the disrupted zone would keep the rest out.
            LookupMethod::SuspectIds(_) => lookups.sort_by_key(|(lookup, _)| lookup.due(position)),
            _ => lookups.sort_by_key(|(lookup, _)| (urgency(lookup), lookup.due(position))),
        }
        let query = |(lookup, name): (&Lookup, Str)| {
            let uid = lookup.uid.clone();
            (NodeRef { name, uid }, lookup.query.clone())
        };
        Batch {
            method,
            queries: lookups.into_iter().take(room).map(query).collect(),
        }
    }

    pub fn record(&mut self, call: Call, batch: &Batch, reply: Result<Vec<Instance>, Failure>, now: Instant) {
        self.next_poll = Some(now);
        let account = &mut self.accounts[call.account];
        match reply {
            Ok(instances) => {
                account.succeed(call, &batch.method, now);
                account.lane(&batch.method).widen(batch);
                self.end_denial(call.account, now);
                self.update(batch, |lookup| {
                    let placements = matches(&lookup.query, &instances, call.account);
                    lookup.record(call.account, Reply::Matches(placements), now)
                });
            }
            Err(failure) if failure.cause == Cause::Denied => {
                account.succeed(call, &batch.method, now);
                account.deny(now);
                self.update(batch, |lookup| lookup.record(call.account, Reply::Denied, now));
            }
            Err(failure) if failure.cause == Cause::UnknownInstance && batch.method.names_instances() => {
                self.record_unknown(call, batch, &failure, now);
            }
            Err(failure) => self.record_failure(call, batch, &failure, now),
        }
    }

    /// One unknown ID fails the whole call. The message usually names it.
    fn record_unknown(&mut self, call: Call, batch: &Batch, failure: &Failure, now: Instant) {
        let is_unknown =
            |query: &Query| batch.queries.len() == 1 || query.instance().is_some_and(|id| failure.names(id));
        let account = &mut self.accounts[call.account];
        account.succeed(call, &batch.method, now);
        let lane = account.lane(&batch.method);
        lane.rest_briefly(call);
        if !batch.queries.iter().any(|(_, query)| is_unknown(query)) {
            lane.narrow(batch);
        }
        self.end_denial(call.account, now);
        self.update(batch, |lookup| {
            is_unknown(&lookup.query) && lookup.record(call.account, Reply::Matches(Vec::new()), now)
        });
    }

    fn record_failure(&mut self, call: Call, batch: &Batch, failure: &Failure, now: Instant) {
        let account = &mut self.accounts[call.account];
        account.fail(call, batch, failure, now);
        if batch.method == LookupMethod::IdFilter && account.disrupted_since().is_some() {
            // That was to be expected, and the calls that name these instances may yet succeed.
            return;
        }
        let is_to_blame =
            failure.cause == Cause::Other && batch.method.names_instances() && batch.queries.len() == 1;
        self.update(batch, |lookup| {
            if is_to_blame {
                lookup.suspect(call.account, now);
            } else if !batch.method.names_instances() {
                // Named ones keep their order, so that halving closes in on the one to blame.
                lookup.ask_again(call.account, now);
            }
            lookup.stall(call.account)
        });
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
