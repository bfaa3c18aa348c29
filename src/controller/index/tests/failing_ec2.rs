//! What errors and disrupted zones cost in calls to EC2, and in time.

use super::*;
use crate::controller::index::simulation::cloud::IDS;

const NODES: usize = 400;
const LAGS: [Duration; 3] = [
    Duration::ZERO,
    Duration::from_millis(50),
    Duration::from_millis(300),
];
const HEALTHY: AccountZone = AccountZone { account: 0, zone: 1 };

impl Story {
    /// With a provider ID that has no zone, and an instance ID that says nothing, like EC2's.
    fn join_zoneless(&mut self, name: &str, place: AccountZone) {
        let random = fastrand::Rng::with_seed(self.api.history.len() as u64).u64(..);
        let id = format!("i-{random:017x}");
        self.cloud.launch(id.as_str().into(), place, self.now);
        self.api.create(name.into(), format!("aws:///{id}").into(), place);
    }

    /// Names follow subnets, so those of one zone sort together.
    fn join_zoneless_fleet(&mut self, accounts: usize) {
        for number in 0..NODES {
            let place = AccountZone {
                account: number % accounts,
                zone: number * IDS.len() / NODES,
            };
            self.join_zoneless(&format!("n{number:03}"), place);
        }
    }

    fn count_in(&self, zone: usize) -> usize {
        let nodes = self.api.nodes.values();
        nodes.filter(|stored| stored.place.zone == zone).count()
    }

    fn calls(&self) -> usize {
        self.cloud.instance_calls.get()
    }
}

#[test]
fn after_one_error_the_same_call_is_made_again() {
    for (accounts, calls) in [(1, 3), (2, 6)] {
        for lag in LAGS {
            let mut story = Story::with(accounts - 1, Fault::None);
            story.cloud.lag = lag;
            story.cloud.passing_errors.set(1);
            story.join_zoneless_fleet(accounts);

            assert!(story.time_for_writes(NODES) <= 2 * SECOND);
            assert!(story.calls() <= calls, "{} calls at {lag:?}", story.calls());
        }
    }
}

#[test]
fn a_few_errors_in_a_row_cost_a_few_calls() {
    for errors in 2..8 {
        for lag in LAGS {
            let mut story = Story::with(0, Fault::None);
            story.cloud.lag = lag;
            story.cloud.passing_errors.set(errors);
            story.join_zoneless_fleet(1);

            assert!(story.time_for_writes(NODES) <= 3 * SECOND);
            let calls = story.calls();
            assert!(calls <= errors + 12, "{calls} calls for {errors} at {lag:?}");
        }
    }
}

#[test]
fn an_outage_draws_few_calls_while_it_lasts_and_when_it_ends() {
    for lag in LAGS {
        let mut story = Story::with(0, Fault::None);
        story.cloud.lag = lag;
        story.cloud.fault = Fault::Down;
        story.join_zoneless_fleet(1);
        story.run_for(MINUTE);
        let during = story.calls();
        assert!(during <= 180, "{during} calls in a minute at {lag:?}");

        story.cloud.fault = Fault::None;
        assert!(story.time_for_writes(NODES) <= 5 * SECOND);
        assert!(story.calls() <= during + 20, "{} calls", story.calls() - during);
    }
}

#[test]
fn throttling_never_makes_it_name_instances() {
    let mut story = Story::with(0, Fault::None);
    story.cloud.fault = Fault::Throttled;
    story.join_zoneless_fleet(1);
    story.run_for(MINUTE);
    assert!(story.calls() <= 20, "{} calls", story.calls());
}

#[test]
fn a_disrupted_zone_stops_no_zoneless_node_elsewhere_and_once_waits_for_them() {
    let mut story = Story::with(0, Fault::Disrupted(0));
    story.cloud.lag = Duration::from_millis(50);
    story.join_zoneless_fleet(1);

    let took = story.time_until(|story| story.leader.index.has_done_its_best(story.now));

    assert_eq!(story.api.writes, NODES - story.count_in(0));
    assert!(took <= 75 * SECOND, "{took:?}");
    assert!(story.calls() <= 2 * NODES, "{} calls", story.calls());

    let before = story.calls();
    story.run_for(10 * MINUTE);
    assert!(story.calls() - before <= 700, "{} calls", story.calls() - before);

    story.cloud.fault = Fault::None;
    assert!(story.time_for_writes(story.count_in(0)) <= 15 * SECOND);
}

#[test]
fn one_zoneless_node_in_a_disrupted_zone_is_found_by_halving() {
    let mut story = Story::with(0, Fault::Disrupted(0));
    story.join_zoneless("hit", HOME);
    for number in 0..NODES {
        story.join_zoneless(&format!("n{number}"), HEALTHY);
    }
    assert!(story.time_for_writes(NODES) <= 2 * SECOND);
    assert!(story.calls() <= 45, "{} calls", story.calls());
}

#[test]
fn a_new_node_does_not_wait_for_those_in_a_disrupted_zone() {
    for wait in [SECOND, 20 * SECOND, 20 * MINUTE] {
        let mut story = Story::with(0, Fault::Disrupted(0));
        for number in 0..NODES {
            story.join_zoneless(&format!("n{number}"), HOME);
        }
        story.run_for(wait);

        story.join_zoneless("zoneless", HEALTHY);
        story.join("usual", HEALTHY);

        assert!(story.time_for_writes(2) <= SECOND, "after {wait:?}");
        assert_eq!(story.leader.index.count(NodeState::Ok), 2);
    }
}

#[test]
fn a_node_whose_label_hides_that_it_is_in_the_disrupted_zone_stops_no_other() {
    let mut story = Story::with(0, Fault::Disrupted(0));
    story.join_zoneless("liar", HOME);
    story
        .api
        .edit("liar", |labels| *labels = labels.with([(ZONE, HEALTHY.name())]));
    for number in 0..20 {
        story.join_zoneless(&format!("n{number}"), HEALTHY);
        story.api.edit(&format!("n{number}"), |labels| {
            *labels = labels.with([(ZONE, HEALTHY.name())])
        });
    }
    assert!(story.time_for_writes(20) <= 5 * SECOND);
}

#[test]
fn the_end_of_a_denial_is_noticed_while_a_zone_is_disrupted() {
    let mut story = Story::with(0, Fault::InstancesDenied);
    story.join_zoneless("hit", HOME);
    story.join_zoneless("spared", HEALTHY);
    story.run_for(SECOND);

    story.cloud.fault = Fault::Disrupted(0);

    assert!(story.time_until_labelled("spared") <= 10 * SECOND);
}

#[test]
fn unknown_ids_take_one_more_call_where_ec2_names_them_and_are_paced_where_not() {
    for (names_unknown_ids, most_calls) in [(true, 20), (false, 60)] {
        let mut story = Story::with(0, Fault::Disrupted(0));
        story.cloud.names_unknown_ids = names_unknown_ids;
        for number in 0..NODES {
            let account = [0, STRANGER][number % 2];
            // Both accounts call their zone us-east-1b.
            let zone = (HEALTHY.zone + IDS.len() - account) % IDS.len();
            story.join(&format!("n{number}"), AccountZone { account, zone });
        }
        story.run_for(SECOND);
        assert!(story.calls() <= most_calls, "{} calls", story.calls());

        story.time_until(|story| story.leader.index.count(NodeState::Ok) == NODES / 2);
    }
}
