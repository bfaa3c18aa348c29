//! Workloads for the real controllers, each with a namespace and nodes of its own.
//!
//! A workload's pods are alike and have one rule about each other at most, so the number that bind does not
//! depend on the order in which they do.

use fastrand::Rng;
use serde_json::{Value, json};
use zonewise_builders::{csi_node, manifest, namespace, pod_anti_affinity};
use zonewise_e2e::Node;

use super::draft::*;
use super::resources::requests;
use super::storage::with;
use super::{Deck, policies};

/// Keeps each workload to its own nodes.
const CASE: &str = "example.com/case";
const TEMPLATE_HASH: &str = "pod-template-hash";
pub const DAEMON_SET: &str = "DaemonSet";
const ONLY_THE_IMAGE: &str = "rollout: only the image changes";

pub struct Case {
    pub workload: Value,
    /// The revision that runs before `workload` is rolled out.
    pub predecessor: Option<Value>,
    /// Its namespace comes first.
    pub surroundings: Vec<Value>,
    pub features: Vec<&'static str>,
}

impl Case {
    /// The model holds no images, so it takes the new ReplicaSet to show that such a rollout has begun.
    pub fn changes_only_the_image(&self) -> bool {
        self.features.contains(&ONLY_THE_IMAGE)
    }
}

/// A draft's object is the workload's pod. Its first companion is the workload, with no template yet.
const KINDS: &[Feature] = &[
    ("Deployment", |d| replicated(d, "Deployment", json!({}))),
    (DAEMON_SET, |d| {
        workload(d, DAEMON_SET, json!({"selector": own_kind()}))
    }),
    ("Job", |d| {
        d.spec(|_| json!({"restartPolicy": "Never"}));
        workload(d, "Job", json!({}));
    }),
    ("StatefulSet: of the default class", |d| {
        stateful_set(d, "OrderedReady", None)
    }),
    ("StatefulSet: in parallel, of the default class", |d| {
        stateful_set(d, "Parallel", None)
    }),
    ("StatefulSet: of a named class", |d| {
        stateful_set(d, "OrderedReady", Some(policies::OLDER_DEFAULT))
    }),
];

const RULES: &[Feature] = &[
    ("no rule", |_| {}),
    ("one to a host", |d| repel(d, json!({}))),
    ("one to a zone", |d| repel(d, json!({"topologyKey": ZONE}))),
    ("spread over zones", |d| spread(d, json!({}))),
    ("spread over hosts, by revision", |d| {
        let keys = [
            TEMPLATE_HASH,
            "controller-revision-hash",
            "batch.kubernetes.io/job-name",
        ];
        spread(d, json!({"topologyKey": HOSTNAME, "matchLabelKeys": keys}));
    }),
    ("a host port", super::resources::host_port),
];

/// Each gives the rule of both revisions. Every node holds one old pod, so any of them may go first.
const ROLLOUTS: &[Feature] = &[
    ("rollout: one to a host", |d| repel(d, json!({}))),
    ("rollout: one of a revision to a host", |d| {
        repel(d, json!({"matchLabelKeys": [TEMPLATE_HASH]}))
    }),
    ("rollout: spread by revision", |d| {
        spread(
            d,
            json!({"topologyKey": HOSTNAME, "matchLabelKeys": [TEMPLATE_HASH]}),
        );
    }),
    ("rollout: no room for two", |d| {
        d.container(|_| requests(json!({"cpu": "3"})))
    }),
];

/// With leave to stop an old pod, such a rollout goes on only as fast as its ReplicaSet tries again.
const ROLLOUT_UNDER_QUOTA: Feature = ("rollout: a quota with no room to surge", |d| {
    let hard = json!({"pods": d.world.nodes.to_string()});
    policies::quota(d, json!({"hard": hard}));
});

pub struct Workloads {
    rng: Rng,
    kinds: Deck,
    rules: Deck,
    policies: Deck,
}

impl Workloads {
    pub fn new(seed: u64) -> Self {
        Self {
            rng: Rng::with_seed(seed),
            kinds: Deck::new(KINDS.to_vec()),
            rules: Deck::new(RULES.to_vec()),
            policies: Deck::new(policies::FEATURES.to_vec()),
        }
    }

    /// A new workload for each policy, and each rollout with and without leave to stop an old pod first.
    pub fn round(&mut self) -> Vec<Case> {
        let mut cases = Vec::new();
        for _ in policies::FEATURES {
            cases.push(self.new_workload(cases.len()));
        }
        for rollout in ROLLOUTS {
            for max_unavailable in [0, 1] {
                cases.push(self.rollout(cases.len(), *rollout, max_unavailable));
            }
        }
        cases.push(self.rollout(cases.len(), ROLLOUT_UNDER_QUOTA, 0));
        cases
    }

    fn draft(&mut self, number: usize) -> Draft {
        let namespace = format!("case-{number}");
        let pod = json!({
            "metadata": {"name": "app", "namespace": namespace, "labels": own_kind()["matchLabels"]},
            "spec": {"containers": [{"name": "main", "image": "app"}], "nodeSelector": {CASE: namespace}},
        });
        Draft::new(
            pod,
            World {
                nodes: self.rng.usize(2..=4),
                holds_ids: false,
            },
            self.rng.fork(),
        )
    }

    fn new_workload(&mut self, number: usize) -> Case {
        let mut d = self.draft(number);
        for deck in [&mut self.kinds, &mut self.rules, &mut self.policies] {
            d.apply(deck.deal(&mut self.rng));
        }
        for index in 0..d.world.nodes {
            let node = varied_node(&mut d, index);
            d.companions.push(node);
        }
        into_case(d)
    }

    fn rollout(&mut self, number: usize, rollout: Feature, max_unavailable: u8) -> Case {
        let mut d = self.draft(number);
        let strategy = json!({"rollingUpdate": {"maxSurge": 1, "maxUnavailable": max_unavailable}});
        let spec = json!({"replicas": d.world.nodes, "strategy": strategy});
        replicated(&mut d, "Deployment", spec);
        d.apply(rollout);
        for index in 0..d.world.nodes {
            d.companions.push(node(&d, index).json());
        }
        let mut case = into_case(d);
        case.predecessor = Some(case.workload.clone());
        case.workload["spec"]["template"]["spec"]["containers"][0]["image"] = "app:2".into();
        if self.rng.bool() {
            case.workload["spec"]["template"]["metadata"]["labels"]["version"] = "2".into();
        } else {
            case.features.push(ONLY_THE_IMAGE);
        }
        case
    }
}

fn into_case(mut d: Draft) -> Case {
    let template = json!({"metadata": {"labels": d.object["metadata"]["labels"]}, "spec": d.object["spec"]});
    let workload = with(d.companions.remove(0), json!({"spec": {"template": template}}));
    d.companions.insert(0, namespace(d.namespace()));
    Case {
        workload,
        predecessor: None,
        surroundings: d.companions,
        features: d.features,
    }
}

fn node(d: &Draft, index: usize) -> Node {
    let name = format!("{}-node-{index}", d.namespace());
    Node::ec2(&name, ZONES[index % ZONES.len()].0)
        .labelled()
        .label(CASE, d.namespace())
}

/// The first node takes any pod that is small enough, so that most DaemonSets want one at least.
fn varied_node(d: &mut Draft, index: usize) -> Value {
    let mut node = node(d, index).label("pool", if index == 0 { "batch" } else { d.pool() });
    if index > 0 && d.rng.u8(..4) == 0 {
        node = node.taint("dedicated", "NoSchedule");
    }
    d.companions.push(csi_node(node.name(), EBS, &[ZONE]));
    let limit = json!({"count": d.pick(&[1, 2, 25])});
    super::storage::last_companion(d)["spec"]["drivers"][0]["allocatable"] = limit;
    let cordoned = index > 0 && d.rng.u8(..6) == 0;
    let cpu = d.pick(&["1", "2", "4"]);
    with(
        node.json(),
        json!({"spec": {"unschedulable": cordoned}, "status": {"allocatable": {"cpu": cpu}}}),
    )
}

fn own_kind() -> Value {
    json!({"matchLabels": {"app": "app"}})
}

fn workload(d: &mut Draft, kind: &str, spec: Value) {
    d.companions.push(manifest(kind, &d.beside(&d.name()), spec));
}

fn replicated(d: &mut Draft, kind: &str, spec: Value) {
    let usual = json!({"replicas": d.rng.u8(1..=5), "selector": own_kind()});
    workload(d, kind, with(usual, spec));
}

fn stateful_set(d: &mut Draft, policy: &str, class: Option<&str>) {
    let claim = json!({
        "metadata": {"name": "data"},
        "spec": {
            "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "10Gi"}},
            "storageClassName": class,
        },
    });
    replicated(
        d,
        "StatefulSet",
        json!({"podManagementPolicy": policy, "volumeClaimTemplates": [claim]}),
    );
}

fn repel(d: &mut Draft, changes: Value) {
    let term = with(
        json!({"topologyKey": HOSTNAME, "labelSelector": own_kind()}),
        changes,
    );
    d.spec(|_| pod_anti_affinity(term));
}

fn spread(d: &mut Draft, changes: Value) {
    let usual = json!({
        "topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": own_kind(),
    });
    d.spec(|_| json!({"topologySpreadConstraints": [with(usual, changes)]}));
}
