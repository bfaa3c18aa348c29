//! One controller process, and all that is on its way to and from it.

use std::collections::{BTreeMap, VecDeque};
use std::time::Instant;

use zonewise_model::Str;

use super::api_server::{ApiServer, Change};
use super::cloud::Cloud;
use crate::controller::index::window::{CROWDED, PATCHES_AT_ONCE, SLOW};
use crate::controller::index::{Effect, Index, Input, PatchOutcome, Role, ZoneSource, earliest};

pub struct Replica {
    pub index: Index,
    pub is_leader: bool,
    /// Calls and patches that have not arrived yet.
    pub requests: Vec<Effect>,
    /// Answers to them that have not arrived yet.
    pub replies: Vec<Input>,
    /// The rest of a list.
    listing: VecDeque<Input>,
    /// How much of the API server's history the watch has shown.
    watched: usize,
    /// When each unanswered patch started, by its node's uid.
    pub patching: BTreeMap<Str, Instant>,
}

impl Replica {
    pub fn start(roles: usize, api: &ApiServer, now: Instant) -> Self {
        let source = ZoneSource::Ec2 {
            roles: vec!["role".into(); roles],
            vpcs: Vec::new(),
        };
        let mut replica = Self {
            index: Index::new(source, now),
            is_leader: false,
            requests: Vec::new(),
            replies: Vec::new(),
            listing: VecDeque::new(),
            watched: 0,
            patching: BTreeMap::new(),
        };
        replica.list(api);
        replica
    }

    /// Drops the watch, with whatever it has not shown, and lists again.
    pub fn list(&mut self, api: &ApiServer) {
        let nodes = api
            .nodes
            .values()
            .map(|stored| Change::Applied(stored.node.clone()).into());
        self.listing = [Input::ListStarted]
            .into_iter()
            .chain(nodes)
            .chain([Input::ListFinished])
            .collect();
        self.watched = api.history.len();
    }

    /// Shows the next item of the list or the watch. Says whether there was one.
    pub fn watch(&mut self, api: &ApiServer, now: Instant) -> bool {
        let next = self.listing.pop_front().or_else(|| {
            let change = api.history.get(self.watched)?.clone();
            self.watched += 1;
            Some(change.into())
        });
        next.map(|input| self.index.apply(input, now)).is_some()
    }

    pub fn lead(&mut self, api: &ApiServer, now: Instant) {
        self.is_leader = true;
        self.index.apply(Input::StyleRecorded(api.recorded_style), now);
        self.index.apply(Input::Role(Role::Leader), now);
    }

    /// The gate cancels the patches that have not landed, before another can lead.
    pub fn stand_by(&mut self, now: Instant) {
        self.is_leader = false;
        self.index.apply(Input::Role(Role::Standby), now);
        for request in self
            .requests
            .extract_if(.., |request| matches!(request, Effect::Patch(_)))
        {
            let Effect::Patch(patch) = request else { continue };
            self.replies.push(Input::Patched(
                patch,
                PatchOutcome::Unavailable("cancelled".into()),
            ));
        }
    }

    pub fn poll(&mut self, now: Instant) {
        for effect in self.index.poll(now) {
            match &effect {
                Effect::Patch(patch) => {
                    assert!(self.is_leader, "a standby wrote {patch:?}");
                    let recent = self.patching.values().filter(|at| now < **at + SLOW).count();
                    assert!(recent < PATCHES_AT_ONCE && (recent == 0 || self.patching.len() < CROWDED));
                    let earlier = self.patching.insert(patch.node.uid.clone(), now);
                    assert!(earlier.is_none(), "two patches at once: {patch:?}");
                    self.requests.push(effect);
                }
                Effect::Warn(..) | Effect::BackedOff => {
                    assert!(self.is_leader, "a standby warned: {effect:?}")
                }
                Effect::DescribeZones(_) | Effect::DescribeInstances(..) => self.requests.push(effect),
            }
        }
        let next_poll = self.index.next_poll(now);
        assert!(
            next_poll.is_none_or(|at| at > now),
            "the loop that drives the index would spin"
        );
    }

    /// Has one of the requests arrive, and gives its answer.
    pub fn serve(&mut self, position: usize, api: &mut ApiServer, cloud: &Cloud, now: Instant) -> Input {
        match self.requests.remove(position) {
            Effect::DescribeZones(call) => Input::Zones(call, cloud.zones(call)),
            Effect::DescribeInstances(call, batch) => {
                let reply = cloud.instances(call, &batch, now);
                Input::Instances(call, batch, reply)
            }
            Effect::Patch(patch) => {
                let outcome = api.patch(&patch);
                Input::Patched(patch, outcome)
            }
            other => unreachable!("{other:?} is no request"),
        }
    }

    pub fn receive(&mut self, reply: Input, now: Instant) {
        if let Input::Patched(patch, _) = &reply {
            self.patching.remove(&patch.node.uid);
        }
        self.index.apply(reply, now);
    }

    /// Lets everything arrive, in order and at once, until only what is delayed is on its way.
    pub fn catch_up(&mut self, api: &mut ApiServer, cloud: &Cloud, now: Instant) {
        loop {
            while self.watch(api, now) {}
            for reply in std::mem::take(&mut self.replies) {
                self.receive(reply, now);
            }
            self.poll(now);
            while let Some(position) = self
                .requests
                .iter()
                .position(|request| arrival(request, api, cloud) <= now)
            {
                let reply = self.serve(position, api, cloud, now);
                self.replies.push(reply);
            }
            if self.replies.is_empty() {
                return;
            }
        }
    }

    /// When there is next something to catch up on.
    pub fn next_event(&self, api: &ApiServer, cloud: &Cloud, now: Instant) -> Option<Instant> {
        let arrivals = self.requests.iter().map(|request| arrival(request, api, cloud));
        earliest([self.index.next_poll(now), arrivals.min()])
    }
}

fn arrival(request: &Effect, api: &ApiServer, cloud: &Cloud) -> Instant {
    match request {
        Effect::DescribeZones(call) | Effect::DescribeInstances(call, _) => call.started + cloud.lag,
        Effect::Patch(patch) => patch.started + api.admission_of(&patch.node.name).delay,
        other => unreachable!("{other:?} is no request"),
    }
}
