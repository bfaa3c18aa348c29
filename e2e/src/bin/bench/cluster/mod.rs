//! A seeded cluster of any size, shaped like one in production: 30 pods a node, owned by DaemonSets,
//! Deployments, StatefulSets and Jobs, with volumes, Services, and some pods that are stuck.

mod bulk;
mod pending;
mod storage;
mod workload;

use anyhow::Result;
use fastrand::Rng;
use serde_json::{Value, json};
use zonewise_builders::api_version;
use zonewise_e2e::{BETA, EBS_KEY, Node, REGION, ZONE, ZONE_ID, fleet};

pub use pending::NARROWED;
use workload::Workload;

pub const PODS_PER_NODE: usize = 30;
const DAEMONS: [&str; 3] = ["aws-node", "kube-proxy", "ebs-csi-node"];
const ZONES: [&str; 3] = ["us-east-1a", "us-east-1b", "us-east-1c"];
const POOLS: [&str; 8] = [
    "general", "general", "general", "general", "memory", "memory", "batch", "gpu",
];
const TEAMS: usize = 40;
const CREATED: &str = "2026-03-14T09:26:53Z";

pub struct Cluster {
    pub nodes: Vec<Node>,
    /// How many pending pods there are, each like no other.
    pub pending: usize,
    /// How many more there are that are alike.
    pub twins: usize,
    pub pods_per_node: usize,
    /// Leaves pods at 1.3 KB, as a small API server cannot cache 150,000 of real size.
    pub has_slim_pods: bool,
    /// One for each Deployment and StatefulSet.
    pub has_budgets: bool,
}

/// Hands objects over one by one: the largest cluster does not fit in memory as JSON values.
struct Builder<'a> {
    rng: Rng,
    nodes: usize,
    has_slim_pods: bool,
    sink: &'a mut dyn FnMut(Value),
}

impl Cluster {
    /// There are 100 different pending pods, but no more than two a node.
    pub fn new(nodes: usize) -> Self {
        Self {
            nodes: fleet(nodes),
            pending: (2 * nodes).min(100),
            twins: 0,
            pods_per_node: PODS_PER_NODE,
            has_slim_pods: false,
            has_budgets: false,
        }
    }

    /// Nothing more reaches the sink once it has failed.
    pub fn generate(&self, mut sink: impl FnMut(Value) -> Result<()>) -> Result<()> {
        let mut outcome = Ok(());
        self.build(&mut |object| {
            if outcome.is_ok() {
                outcome = sink(object);
            }
        });
        outcome
    }

    fn build(&self, sink: &mut dyn FnMut(Value)) {
        let mut out = Builder {
            rng: Rng::with_seed(1),
            nodes: self.nodes.len(),
            has_slim_pods: self.has_slim_pods,
            sink,
        };
        for team in 0..TEAMS {
            out.emit(
                "Namespace",
                json!({"metadata": {"name": team_namespace(team)}, "status": {"phase": "Active"}}),
            );
        }
        storage::classes_and_driver(&mut out);
        for (index, node) in self.nodes.iter().enumerate() {
            out.emit("Node", labelled(node, index));
            storage::csi_node(&mut out, node.name());
        }
        for name in DAEMONS {
            Workload::daemon(name, &mut out).emit(&mut out);
        }

        let mut left = self.nodes.len() * (self.pods_per_node - DAEMONS.len());
        let mut apps = 0;
        while left > 0 {
            let workload = Workload::random(apps, left, &mut out);
            left -= workload.replicas;
            apps += 1;
            workload.emit(&mut out);
            if self.has_budgets {
                workload.budget(&mut out);
            }
        }
        for index in 0..self.pending {
            pending::emit(index, apps, &mut out);
        }
        for index in 0..self.twins {
            pending::emit_twin(index, &mut out);
        }
    }
}

impl Builder<'_> {
    /// Completes an object as the API server would, and returns a reference to it as an owner.
    fn emit(&mut self, kind: &str, mut object: Value) -> Value {
        let (uid, api_version) = (self.uid(), api_version(kind));
        object["apiVersion"] = api_version.into();
        object["kind"] = kind.into();
        let metadata = &mut object["metadata"];
        metadata["uid"] = uid.clone().into();
        metadata["creationTimestamp"] = CREATED.into();
        metadata["resourceVersion"] = self.rng.u32(1_000_000..).to_string().into();
        let owner = json!({"apiVersion": api_version, "kind": kind, "name": metadata["name"], "uid": uid, "controller": true});
        if kind == "Pod" && !self.has_slim_pods {
            bulk::add_to(&mut object, &mut self.rng);
        }
        (self.sink)(object);
        owner
    }

    fn uid(&mut self) -> String {
        let hex = format!("{:032x}", self.rng.u128(..));
        [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn one_in(&mut self, odds: u32) -> bool {
        self.rng.u32(..odds) == 0
    }
}

fn team_namespace(app: usize) -> String {
    format!("team-{}", app % TEAMS)
}

fn app_name(app: usize) -> String {
    format!("app-{app}")
}

/// These two follow [`fleet`].
fn node_name(index: usize) -> String {
    format!("node-{index:05}")
}

fn node_zone(index: usize) -> &'static str {
    ZONES[index % ZONES.len()]
}

fn labelled(node: &Node, index: usize) -> Value {
    let (zone, pool) = (node_zone(index), POOLS[index % POOLS.len()]);
    let labels = [
        (ZONE, zone),
        (BETA, zone),
        (EBS_KEY, zone),
        (ZONE_ID, node.zone_id()),
        (REGION, "us-east-1"),
        ("pool", pool),
    ];
    let mut node = labels
        .iter()
        .fold(node.clone(), |node, (key, value)| node.label(key, value))
        .json();
    if pool == "gpu" {
        node["spec"]["taints"] = json!([{"key": "nvidia.com/gpu", "effect": "NoSchedule"}]);
    }
    if index % 97 == 96 {
        node["spec"]["unschedulable"] = true.into();
    }
    for field in ["capacity", "allocatable"] {
        node["status"][field]["cpu"] = "16".into();
        node["status"][field]["memory"] = if pool == "memory" { "128Gi" } else { "64Gi" }.into();
    }
    node
}
