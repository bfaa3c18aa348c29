//! Drives two replicas' indexes through seeded interleavings of watch events, EC2's replies, other
//! writers, faults and changes of leader. No write may be wrong, and no node may be left behind.

pub mod api_server;
pub mod cloud;
pub mod replica;

use std::time::{Duration, Instant};

use fastrand::Rng;
use zonewise_model::keys::{BETA, ZONE, ZONE_ID};
use zonewise_model::{Str, Style};
use zonewise_topology::labelling::Policy;

use super::{Effect, Input, PatchOutcome};
use crate::aws::Cause;
use api_server::{Admission, ApiServer, FAILURES, Stored};
use cloud::{AccountZone, Cloud, Fault, IDS, STRANGER, failure};
use replica::Replica;

const SEEDS: u64 = 3000;
const STEPS: usize = 250;
/// Longer than the longest backoff, which is that from another writer.
const TIME_TO_RECOVER: Duration = Duration::from_secs(900);
const RACK: &str = "rack-7";

#[test]
fn no_write_is_wrong_and_no_node_is_left_behind() {
    let seeds = std::env::var("ZONEWISE_SIMULATION_SEEDS").map_or(SEEDS, |seeds| seeds.parse().unwrap());
    let mut writes = 0;
    for seed in 0..seeds {
        let run = std::panic::catch_unwind(|| Simulation::new(seed).run());
        writes += run.unwrap_or_else(|_| panic!("seed {seed} failed"));
    }
    assert!(writes as u64 > 5 * seeds, "{writes} writes prove too little");
}

/// Which accounts own nodes.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Accounts {
    One,
    TwoWithARole,
    OneAndAStranger,
}

struct Simulation {
    rng: Rng,
    now: Instant,
    accounts: Accounts,
    api: ApiServer,
    cloud: Cloud,
    replicas: Vec<Replica>,
}

impl Simulation {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let accounts = rng
            .choice([Accounts::One, Accounts::TwoWithARole, Accounts::OneAndAStranger])
            .unwrap();
        let (api, cloud) = Default::default();
        Self {
            rng,
            now: Instant::now(),
            accounts,
            api,
            cloud,
            replicas: Vec::new(),
        }
    }

    /// Gives the number of writes that landed.
    fn run(mut self) -> usize {
        for _ in 0..self.rng.usize(..6) {
            self.join();
        }
        self.cloud.fault = self.some_fault();
        self.cloud.names_unknown_ids = self.rng.bool();
        self.replicas = vec![self.start_replica(), self.start_replica()];
        self.change_leader();
        for _ in 0..STEPS {
            self.step();
        }
        // What needs no failing part must not wait for it.
        self.cloud.fault = self.some_fault();
        self.recover();
        self.cloud.fault = Fault::None;
        self.api.admission.clear();
        self.recover();
        self.api.writes
    }

    fn start_replica(&self) -> Replica {
        Replica::start(
            usize::from(self.accounts == Accounts::TwoWithARole),
            &self.api,
            self.now,
        )
    }

    fn some_fault(&mut self) -> Fault {
        match self.rng.usize(..9) {
            0 => Fault::Down,
            1 => Fault::Throttled,
            // Without that call, the manual asks for a cluster in the accounts that are configured.
            2 if self.accounts != Accounts::OneAndAStranger => Fault::InstancesDenied,
            3 => Fault::RoleBroken,
            4 => Fault::Disrupted(self.rng.usize(..IDS.len())),
            _ => Fault::None,
        }
    }

    fn some_name(&mut self) -> Str {
        format!("node-{}", self.rng.usize(..8)).into()
    }

    fn step(&mut self) {
        let which = self.rng.usize(..self.replicas.len());
        match self.rng.usize(..100) {
            0..6 => self.join(),
            6..8 => {
                let name = self.some_name();
                self.api.delete(&name);
            }
            8..15 => self.meddle(),
            15..18 => self.cloud.fault = self.some_fault(),
            18 => self.change_leader(),
            19 => self.replicas[which].list(&self.api),
            20 if self.rng.bool() => {
                self.replicas[which] = self.start_replica();
                self.change_leader();
            }
            20 => self.switch_to_ids(),
            21 => self.change_admission(),
            22..30 => self.now += Duration::from_millis(self.rng.choice([10, 300, 2000, 20_000]).unwrap()),
            30..52 => {
                for _ in 0..self.rng.usize(1..5) {
                    self.replicas[which].watch(&self.api, self.now);
                }
            }
            52..68 => self.serve(which),
            68..84 => self.deliver(which),
            _ => self.replicas[which].poll(self.now),
        }
    }

    /// A node joins, perhaps under the name of one that is there.
    fn join(&mut self) {
        let account = match self.accounts {
            Accounts::TwoWithARole if self.rng.bool() => 1,
            Accounts::OneAndAStranger if self.rng.bool() => STRANGER,
            _ => 0,
        };
        let place = AccountZone {
            account,
            zone: self.rng.usize(..IDS.len()),
        };
        let instance = Str::from(format!("i-{:x}", self.api.history.len()));
        let delay = Duration::from_secs(self.rng.choice([0, 0, 3]).unwrap());
        self.cloud.launch(instance.clone(), place, self.now + delay);
        let provider_id = match self.rng.usize(..6) {
            0 if account == 0 => format!("aws:///{}/profile/fargate-ip-10-0-0-1", place.name()),
            1 => format!("aws:///{instance}"),
            _ => format!("aws:///{}/{instance}", place.name()),
        };
        let name = self.some_name();
        self.api.create(name, provider_id.into(), place);
    }

    /// Another writer changes a node.
    fn meddle(&mut self) {
        let name = self.some_name();
        let Some(stored) = self.api.nodes.get(&name) else {
            return;
        };
        let place = stored.place;
        // Without DescribeInstances, a wrong ID is believed where it is the only clue, or some table bears it out.
        let states_its_name = stored.node.spec.provider_id.contains(place.name());
        let can_be_repaired = self.accounts == Accounts::One && states_its_name && !is_fargate(stored);
        let other_id = IDS[(place.zone + 1) % IDS.len()];
        let choice = self.rng.usize(..7);
        self.api.edit(&name, |labels| match choice {
            0 => labels.retain(|key| key != ZONE_ID),
            1 => labels.retain(|key| key != ZONE && key != BETA),
            2 if labels.get(BETA).is_none() => *labels = labels.with([(ZONE, RACK)]),
            3 => *labels = labels.with([(ZONE, place.name()), (BETA, place.name())]),
            4 | 5 if can_be_repaired => *labels = labels.with([(ZONE_ID, other_id)]),
            // A heartbeat.
            _ => {}
        });
    }

    fn change_admission(&mut self) {
        let admission = Admission {
            delay: Duration::from_secs(self.rng.choice([0, 10]).unwrap()),
            failure: self.rng.choice(FAILURES).filter(|_| self.rng.bool()),
        };
        let name = self.some_name();
        self.api.admission.insert(name, admission);
    }

    fn change_leader(&mut self) {
        for replica in &mut self.replicas {
            replica.stand_by(self.now);
        }
        let leader = self.rng.usize(..self.replicas.len());
        self.replicas[leader].lead(&self.api, self.now);
    }

    fn switch_to_ids(&mut self) {
        self.api.recorded_style = Some(Style::Id);
        for replica in self.replicas.iter_mut().filter(|replica| replica.is_leader) {
            replica.lead(&self.api, self.now);
        }
    }

    /// One request arrives, or is turned away.
    fn serve(&mut self, which: usize) {
        let replica = &mut self.replicas[which];
        let Some(position) = self.rng.choice(0..replica.requests.len()) else {
            return;
        };
        if matches!(replica.requests[position], Effect::Patch(_)) && self.rng.usize(..6) == 0 {
            let Effect::Patch(patch) = replica.requests.remove(position) else {
                return;
            };
            let refusals = [PatchOutcome::Refused("a webhook".into()), PatchOutcome::NotSent];
            replica
                .replies
                .push(Input::Patched(patch, self.rng.choice(refusals).unwrap()));
            return;
        }
        let reply = replica.serve(position, &mut self.api, &self.cloud, self.now);
        replica.replies.push(reply);
    }

    /// One reply arrives, is lost, or is overtaken by its timeout.
    fn deliver(&mut self, which: usize) {
        let replica = &mut self.replicas[which];
        let Some(position) = self.rng.choice(0..replica.replies.len()) else {
            return;
        };
        let reply = match replica.replies.remove(position) {
            reply if self.rng.usize(..6) > 0 => reply,
            Input::Patched(patch, _) => Input::Patched(patch, PatchOutcome::Unavailable("no reply".into())),
            Input::Zones(call, Ok(late)) => {
                replica.replies.push(Input::Zones(call, Ok(late)));
                Input::Zones(call, Err(failure(Cause::Other)))
            }
            Input::Instances(call, batch, Ok(late)) => {
                replica
                    .replies
                    .push(Input::Instances(call, batch.clone(), Ok(late)));
                Input::Instances(call, batch, Err(failure(Cause::Other)))
            }
            failed => failed,
        };
        replica.receive(reply, self.now);
    }

    /// Runs the leader on its own timers alone, until every node has what it can have.
    fn recover(&mut self) {
        let deadline = self.now + TIME_TO_RECOVER;
        let leader = self
            .replicas
            .iter_mut()
            .find(|replica| replica.is_leader)
            .unwrap();
        loop {
            leader.catch_up(&mut self.api, &self.cloud, self.now);
            let policy = leader.index.policy();
            let is_behind = |stored: &&Stored| {
                self.api.admission_of(stored.node.name()).failure.is_none()
                    && !has_its_due(stored, policy, self.accounts, self.cloud.fault)
            };
            let Some(behind) = self.api.nodes.values().find(is_behind) else {
                return;
            };
            let next = leader
                .next_event(&self.api, &self.cloud, self.now)
                .filter(|at| *at < deadline);
            let fault = self.cloud.fault;
            self.now = next.unwrap_or_else(|| panic!("left behind under {fault:?}, {policy:?}: {behind:?}"));
        }
    }
}

fn is_fargate(stored: &Stored) -> bool {
    stored.node.spec.provider_id.contains("fargate")
}

/// Whether a node has every label that it can be given while `fault` lasts.
fn has_its_due(stored: &Stored, policy: Policy, accounts: Accounts, fault: Fault) -> bool {
    let Stored { node, place } = stored;
    let can_be_placed = match fault {
        _ if place.account == STRANGER => false,
        _ if is_fargate(stored) && accounts == Accounts::TwoWithARole => false,
        Fault::None => true,
        Fault::RoleBroken => place.account == 0,
        Fault::Disrupted(zone) => place.zone != zone,
        Fault::Down | Fault::Throttled | Fault::InstancesDenied => false,
    };
    let states_its_name = node.spec.provider_id.contains(place.name());
    let zone = node.label(ZONE).map(Str::as_str);
    let has_zone = match policy {
        Policy::Fill(Style::Name) if states_its_name => zone.is_some(),
        _ if !can_be_placed => true,
        Policy::Enforce(_) => zone == Some(place.id()) || zone == Some(RACK),
        Policy::Fill(_) => zone.is_some(),
        Policy::LeaveAlone => true,
    };
    has_zone && (!can_be_placed || node.label(ZONE_ID).is_some_and(|id| id == place.id()))
}
