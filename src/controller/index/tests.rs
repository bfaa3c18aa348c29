//! Single stories about order and time, on the simulation's API server and EC2.

mod failing_ec2;
mod failing_patches;

use std::time::{Duration, Instant};

use zonewise_model::keys::{ZONE, ZONE_ID};
use zonewise_topology::labelling::NodeState;

use super::simulation::api_server::ApiServer;
use super::simulation::cloud::{AccountZone, Cloud, Fault, STRANGER};
use super::simulation::replica::Replica;
use super::*;
use crate::controller::backoff::PATIENCE;

const HOME: AccountZone = AccountZone { account: 0, zone: 0 };
const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3600);

struct Story {
    now: Instant,
    api: ApiServer,
    cloud: Cloud,
    leader: Replica,
}

impl Story {
    fn with(roles: usize, fault: Fault) -> Self {
        let now = Instant::now();
        let api = ApiServer::default();
        let mut leader = Replica::start(roles, &api, now);
        leader.lead(&api, now);
        let mut story = Self {
            now,
            api,
            cloud: Cloud::default(),
            leader,
        };
        story.cloud.fault = fault;
        story.run_for(Duration::ZERO);
        story
    }

    fn join(&mut self, name: &str, place: AccountZone) {
        self.cloud.launch(format!("i-{name}").into(), place, self.now);
        self.api.create(
            name.into(),
            format!("aws:///{}/i-{name}", place.name()).into(),
            place,
        );
    }

    fn join_fargate(&mut self, name: &str) {
        self.api.create(
            name.into(),
            format!("aws:///{}/x/fargate-{name}", HOME.name()).into(),
            HOME,
        );
    }

    fn run_for(&mut self, duration: Duration) {
        let end = self.now + duration;
        loop {
            self.leader.catch_up(&mut self.api, &self.cloud, self.now);
            if self.now == end {
                return;
            }
            self.now = self
                .leader
                .next_event(&self.api, &self.cloud, self.now)
                .map_or(end, |at| at.min(end));
        }
    }

    /// How long it takes until `count` more patches have landed.
    fn time_for_writes(&mut self, count: usize) -> Duration {
        let wanted = self.api.writes + count;
        self.time_until(|story| story.api.writes >= wanted)
    }

    fn time_until_labelled(&mut self, name: &str) -> Duration {
        self.time_until(|story| story.labels(name).iter().all(Option::is_some))
    }

    fn time_until(&mut self, holds: impl Fn(&Self) -> bool) -> Duration {
        let start = self.now;
        loop {
            self.leader.catch_up(&mut self.api, &self.cloud, self.now);
            if holds(self) {
                return self.now - start;
            }
            let next = self.leader.next_event(&self.api, &self.cloud, self.now);
            self.now = next.filter(|at| *at < start + HOUR).expect("it never happens");
        }
    }

    /// Has the first request arrive, and gives its reply without delivering it.
    fn serve_next(&mut self) -> Input {
        while self.leader.watch(&self.api, self.now) {}
        self.leader.poll(self.now);
        self.leader.serve(0, &mut self.api, &self.cloud, self.now)
    }

    fn labels(&self, name: &str) -> [Option<&str>; 2] {
        [ZONE, ZONE_ID].map(|key| self.api.nodes[name].node.label(key).map(Str::as_str))
    }
}

#[test]
fn with_ec2_healthy_a_node_takes_one_write_and_then_nothing_is_due() {
    let mut story = Story::with(0, Fault::None);
    for number in 0..450 {
        story.join(&format!("n{number}"), HOME);
    }
    story.run_for(Duration::ZERO);
    assert_eq!(
        (story.api.writes, story.leader.index.count(NodeState::Ok)),
        (450, 450)
    );
    assert!(story.leader.index.is_settled());
    assert_eq!(story.leader.index.next_poll(story.now), None);
}

#[test]
fn a_patchs_reply_never_replaces_a_newer_version_from_the_watch() {
    let mut story = Story::with(0, Fault::None);
    story.join_fargate("a");
    let reply = story.serve_next();
    story.api.edit("a", |labels| labels.retain(|key| key != ZONE_ID));
    while story.leader.watch(&story.api, story.now) {}

    story.leader.receive(reply, story.now);
    story.run_for(Duration::ZERO);

    assert_eq!(story.labels("a"), [Some(HOME.name()), Some(HOME.id())]);
}

#[test]
fn a_watch_that_lags_behind_a_reply_causes_no_second_patch() {
    let mut story = Story::with(0, Fault::None);
    story.join_fargate("a");
    while story.leader.watch(&story.api, story.now) {}
    story.api.edit("a", |_heartbeat| {});
    story.leader.poll(story.now);
    let reply = story.leader.serve(0, &mut story.api, &story.cloud, story.now);
    story.leader.receive(reply, story.now);

    story.leader.watch(&story.api, story.now);
    story.leader.poll(story.now);

    assert!(story.leader.requests.is_empty() && story.leader.index.is_settled());
}

#[test]
fn while_a_zone_is_disrupted_the_others_are_labelled_after_one_retry_and_it_gets_names() {
    let mut story = Story::with(0, Fault::Disrupted(0));
    let healthy = AccountZone { account: 0, zone: 1 };
    story.join("hit", HOME);
    story.join("spared", healthy);
    story.run_for(Duration::from_millis(200));
    assert_eq!(story.labels("hit"), [Some(HOME.name()), None]);
    assert_eq!(story.labels("spared"), [Some(healthy.name()), Some(healthy.id())]);

    story.cloud.fault = Fault::None;
    story.run_for(Duration::from_secs(1));
    assert_eq!(story.labels("hit"), [Some(HOME.name()), Some(HOME.id())]);
}

#[test]
fn a_passing_denial_leaves_no_doubt_behind() {
    let mut story = Story::with(0, Fault::InstancesDenied);
    story.join("spoilt", HOME);
    story
        .api
        .edit("spoilt", |labels| *labels = labels.with([(ZONE_ID, "use1-az3")]));
    story.join_fargate("fargate");
    story.run_for(Duration::ZERO);
    story
        .api
        .edit("fargate", |labels| labels.retain(|key| key != ZONE_ID));
    story.run_for(Duration::from_secs(1));
    assert_eq!(story.labels("fargate"), [Some(HOME.name()), None]);

    story.cloud.fault = Fault::None;
    story.run_for(Duration::from_secs(5));

    assert_eq!(story.leader.index.count(NodeState::Ok), 2);
}

#[test]
fn while_the_denial_lasts_so_does_the_doubt_of_a_node_that_has_left() {
    let mut story = Story::with(0, Fault::InstancesDenied);
    let foreign = AccountZone {
        account: STRANGER,
        zone: 0,
    };
    story.join("ours", HOME);
    story.join("first", foreign);
    story
        .api
        .edit("first", |labels| *labels = labels.with([(ZONE_ID, foreign.id())]));
    story.run_for(Duration::ZERO);
    story.api.delete(&"first".into());
    story.run_for(Duration::from_secs(600));

    story.join("second", foreign);
    story.run_for(Duration::from_secs(600));

    assert_eq!(story.labels("second"), [Some(foreign.name()), None]);
}

#[test]
fn a_broken_role_leaves_the_table_incomplete_and_fargate_nodes_with_their_names() {
    let mut story = Story::with(1, Fault::RoleBroken);
    story.join("ours", HOME);
    story.join_fargate("fargate");
    story.run_for(Duration::ZERO);
    assert_eq!(story.labels("ours"), [Some(HOME.name()), Some(HOME.id())]);
    assert_eq!(story.labels("fargate"), [Some(HOME.name()), None]);
    assert_eq!((story.api.writes, story.leader.index.complete_table()), (2, None));
}

#[test]
fn it_gives_up_on_ec2_after_its_patience_and_not_before() {
    let mut story = Story::with(0, Fault::Down);
    story.join("a", HOME);
    story.run_for(PATIENCE - Duration::from_secs(1));
    assert!(!story.leader.index.has_done_its_best(story.now));
    story.run_for(Duration::from_secs(3));
    assert!(story.leader.index.has_done_its_best(story.now));
    assert!(story.leader.index.unlabelled().eq(["a"]));
}

#[test]
fn a_label_that_keeps_being_undone_is_put_back_at_once_four_times_and_then_after_a_delay() {
    let mut story = Story::with(0, Fault::None);
    story.join("a", HOME);
    for _ in 0..6 {
        story.run_for(Duration::ZERO);
        story.api.edit("a", |labels| labels.retain(|key| key != ZONE_ID));
    }
    story.run_for(Duration::from_secs(4));
    assert_eq!(story.api.writes, 5);
    story.run_for(Duration::from_secs(1));
    assert_eq!(story.api.writes, 6);
}
