//! Each account's zone table, and when to fetch it.

use std::time::{Duration, Instant};

use tracing::{info, warn};
use zonewise_model::{Str, ZoneTable};

use super::Call;
use super::calls::Calls;
use crate::aws::Failure;

/// A table that lacks a node's zone is fetched again this often for [`EAGER_FOR`], then more slowly.
const EAGER_REFETCH: Duration = Duration::from_secs(5);
const EAGER_FOR: Duration = Duration::from_secs(30);
const SLOW_REFETCH: Duration = Duration::from_secs(300);

#[derive(Debug)]
struct Account {
    role: Option<Str>,
    table: Option<Fetched>,
    calls: Calls,
}

#[derive(Debug)]
struct Fetched {
    zones: ZoneTable,
    asked_at: Instant,
}

#[derive(Debug)]
pub struct Tables {
    /// Empty where a zone map stands in for EC2.
    accounts: Vec<Account>,
    /// The pairs of all accounts.
    merged: ZoneTable,
}

impl Tables {
    pub fn from_ec2(roles: impl Iterator<Item = Option<Str>>) -> Self {
        let accounts = roles.map(|role| Account {
            role,
            table: None,
            calls: Calls::default(),
        });
        Self {
            accounts: accounts.collect(),
            merged: ZoneTable::default(),
        }
    }

    pub fn fixed(zone_map: ZoneTable) -> Self {
        Self {
            accounts: Vec::new(),
            merged: zone_map,
        }
    }

    pub fn merged(&self) -> &ZoneTable {
        &self.merged
    }

    pub fn of(&self, account: usize) -> Option<&ZoneTable> {
        Some(&self.accounts[account].table.as_ref()?.zones)
    }

    /// The role of each account but the controller's own.
    pub fn roles(&self) -> impl Iterator<Item = &Str> {
        self.accounts.iter().filter_map(|account| account.role.as_ref())
    }

    /// The role of each account whose table is missing. `None` is the controller's own account.
    pub fn missing(&self) -> impl Iterator<Item = Option<&Str>> {
        self.accounts
            .iter()
            .filter(|account| account.table.is_none())
            .map(|account| account.role.as_ref())
    }

    pub fn is_complete(&self) -> bool {
        self.missing().next().is_none()
    }

    /// Whether some table is older than `moment`, and so may lack a zone that was new then.
    pub fn predates(&self, moment: Instant) -> bool {
        self.accounts
            .iter()
            .filter_map(|account| account.table.as_ref())
            .any(|table| table.asked_at < moment)
    }

    pub fn is_failing_in(&self, account: usize, now: Instant) -> bool {
        self.accounts[account].calls.backoff.is_failing(now)
    }

    pub fn is_failing(&self, now: Instant) -> bool {
        self.accounts
            .iter()
            .any(|account| account.calls.backoff.is_failing(now))
    }

    pub fn is_down(&self, now: Instant) -> bool {
        self.accounts
            .iter()
            .any(|account| account.calls.backoff.is_down(now))
    }

    /// Starts the calls that are due. `unknown_since` is when a node last named a zone that no table has.
    pub fn poll(&mut self, unknown_since: Option<Instant>, now: Instant) -> Vec<Call> {
        let mut calls = Vec::new();
        for (position, account) in self.accounts.iter_mut().enumerate() {
            if account.next_fetch(unknown_since, now) == Some(now) {
                calls.push(account.calls.start(position, now));
            }
        }
        calls
    }

    pub fn next_poll(&self, unknown_since: Option<Instant>, now: Instant) -> Option<Instant> {
        self.accounts
            .iter()
            .filter_map(|account| account.next_fetch(unknown_since, now))
            .min()
    }

    /// Says whether this changes what is known, or whether EC2 counts as failing.
    pub fn record(&mut self, call: Call, reply: Result<ZoneTable, Failure>, now: Instant) -> bool {
        let account = &mut self.accounts[call.account];
        let role = account.role.as_deref();
        let zones = match reply {
            Ok(zones) => zones,
            Err(failure) => {
                let was_failing = account.calls.backoff.is_failing(now);
                if account.calls.fail(call, now) {
                    warn!(
                        role,
                        "ec2:DescribeAvailabilityZones failed, and will be tried again: {failure}"
                    );
                }
                return !was_failing;
            }
        };
        account.calls.succeed(call, now);
        if account
            .table
            .as_ref()
            .is_some_and(|newer| newer.asked_at > call.started)
        {
            return false;
        }
        info!(role, zones = zones.iter().count(), "fetched the zone table");
        account.table = Some(Fetched {
            zones,
            asked_at: call.started,
        });
        let tables = self.accounts.iter().filter_map(|account| account.table.as_ref());
        self.merged = tables.flat_map(|table| table.zones.iter().cloned()).collect();
        true
    }
}

impl Account {
    fn next_fetch(&self, unknown_since: Option<Instant>, now: Instant) -> Option<Instant> {
        let wanted = match &self.table {
            None => now,
            Some(table) if table.asked_at < unknown_since? + EAGER_FOR => table.asked_at + EAGER_REFETCH,
            Some(table) => table.asked_at + SLOW_REFETCH,
        };
        self.calls.next(wanted.max(now))
    }
}
