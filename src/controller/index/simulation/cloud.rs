//! EC2, with three accounts whose zone names mean different places.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use zonewise_model::{Str, Zone, ZoneTable};
use zonewise_topology::labelling::Query;

use crate::aws::{Cause, Failure, Instance};
use crate::controller::index::{Batch, Call, LookupMethod};

pub const NAMES: [&str; 3] = ["us-east-1a", "us-east-1b", "us-east-1c"];
pub const IDS: [&str; 3] = ["use1-az1", "use1-az2", "use1-az3"];
/// The controller has no role in this account.
pub const STRANGER: usize = 2;

/// A physical zone, as one account sees it.
#[derive(Clone, Copy, Debug)]
pub struct AccountZone {
    pub account: usize,
    pub zone: usize,
}

impl AccountZone {
    pub fn name(self) -> &'static str {
        NAMES[(self.zone + self.account) % NAMES.len()]
    }

    pub fn id(self) -> &'static str {
        IDS[self.zone]
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Fault {
    #[default]
    None,
    Down,
    Throttled,
    InstancesDenied,
    RoleBroken,
    /// A physical zone.
    Disrupted(usize),
}

#[derive(Default)]
pub struct Cloud {
    pub fault: Fault,
    pub lag: Duration,
    /// Whether an error about unknown IDs says which they are.
    pub names_unknown_ids: bool,
    /// So many of the next DescribeInstances calls fail.
    pub passing_errors: Cell<usize>,
    pub instance_calls: Cell<usize>,
    /// Each with the time from which EC2 shows it.
    instances: BTreeMap<Str, (AccountZone, Instant)>,
}

pub fn failure(cause: Cause) -> Failure {
    Failure {
        cause,
        message: format!("{cause:?}"),
    }
}

impl Cloud {
    pub fn launch(&mut self, id: Str, place: AccountZone, visible_from: Instant) {
        self.instances.insert(id, (place, visible_from));
    }

    fn reach(&self, call: Call) -> Result<(), Failure> {
        match self.fault {
            Fault::Down => Err(failure(Cause::Other)),
            Fault::Throttled => Err(failure(Cause::Throttled)),
            Fault::RoleBroken if call.account > 0 => Err(failure(Cause::Credentials)),
            _ => Ok(()),
        }
    }

    pub fn zones(&self, call: Call) -> Result<ZoneTable, Failure> {
        self.reach(call)?;
        let places = (0..IDS.len()).map(|zone| AccountZone {
            account: call.account,
            zone,
        });
        Ok(places.map(|place| Zone::new(place.name(), place.id())).collect())
    }

    pub fn instances(&self, call: Call, batch: &Batch, now: Instant) -> Result<Vec<Instance>, Failure> {
        self.instance_calls.update(|calls| calls + 1);
        self.reach(call)?;
        if let Some(errors) = self.passing_errors.get().checked_sub(1) {
            self.passing_errors.set(errors);
            return Err(failure(Cause::Other));
        }
        match self.fault {
            Fault::InstancesDenied => return Err(failure(Cause::Denied)),
            Fault::Disrupted(_) if batch.method == LookupMethod::IdFilter => {
                return Err(failure(Cause::Other));
            }
            _ => {}
        }
        let mut found = Vec::new();
        let mut unknown = Vec::new();
        for (_, query) in &batch.queries {
            let Query::Instance(id) = query else {
                unreachable!("no VPC is given")
            };
            let (place, visible_from) = self.instances[id];
            if place.account != call.account || now < visible_from {
                unknown.push(id.as_str());
                continue;
            }
            if self.fault == Fault::Disrupted(place.zone) {
                return Err(failure(Cause::Other));
            }
            found.push(Instance {
                id: id.clone(),
                addresses: Vec::new(),
                zone_name: place.name().into(),
                zone_id: None,
            });
        }
        if batch.method == LookupMethod::IdFilter || unknown.is_empty() {
            return Ok(found);
        }
        let mut failure = failure(Cause::UnknownInstance);
        if self.names_unknown_ids {
            failure.message = format!("The instance IDs '{}' do not exist", unknown.join(", "));
        }
        Err(failure)
    }
}
