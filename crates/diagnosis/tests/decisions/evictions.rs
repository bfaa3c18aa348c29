//! Which pods a cure may end, and how.

use serde_json::{Value, json};
use zonewise_builders::*;
use zonewise_diagnosis::{Change, Cure, Detail, Explainer, Subject, Verdict};
use zonewise_model::keys::HOSTNAME;
use zonewise_model::{Cluster, Coverage, Kind, Snapshot};

use crate::explain::*;

/// The pod `it`, which can run only on the node `a`.
fn stuck(cpu: &str) -> Value {
    pod("it", with(asking(cpu), json!({"nodeSelector": {HOSTNAME: "a"}})))
}

/// A pod of the Deployment `web`.
fn web(name: &str, node: &str, cpu: &str) -> Value {
    labelled(
        owned(hog(name, node, cpu), Kind::Deployment, "web"),
        json!({"app": "web"}),
    )
}

/// `web-0` is in the way, and `web-1` serves meanwhile.
fn crowded(others: impl IntoIterator<Item = Value>) -> Vec<Value> {
    let pods = [stuck("3"), web("web-0", "a", "2"), web("web-1", "b", "2")];
    pods.into_iter().chain(others).collect()
}

fn web_budget(name: &str, spec: Value, status: Value) -> Value {
    let spec = with(spec, json!({"selector": selector("web")}));
    with_status(budget(name, spec), status)
}

fn allowing(count: usize) -> Value {
    let status = json!({"disruptionsAllowed": count, "currentHealthy": 1 + count, "desiredHealthy": 1});
    web_budget("web", json!({"minAvailable": 1}), status)
}

fn ended(verdict: &Verdict) -> Vec<&str> {
    let changes = verdict.cures.iter().flat_map(|cure| &cure.changes);
    let mut names: Vec<&str> = changes
        .flat_map(Change::ends)
        .map(|pod| pod.name.as_str())
        .collect();
    names.sort_unstable();
    names.dedup();
    names
}

#[track_caller]
fn the_move(cluster: &Cluster) -> Cure {
    cure(&verdict(cluster), "move ")
}

fn reopened(cluster: &Cluster, version: u32) -> Cluster {
    let snapshot = with(
        json!(Snapshot(cluster)),
        json!({"zonewise": {"version": version}}),
    );
    serde_json::from_value(snapshot).unwrap()
}

#[test]
fn a_move_goes_through_the_eviction_api_and_always_uncordons() {
    let verdict = verdict(&live(crowded([allowing(1)])));
    assert_eq!(
        verdict.cures[0].command.as_deref(),
        Some(
            "kubectl cordon a && \
             echo '{\"apiVersion\":\"policy/v1\",\"kind\":\"Eviction\",\"metadata\":{\"name\":\"web-0\"}}' | \
             kubectl create -f - --raw /api/v1/namespaces/default/pods/web-0/eviction && \
             kubectl wait pod -n default --for=delete --timeout=2m \
             --field-selector 'metadata.name=web-0,spec.nodeName=a'; kubectl uncordon a"
        )
    );
}

#[test]
fn a_cordon_that_was_there_stays() {
    let cordoned = with_spec(node("a", A), json!({"unschedulable": true}));
    let tolerant = with_spec(stuck("3"), json!({"tolerations": [{"operator": "Exists"}]}));
    let command = the_move(&live(crowded([cordoned, tolerant]))).command.unwrap();
    assert!(
        command.contains("/eviction") && !command.contains("cordon"),
        "{command}"
    );
}

#[test]
fn no_cure_ends_a_pod_that_must_stay_and_a_note_says_why() {
    let generous = || json!({"maxUnavailable": 2});
    let stale = with(
        allowing(1),
        json!({"metadata": {"generation": 2}, "status": {"observedGeneration": 1}}),
    );
    let marked = |key, value| annotated(web("web-0", "a", "2"), key, value);
    let refusal = "the budget default/web does not let default/web-0 go";
    for (objects, reason) in [
        (
            vec![web_budget("web", generous(), json!({"disruptionsAllowed": 0}))],
            refusal,
        ),
        (vec![stale], refusal),
        (
            vec![web_budget("web", json!({"minAvailable": 2}), json!({}))],
            refusal,
        ),
        (vec![web_budget("web", json!({}), json!({}))], refusal),
        (
            vec![
                web_budget("web", json!({"maxUnavailable": 1}), json!({})),
                scaled(workload(Kind::Deployment, "web", json!({})), 3),
            ],
            refusal,
        ),
        (
            vec![allowing(1), web_budget("too", generous(), json!({}))],
            "overlap",
        ),
        (
            vec![marked("karpenter.sh/do-not-disrupt", "true")],
            "do-not-disrupt",
        ),
        (
            vec![marked("karpenter.sh/do-not-disrupt", "30m")],
            "do-not-disrupt",
        ),
        (
            vec![marked("cluster-autoscaler.kubernetes.io/safe-to-evict", "false")],
            "safe-to-evict",
        ),
    ] {
        let cluster = live(crowded(objects));
        for verdict in [verdict(&cluster), verdict(&reopened(&cluster, 3))] {
            assert_eq!(ended(&verdict), [""; 0], "{reason}");
            assert_advises(&verdict, reason);
        }
    }
}

#[test]
fn what_lets_a_pod_go_leaves_the_command() {
    let always = with(
        allowing(0),
        json!({"spec": {"unhealthyPodEvictionPolicy": "AlwaysAllow"}, "status": {"currentHealthy": 0}}),
    );
    let victim = || web("web-0", "a", "2");
    for objects in [
        // The status outranks our own count.
        vec![web_budget(
            "web",
            json!({"minAvailable": 2}),
            json!({"disruptionsAllowed": 1}),
        )],
        vec![web_budget("web", json!({"maxUnavailable": "50%"}), json!({}))],
        vec![allowing(0), unready(victim())],
        vec![always, unready(victim()), unready(web("web-1", "b", "2"))],
        vec![allowing(0), with_status(victim(), json!({"phase": "Pending"}))],
        vec![annotated(
            victim(),
            "cluster-autoscaler.kubernetes.io/safe-to-evict",
            "true",
        )],
    ] {
        assert!(
            the_move(&live(crowded(objects.clone()))).command.is_some(),
            "{objects:#?}"
        );
    }
}

#[test]
fn the_moves_of_one_cure_count_together() {
    let both = |others: Vec<Value>| {
        let pods = [stuck("4"), web("web-0", "a", "1"), web("web-1", "a", "1")];
        live(pods.into_iter().chain(others))
    };
    let third = || web("web-2", "b", "1");
    assert_eq!(ended(&verdict(&both(vec![third(), allowing(1)]))), [""; 0]);
    let command = the_move(&both(vec![third(), allowing(2)])).command.unwrap();
    assert_eq!(command.matches("/eviction").count(), 2);
    assert_last_resort(
        &the_move(&both(Vec::new())),
        "the last ready pod of Deployment/default/web",
    );
}

#[test]
fn a_job_a_pod_that_nothing_replaces_and_a_last_ready_pod_come_last() {
    let victim = || hog("web-0", "a", "2");
    let starting = with_status(web("web-1", "b", "2"), json!({"phase": "Pending"}));
    for (object, reason) in [
        (owned(victim(), Kind::Job, "migrate"), "can fail the Job"),
        (victim(), "no controller would replace default/web-0"),
        (operated(victim()), "the Database main may not replace"),
        (unready(web("web-1", "b", "2")), "last ready pod"),
        (starting, "last ready pod"),
    ] {
        let verdict = verdict(&live(crowded([object])));
        assert_last_resort(&cure(&verdict, "move "), reason);
        assert!(
            verdict.cures[0]
                .changes
                .iter()
                .all(|change| change.ends().is_empty())
        );
    }
}

#[test]
fn an_ordered_stateful_set_does_not_replace_a_pod_behind_one_that_is_not_ready() {
    let member = |name, node| owned(hog(name, node, "2"), Kind::StatefulSet, "kv");
    let beside = |name| {
        live([
            stuck("3"),
            member("kv-1", "a"),
            member("kv-2", "b"),
            unready(member(name, "b")),
        ])
    };
    assert_last_resort(&the_move(&beside("kv-0")), "until default/kv-0 is ready");
    assert!(the_move(&beside("kv-3")).command.is_some());
}

#[test]
fn a_harmless_victim_is_preferred_to_a_smaller_one() {
    let job = owned(hog("job", "a", "1"), Kind::Job, "migrate");
    let verdict = verdict(&live(crowded([stuck("2"), job])));
    assert_eq!(ended(&verdict), ["web-0"]);
    assert!(verdict.cures[0].command.is_some());
}

#[test]
fn where_the_nearest_nodes_pods_must_stay_another_node_is_cleared() {
    let job = || owned(hog("job", "a", "1"), Kind::Job, "migrate");
    for nearest in [job(), annotated(job(), "karpenter.sh/do-not-disrupt", "true")] {
        let objects = [
            pod("it", asking("3500m")),
            nearest,
            web("web-0", "b", "2"),
            web("web-1", "c", "2"),
        ];
        let first = verdict(&live(objects)).cures.remove(0);
        assert!(
            first.message.starts_with("move default/web-0 off b") && first.command.is_some(),
            "{first}"
        );
    }
}

#[test]
fn what_was_not_read_is_said_and_only_a_plain_dump_keeps_the_command() {
    let plain = the_move(&dump(crowded([])));
    assert_warns(&plain, "No disruption budgets were read");
    assert!(plain.command.is_some());

    let mut refused = dump(crowded([]));
    refused.cover(Kind::PodDisruptionBudget, Coverage::Refused);
    let mut elsewhere = dump(crowded([]));
    elsewhere.cover(Kind::PodDisruptionBudget, Coverage::Some);
    elsewhere.only_namespace = Some("other".into());
    let old = reopened(&live(crowded([])), 2);
    for (cluster, reason) in [
        (refused, "may not list"),
        (elsewhere, "may not list"),
        (old, "old snapshot"),
    ] {
        let cure = the_move(&cluster);
        assert_warns(&cure, reason);
        assert_eq!(cure.command, None);
    }

    let cluster = live([stuck("3"), web("web-0", "a", "2")]);
    let partly = Explainer::new(&cluster, &known())
        .with_pods_only_of(&["a".into(), "c".into()])
        .explain(Subject::Pod(&cluster.pods[0]), Detail::Summary);
    assert_warns(&cure(&partly, "move "), "another ready pod was not read");
}

#[test]
fn a_move_names_the_data_that_it_loses() {
    let scratch = json!({"spec": {"volumes": [{"name": "cache", "emptyDir": {}}]}});
    let cure = the_move(&live(crowded([with(web("web-0", "a", "2"), scratch)])));
    assert_warns(&cure, "emptyDir");
    assert!(cure.command.is_some());
}

#[test]
fn a_name_cannot_lead_an_eviction_to_another_url() {
    let cluster = live([stuck("3"), web("../x?y", "a", "2"), web("web-1", "b", "2")]);
    assert_eq!(the_move(&cluster).command, None);
}

#[test]
fn a_priority_gets_a_command_only_if_any_victim_of_the_scheduler_may_go() {
    let priority = |others: Vec<Value>| {
        let pods = [
            replicas(Kind::DaemonSet, 1, asking("1")),
            web("web-0", "a", "2"),
            web("web-1", "b", "2"),
        ];
        cure(
            &verdict(&live(pods.into_iter().chain(others))),
            "give it a higher priority",
        )
    };
    assert!(priority(vec![web("web-2", "a", "2")]).command.is_some());

    let protected = annotated(web("web-2", "a", "2"), "karpenter.sh/do-not-disrupt", "true");
    let job = owned(hog("job", "a", "2"), Kind::Job, "migrate");
    for (bystander, reason) in [(protected, "do-not-disrupt"), (job, "can fail the Job")] {
        let cure = priority(vec![bystander]);
        assert_warns(&cure, reason);
        assert_eq!(cure.command, None);
    }
}
