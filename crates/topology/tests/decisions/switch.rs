use serde_json::{Value, json};
use zonewise_builders::*;
use zonewise_model::Style::{Id, Name};
use zonewise_model::keys::{BETA, EBS_ZONE, KARPENTER_POOL, ZONE, ZONE_ID};
use zonewise_model::state::ControllerState;
use zonewise_model::{EBS_DRIVER, Kind, Zone};
use zonewise_topology::labelling::Survey;
use zonewise_topology::switch::{self, Plan, Request, Rule, Verdict};

use crate::build::*;

pub fn plan_with(
    known: &ControllerState,
    request: &Request,
    objects: impl IntoIterator<Item = Value>,
) -> Plan {
    let read = [
        json!({"apiVersion": "v1", "kind": "PodList", "items": []}),
        json!({"apiVersion": "storage.k8s.io/v1", "kind": "CSINodeList", "items": []}),
    ];
    let cluster = cluster([node("a", A)].into_iter().chain(read).chain(objects));
    switch::plan(&cluster, &Survey::new(&cluster.nodes, known), request)
}

pub fn plan(objects: impl IntoIterator<Item = Value>) -> Plan {
    plan_with(&known(), &Request::to(Id), objects)
}

/// Each finding as `rule object when`.
pub fn found(plan: &Plan) -> Vec<String> {
    plan.findings
        .iter()
        .map(|finding| {
            format!(
                "{} {} {}",
                finding.rule.as_str(),
                finding.object,
                finding.when.as_str()
            )
        })
        .collect()
}

pub fn in_a() -> Value {
    json!({"nodeSelector": {ZONE: A}})
}

fn switched() -> Value {
    labelled(node("a", A), json!({ZONE: id(A)}))
}

#[test]
fn every_kind_of_template_counts_and_all_but_a_job_get_a_command() {
    for kind in Kind::WORKLOADS {
        let plan = plan([scaled(workload(kind, "w", in_a()), 0)]);
        let when = if kind == Kind::DaemonSet {
            "now"
        } else {
            "reschedule"
        };
        assert_eq!(found(&plan), [format!("node-selector {kind}/default/w {when}")]);
        assert_eq!(plan.findings[0].command.is_some(), kind != Kind::Job);
    }
}

#[test]
fn old_pods_block_under_their_owner_but_history_does_not() {
    let set = |replicas| {
        owned(
            scaled(workload(Kind::ReplicaSet, "web-1", in_a()), replicas),
            Kind::Deployment,
            "web",
        )
    };
    let old = owned(bound_pod("web-1-x", "a", in_a()), Kind::ReplicaSet, "web-1");
    let cured = workload(Kind::Deployment, "web", json!({}));
    assert_eq!(
        found(&plan([cured.clone(), set(1), old.clone()])),
        ["node-selector Deployment/default/web restart"]
    );
    assert_eq!(
        plan([cured, set(0), with_status(old, json!({"phase": "Succeeded"}))]).verdict,
        Verdict::Safe
    );
}

#[test]
fn a_wider_reach_blocks_as_a_narrower_one_does() {
    for terms in [
        json!([term(ZONE, "NotIn", &[A])]),
        json!([term(ZONE, "In", &[id(C)])]),
        json!([term(ZONE, "In", &[A]), term("pool", "In", &["x"])]),
    ] {
        assert_eq!(
            plan([pod("p", node_affinity(terms.clone()))]).verdict,
            Verdict::Blocked,
            "{terms}"
        );
    }
    for terms in [
        json!([term(ZONE, "In", &[A, id(A)])]),
        json!([term(ZONE, "Exists", &[])]),
        json!([term(ZONE, "In", &[A]), term(ZONE_ID, "In", &[id(A)])]),
    ] {
        assert_eq!(
            plan([pod("p", node_affinity(terms.clone()))]).verdict,
            Verdict::Safe,
            "{terms}"
        );
    }
}

#[test]
fn volumes_block_by_what_the_scheduler_and_the_kubelet_read() {
    let in_tree = with_spec(volume("old", BETA, &[A]), json!({"awsElasticBlockStore": {}}));
    let migrated = with(
        csi_node("a", "x", &[]),
        json!({"metadata": {"annotations": {"storage.alpha.kubernetes.io/migrated-plugins": "kubernetes.io/aws-ebs"}}}),
    );
    let plan = plan([
        labelled(node("a", A), json!({BETA: A})),
        volume("idle", ZONE, &[C]),
        volume("own-key", EBS_ZONE, &[A]),
        labelled(
            object(Kind::PersistentVolume, "tagged", json!({})),
            json!({BETA: A}),
        ),
        in_tree,
        migrated,
        bound_pod("p", "a", ephemeral()),
        bound_claim("p-scratch", "scratch"),
        volume("scratch", ZONE, &[A]),
        class("Immediate", &[B]),
    ]);
    let expected = [
        "storage-class StorageClass/fast new-volume",
        "volume-affinity PersistentVolume/idle reschedule",
        "volume-affinity PersistentVolume/scratch restart",
        "volume-label PersistentVolume/tagged reschedule",
    ];
    assert_eq!(found(&plan), expected);
}

#[test]
fn a_zone_that_only_a_volume_names_still_blocks() {
    let unaided = |zones: &[&str]| {
        plan_with(
            &ControllerState::default(),
            &Request::to(Id),
            [volume("pv", ZONE, zones)],
        )
        .verdict
    };
    assert_eq!(unaided(&[C]), Verdict::Blocked);
    assert_eq!(unaided(&[C, id(C)]), Verdict::Incomplete);
}

#[test]
fn across_accounts_the_cure_selects_on_the_id_key() {
    let mut known = known();
    known.zones.extend([Zone::new(A, id(B)), Zone::new(B, id(A))]);
    let listed = plan_with(
        &known,
        &Request::to(Id),
        [workload(
            Kind::Deployment,
            "w",
            node_affinity(json!([term(ZONE, "In", &[A, id(A)])])),
        )],
    );
    assert!(listed.findings[0].command.as_ref().unwrap().contains(ZONE_ID));
}

#[test]
fn a_pair_that_only_a_node_holds_counts_too() {
    let of_another_account = labelled(node("b", A), json!({ZONE_ID: id(B)}));
    assert_eq!(
        plan([of_another_account, volume("pv", ZONE, &[A, id(A)])]).verdict,
        Verdict::Blocked
    );
}

#[test]
fn known_drivers_and_karpenter_block_the_way_to_ids_and_never_the_way_back() {
    let addons = [
        object(Kind::CSIDriver, EBS_DRIVER, json!({})),
        object(Kind::NodePool, "spot", json!({})),
    ];
    assert_eq!(
        found(&plan(addons.clone())),
        [
            "csi-collision CSIDriver/ebs.csi.aws.com restart",
            "karpenter NodePool/spot now"
        ]
    );
    let back = |objects: Vec<Value>| plan_with(&known(), &Request::to(Name), objects).verdict;
    let on_karpenter = labelled(switched(), json!({KARPENTER_POOL: "spot"}));
    assert_eq!(
        back([&addons[..], &[on_karpenter, csi_node("a", EBS_DRIVER, &[ZONE])]].concat()),
        Verdict::Safe
    );
    assert_eq!(
        back(vec![switched(), csi_node("a", "disk.example.com", &[ZONE])]),
        Verdict::Blocked
    );
}

#[test]
fn custom_networking_blocks_until_each_config_is_copied() {
    let env = json!([{"name": "AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG", "value": "true"}, {"name": "ENI_CONFIG_LABEL_DEF", "value": ZONE}]);
    let cni = workload(
        Kind::DaemonSet,
        "kube-system/aws-node",
        json!({"containers": [{"env": env}]}),
    );
    let with_configs = |names: &[&str]| {
        plan(
            names
                .iter()
                .map(|name| object(Kind::ENIConfig, name, json!({})))
                .chain([cni.clone()]),
        )
        .verdict
    };
    assert_eq!(with_configs(&[A, B, id(A)]), Verdict::Blocked);
    assert_eq!(with_configs(&[A, B, id(A), id(B)]), Verdict::Safe);
}

#[test]
fn the_rest_only_warn() {
    let preferred = json!({"affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "preference": term(ZONE, "In", &[A])}]}}});
    let by_kubelet =
        json!([{"manager": "kubelet", "fieldsV1": {"f:metadata": {"f:labels": {format!("f:{ZONE}"): {}}}}}]);
    let plan = plan([
        with(node("a", A), json!({"metadata": {"managedFields": by_kubelet}})),
        pod(
            "p",
            with(
                preferred,
                json!({"topologySpreadConstraints": [{"maxSkew": 1, "topologyKey": ZONE}]}),
            ),
        ),
        workload(
            Kind::Deployment,
            "scaler",
            json!({"containers": [{"image": "example.com/cluster-autoscaler:v1.33.0"}]}),
        ),
        manifest(Kind::Service, "s", json!({"trafficDistribution": "PreferClose"})),
        csi_node("a", EBS_DRIVER, &[EBS_ZONE]),
    ]);
    let rules: Vec<_> = plan
        .findings
        .iter()
        .map(|finding| finding.rule.as_str())
        .collect();
    assert_eq!(
        rules,
        [
            "autoscaler",
            "csi-upgrade",
            "endpoint-slices",
            "kubelet-labels",
            "mixed-spread",
            "preferred-affinity"
        ]
    );
    assert_eq!(plan.verdict, Verdict::Safe);
}

#[test]
fn what_could_not_be_checked_is_never_safe() {
    let hybrid = with_spec(node("h", A), json!({"providerID": "eks-hybrid:///us-east-1/c/h"}));
    for gap in [
        hybrid,
        labelled(node("wrong", A), json!({ZONE: B})),
        object(Kind::Node, "clueless", json!({})),
        pod("p", using("absent")),
        bound_claim("c", "absent"),
        owned(pod("p", json!({})), Kind::StatefulSet, "absent"),
    ] {
        assert_eq!(plan([gap.clone()]).verdict, Verdict::Incomplete, "{gap}");
        assert_eq!(plan([gap, volume("pv", ZONE, &[A])]).verdict, Verdict::Blocked);
    }
}

#[test]
fn an_accepted_rule_no_longer_holds() {
    let request = Request {
        accepted: vec![Rule::VolumeAffinity],
        ..Request::to(Id)
    };
    assert_eq!(
        plan_with(&known(), &request, [volume("pv", ZONE, &[A])]).verdict,
        Verdict::Safe
    );
    assert_eq!(
        plan_with(&known(), &request, [pod("p", in_a())]).verdict,
        Verdict::Blocked
    );
}

#[test]
fn the_audit_after_a_switch_minds_names_and_not_ids() {
    let audit = |zone| {
        plan_with(
            &known(),
            &Request {
                audit: true,
                ..Request::to(Id)
            },
            [switched(), volume("pv", ZONE, &[zone])],
        )
        .verdict
    };
    assert_eq!([audit(A), audit(id(A))], [Verdict::Blocked, Verdict::Safe]);
}
