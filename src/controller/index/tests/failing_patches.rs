//! Nodes whose patches fail or are slow: the load that they draw, and the delay of others.

use fastrand::Rng;

use super::*;
use crate::controller::index::simulation::api_server::{Admission, FAILURES};

const REFUSED: Admission = Admission {
    delay: Duration::ZERO,
    failure: Some(FAILURES[0]),
};
const SLOW: Admission = Admission {
    delay: Duration::from_secs(10),
    failure: None,
};
const MOMENT: Duration = Duration::from_millis(1);

impl Story {
    fn behind(count: usize, admission: Admission) -> Self {
        let mut story = Self::with(0, Fault::None);
        story.join_many("bad", count, admission);
        story
    }

    fn join_many(&mut self, prefix: &str, count: usize, admission: Admission) {
        for number in 0..count {
            let name = format!("{prefix}-{number:03}");
            self.api.admission.insert(name.as_str().into(), admission);
            self.join(&name, HOME);
        }
    }
}

#[test]
fn failing_nodes_draw_one_patch_a_second_and_are_all_labelled_once_that_ends() {
    for failure in FAILURES {
        let admission = Admission {
            failure: Some(failure),
            ..REFUSED
        };
        let mut story = Story::behind(600, admission);
        story.run_for(5 * MINUTE);
        let before = story.api.patches;
        story.run_for(10 * MINUTE);
        assert_eq!(story.api.patches - before, 600, "{:?}", failure());

        story.api.admission.clear();
        assert!(story.time_for_writes(600) <= PATIENCE + SECOND);
    }
}

#[test]
fn every_refused_node_gets_its_turn() {
    for name in ["bad-000", "bad-300", "bad-599"] {
        let mut story = Story::behind(600, REFUSED);
        story.run_for(HOUR / 2);
        story.api.admission.remove(name);
        assert!(story.time_until_labelled(name) <= 10 * MINUTE, "{name}");
    }
}

#[test]
fn a_new_node_whose_first_patch_fails_is_retried_ahead_of_the_refused() {
    let mut story = Story::behind(600, REFUSED);
    story.run_for(MINUTE);
    story.join_many("new", 1, REFUSED);
    story.run_for(Duration::ZERO);
    story.api.admission.remove("new-000");
    assert!(story.time_until_labelled("new-000") <= SECOND + Duration::from_millis(200));
}

#[test]
fn it_gives_up_on_refused_nodes_after_its_patience_however_many_they_are() {
    for count in [1, 40, 600] {
        let mut story = Story::behind(count, REFUSED);
        let took = story.time_until(|story| story.leader.index.has_done_its_best(story.now));
        assert!(
            (PATIENCE..2 * PATIENCE + SECOND).contains(&took),
            "{count}: {took:?}"
        );
    }
}

#[test]
fn a_new_node_waits_a_quarter_of_a_second_at_most_behind_slow_ones() {
    for count in [16, 40, 64, 600] {
        for wait in [MOMENT, SECOND, 5 * SECOND, 11 * SECOND] {
            let mut story = Story::behind(count, SLOW);
            story.run_for(wait);
            story.join("new", HOME);
            let took = story.time_until_labelled("new");
            assert!(took <= SECOND / 4, "{took:?} behind {count}, after {wait:?}");
        }
    }
}

#[test]
fn many_new_nodes_pass_slow_ones_even_if_those_came_with_them() {
    let mut story = Story::behind(40, SLOW);
    story.join_many("new", 300, Admission::default());
    assert!(story.time_for_writes(300) <= SECOND);
}

#[test]
fn a_node_does_not_wait_for_the_slow_patch_of_the_one_whose_name_it_takes() {
    let mut story = Story::behind(1, SLOW);
    story.run_for(SECOND);
    story.join("bad-000", HOME);
    story.run_for(Duration::ZERO);
    assert_eq!(story.leader.patching.len(), 2);
}

#[test]
fn an_api_server_that_takes_no_patch_sees_four_a_second() {
    let unavailable = Admission {
        failure: Some(FAILURES[1]),
        ..REFUSED
    };
    let mut story = Story::behind(600, unavailable);
    story.run_for(MINUTE);
    assert!(story.api.patches <= 16 + 4 * 60, "{}", story.api.patches);

    story.api.admission.clear();
    assert!(story.time_for_writes(600) <= PATIENCE);
}

#[test]
fn no_mix_of_slow_and_failing_nodes_delays_a_new_one_by_a_second() {
    for seed in 0..40 {
        let mut rng = Rng::with_seed(seed);
        let mut story = Story::with(0, Fault::None);
        for round in 0..6 {
            let admission = Admission {
                delay: rng.choice([0, 100, 2000, 30_000]).unwrap() * MOMENT,
                failure: rng.choice(FAILURES).filter(|_| rng.bool()),
            };
            story.join_many(&format!("bad-{round}"), rng.usize(..150), admission);
            story.run_for(rng.choice([1, 300, 3000, 40_000]).unwrap() * MOMENT);

            let name = format!("new-{round}");
            story.join(&name, HOME);
            let took = story.time_until_labelled(&name);
            assert!(took <= SECOND, "seed {seed}, round {round}: {took:?}");
        }
    }
}
