//! Pods that Kubernetes shows to be stuck, whatever the model makes of them.

use serde_json::{Value, json};
use zonewise_builders::*;
use zonewise_diagnosis::{Answer, Verdict};
use zonewise_model::keys::{TEMPLATE_HASH, ZONE};
use zonewise_model::{Cluster, Coverage, Kind, Snapshot};

use crate::explain::*;

const MULTI_ATTACH: &str =
    "Multi-Attach error for volume \"disk\" Volume is already exclusively attached to one node";

/// It got the node `a` at noon, and uses the claim `data`.
fn patient() -> Value {
    starting(bound_pod("it", "a", using("data")), 0, "ContainerCreating")
}

fn disk() -> [Value; 2] {
    [csi_volume("disk", EBS, "10Gi"), bound_claim("data", "disk")]
}

fn attached_to(node: &str) -> Value {
    with_status(attachment("va", EBS, "disk", node), json!({"attached": true}))
}

/// Something that sets the input's clock.
fn now(minutes: u32) -> Value {
    with(
        namespace("clock"),
        json!({"metadata": {"creationTimestamp": minute(minutes)}}),
    )
}

fn warned(reason: &str, message: &str, others: impl IntoIterator<Item = Value>) -> Verdict {
    let objects = [patient(), warning(&patient(), reason, message)];
    verdict(&live(objects.into_iter().chain(disk()).chain(others)))
}

#[track_caller]
fn assert_stuck(verdict: &Verdict, rule: &str, quoted: &str) {
    assert_eq!(
        (verdict.verdict, rules(verdict)),
        (Answer::Fail, vec![rule]),
        "{:?}",
        verdict.cause
    );
    let is_quoted = verdict
        .evidence
        .iter()
        .any(|evidence| evidence.line().contains(quoted));
    assert!(is_quoted, "{quoted:?} is not in {:#?}", verdict.evidence);
}

#[test]
fn a_pod_that_is_starting_is_stuck_only_after_five_minutes() {
    let after = |minutes| explain([starting(running("it", "a"), 0, "ContainerCreating"), now(minutes)]);
    assert_eq!(after(4).verdict, Answer::Pass);
    assert_stuck(&after(5), "starting", "ContainerCreating");
}

#[test]
fn a_rolling_update_whose_old_pod_holds_the_volume_is_a_deadlock() {
    let of_revision = |pod, hash: &str| {
        owned(
            labelled(pod, json!({TEMPLATE_HASH: hash})),
            "ReplicaSet",
            &format!("web-{hash}"),
        )
    };
    let (old, new) = (
        of_revision(bound_pod("old", "b", using("data")), "1"),
        of_revision(patient(), "2"),
    );
    let event = warning(&new, "FailedAttachVolume", MULTI_ATTACH);
    let verdict = explain([old, new, event].into_iter().chain(disk()));
    assert_stuck(&verdict, "volume-held", "Multi-Attach");
    assert_cause(&verdict, "old pod old of its own rolling update");
    assert!(!cure(&verdict, "set strategy Recreate").is_proven);
}

#[test]
fn an_attachment_to_a_node_that_is_gone_shows_without_any_event() {
    let verdict = verdict(&live(
        [patient(), attached_to("gone"), now(30)]
            .into_iter()
            .chain(disk()),
    ));
    assert_stuck(&verdict, "volume-held", "gone");
    assert_warns(
        &cure(&verdict, "delete the VolumeAttachment va"),
        "two pods can write to one disk",
    );
}

#[test]
fn a_volume_on_a_dead_node_is_freed_only_once_that_is_off() {
    let verdict = warned(
        "FailedAttachVolume",
        MULTI_ATTACH,
        [unreachable(node("dead", A)), attached_to("dead")],
    );
    assert_stuck(&verdict, "volume-held", "NodeStatusUnknown");
    assert_warns(
        &cure(&verdict, "once dead is off, mark it"),
        "two pods can write to one disk",
    );
}

#[test]
fn a_disk_in_another_zone_than_its_volume_says_is_named() {
    let message = "AttachVolume.Attach failed for volume \"disk\" : InvalidVolume.ZoneMismatch: not in the same availability zone";
    let verdict = warned("FailedAttachVolume", message, []);
    assert_stuck(&verdict, "volume-zone", "ZoneMismatch");
    assert_warns(&cure(&verdict, "create the PersistentVolume again"), "Retain");
}

#[test]
fn a_warning_does_not_count_once_the_volume_has_been_attached() {
    let fresh = starting(bound_pod("it", "a", using("data")), 19, "ContainerCreating");
    let event = warning(&fresh, "FailedAttachVolume", MULTI_ATTACH);
    let verdict = explain([fresh, event, attached_to("a")].into_iter().chain(disk()));
    assert_eq!(verdict.verdict, Answer::Pass, "{:?}", verdict.cause);
}

#[test]
fn a_warning_of_an_earlier_pod_of_that_name_does_not_count() {
    let successor = with(
        starting(running("it", "a"), 19, "ContainerCreating"),
        json!({"metadata": {"uid": "new"}}),
    );
    let event = with(
        warning(&successor, "FailedMount", "no such disk"),
        json!({"involvedObject": {"uid": "old"}}),
    );
    assert_eq!(explain([successor, event]).verdict, Answer::Pass);
}

#[test]
fn no_address_points_to_the_subnet_of_the_zone() {
    let verdict = warned(
        "FailedCreatePodSandBox",
        "add cmd: failed to assign an IP address to container",
        [],
    );
    assert_stuck(&verdict, "no-address", "failed to assign");
    assert_cause(&verdict, A);
    assert_advises(&verdict, "add a subnet");
}

#[test]
fn a_volume_that_could_not_be_made_names_the_missing_right() {
    let claim = unbound_claim("data", "gp3");
    let message = "UnauthorizedOperation: the role is not authorized to perform: ec2:CreateVolume on it";
    let event = warning(&claim, "ProvisioningFailed", message);
    let verdict = explain([pod("it", using("data")), claim, storage_class("gp3", EBS), event]);
    assert_stuck(&verdict, "provisioning", "UnauthorizedOperation");
    assert_cause(&verdict, "lacks ec2:CreateVolume");
}

#[test]
fn a_stateful_sets_pod_terminates_for_ever_on_a_dead_node() {
    let pod = owned(deleted(running("it", "dead"), 6), "StatefulSet", "db");
    let verdict = explain([unreachable(node("dead", A)), pod, now(30)]);
    assert_stuck(&verdict, "terminating", "NodeStatusUnknown");
    assert_cause(&verdict, "does not replace it until it is gone");
    assert_warns(
        &cure(&verdict, "once dead is off, force-delete"),
        "two pods can write to one disk",
    );
}

#[test]
fn trouble_that_is_not_ours_is_quoted_and_gets_no_cure() {
    let secret = "MountVolume.SetUp failed for volume \"tls\" : secret \"tls\" not found";
    for (verdict, quoted) in [
        (
            explain([starting(running("it", "a"), 0, "ImagePullBackOff")]),
            "ImagePullBackOff",
        ),
        (
            explain([starting(running("it", "a"), 0, "CrashLoopBackOff")]),
            "CrashLoopBackOff",
        ),
        (warned("FailedMount", secret, []), "secret \"tls\" not found"),
    ] {
        assert_stuck(&verdict, "container", quoted);
        assert_cause(&verdict, "Placement is not the trouble");
        assert!(verdict.cures.is_empty());
    }
}

#[test]
fn a_pod_that_the_scheduler_has_refused_never_passes() {
    let verdict = explain([refused(
        pod("it", json!({})),
        "0/3 nodes are available: 3 cannot allocate all claims",
    )]);
    assert_stuck(&verdict, "scheduler-refused", "cannot allocate all claims");
}

#[test]
fn a_field_that_is_not_modelled_withholds_the_all_clear() {
    for spec in [
        json!({"resourceClaims": [{"name": "gpu", "resourceClaimName": "gpu"}]}),
        json!({"schedulingGroup": {"podGroupName": "gang"}}),
        json!({"fromALaterKubernetes": true}),
    ] {
        assert_eq!(
            explain([pod("it", spec.clone())]).verdict,
            Answer::Unknown,
            "{spec}"
        );
    }
    assert_eq!(
        explain([pod("it", json!({"dnsPolicy": "None"}))]).verdict,
        Answer::Pass
    );
}

#[test]
fn events_that_were_refused_withhold_it_from_a_pod_that_has_not_started() {
    let mut cluster = live([starting(running("it", "a"), 0, "ContainerCreating")]);
    cluster.coverage.insert(Kind::Event, Coverage::Refused);
    assert_eq!(verdict(&cluster).verdict, Answer::Unknown);
}

#[test]
fn a_snapshot_keeps_the_evidence_and_no_credentials() {
    let message =
        "MountVolume.SetUp failed for volume \"disk\" : mount -o username=me,password=hunter2 failed";
    let cluster = live(
        [patient(), warning(&patient(), "FailedMount", message)]
            .into_iter()
            .chain(disk()),
    );
    let saved = json!(Snapshot(&cluster)).to_string();
    assert!(!saved.contains("hunter2"), "{saved}");
    let reopened: Cluster = serde_json::from_str(&saved).unwrap();
    assert_stuck(&verdict(&reopened), "volume-mount", "MountVolume.SetUp failed");
}

#[test]
fn a_zone_that_is_down_is_said_first_and_gets_no_new_node() {
    let shifted = tainted(node("c", C), "eks-arc-zonal-shift/impaired-zone");
    for (lost, words) in [(unreachable(node("c", C)), "is down"), (shifted, "zonal shift")] {
        let pinned = pod("it", json!({"nodeSelector": {ZONE: C}}));
        let pool = [node_pool("p", json!({})), node_class(&[A, B, C])];
        let verdict = verdict(&cluster([node("a", A), lost, pinned].into_iter().chain(pool)));
        let message = verdict.cause.as_ref().unwrap().message();
        assert!(message.split('.').next().unwrap().contains(words), "{message}");
        let is_for_a_node =
            |line: &String| line.contains("add a node") || line.contains("wait for Karpenter");
        assert!(!verdict.advice.iter().any(is_for_a_node), "{:#?}", verdict.advice);
    }
}
