//! How one account is asked about instances, and what its failures say.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use tracing::{info, warn};
use zonewise_model::Str;
use zonewise_topology::labelling::Query;

use super::lane::Lane;
use super::lookup::Lookup;
use super::{Batch, Call, LookupMethod};
use crate::aws::{Cause, Failure};
use crate::controller::backoff::PATIENCE;

/// A policy can be mended, or be slow to arrive. So one denied question is repeated, with backoff.
const FIRST_PROBE: Duration = Duration::from_secs(4);
const SLOWEST_PROBE: Duration = Duration::from_secs(300);

#[derive(Debug, Default)]
pub struct Account {
    pub role: Option<Str>,
    pub denial: Option<Denial>,
    lanes: BTreeMap<LookupMethod, Lane>,
    disruption: Option<Disruption>,
}

#[derive(Clone, Copy, Debug)]
pub struct Denial {
    since: Instant,
    pub probe_at: Instant,
}

/// The filter keeps failing, as it does while a zone is disrupted. Instances are named too until it answers.
#[derive(Clone, Copy, Debug)]
struct Disruption {
    since: Instant,
    /// Nodes that claim no zone take a call or so each. This is when one was last answered.
    last_progress: Option<Instant>,
}

impl Account {
    pub fn new(role: Option<Str>) -> Self {
        Self {
            role,
            ..Self::default()
        }
    }

    pub fn lane(&mut self, method: &LookupMethod) -> &mut Lane {
        self.lanes
            .entry(method.clone())
            .or_insert_with(|| Lane::new(method))
    }

    pub fn disrupted_since(&self) -> Option<Instant> {
        self.disruption.map(|disruption| disruption.since)
    }

    pub fn end_past_disruption(&mut self, now: Instant) {
        if !self.lane(&LookupMethod::IdFilter).calls.backoff.is_failing(now) {
            self.disruption = None;
            self.lanes.retain(|method, _| !method.names_instances());
        }
    }

    pub fn is_down(&self, now: Instant) -> bool {
        let last_progress = self.disruption.and_then(|disruption| disruption.last_progress);
        last_progress.is_none_or(|at| now >= at + PATIENCE)
            && self.lanes.values().any(|lane| lane.calls.backoff.is_down(now))
    }

    /// The method that is likeliest to answer, and another to try as well. `position` is this account's.
    pub fn methods_for(&self, lookup: &Lookup, position: usize) -> (LookupMethod, Option<LookupMethod>) {
        let zone = || lookup.claimed_zone.clone();
        match lookup.query {
            Query::Address(IpAddr::V4(_)) => (LookupMethod::Ipv4Filter, None),
            Query::Address(IpAddr::V6(_)) => (LookupMethod::Ipv6Filter, None),
            Query::Instance(_) if self.disruption.is_none() => (LookupMethod::IdFilter, None),
            Query::Instance(_) if lookup.is_suspect_in(position) => {
                (LookupMethod::SuspectIds(zone()), Some(LookupMethod::IdFilter))
            }
            Query::Instance(_) => (LookupMethod::Ids(zone()), Some(LookupMethod::IdFilter)),
        }
    }

    pub fn succeed(&mut self, call: Call, method: &LookupMethod, now: Instant) {
        if self.lane(method).calls.succeed(call, now) {
            info!(role = self.role.as_deref(), "ec2:DescribeInstances answers again");
        }
        if let (LookupMethod::Ids(None), Some(disruption)) = (method, &mut self.disruption) {
            disruption.last_progress = Some(now);
        }
    }

    pub fn fail(&mut self, call: Call, batch: &Batch, failure: &Failure, now: Instant) {
        let method = &batch.method;
        // Throttling and bad credentials are no disruption, and more calls would not help.
        let may_be_disruption = failure.cause == Cause::Other;
        let lane = self.lane(method);
        if may_be_disruption && method.names_instances() {
            lane.narrow(batch);
            lane.rest_after_failure(call, batch);
            // With no zone in common, the others have no reason to back off.
            if method.zone().is_none() {
                return lane.calls.end(call);
            }
        }
        let was_failing = lane.calls.backoff.is_failing(now);
        if lane.calls.fail(call, now) {
            warn!(
                role = self.role.as_deref(),
                zone = method.zone(),
                "ec2:DescribeInstances failed, and will be tried again: {failure}"
            );
        }
        // One failure is most likely a passing error.
        if may_be_disruption && was_failing && *method == LookupMethod::IdFilter {
            self.disruption.get_or_insert(Disruption {
                since: now,
                last_progress: None,
            });
        }
    }

    pub fn deny(&mut self, now: Instant) {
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
    pub fn renewed(self, now: Instant) -> Self {
        let delay = ((now - self.since) / 2).clamp(FIRST_PROBE, SLOWEST_PROBE);
        Self {
            probe_at: now + delay,
            ..self
        }
    }
}
