//! Seeded clusters that exercise every scheduling rule.
//!
//! A rule or a corner case is one [`Feature`]: a name and an edit. Features are dealt like cards, so a
//! short run already holds each of them, and a long one holds them in many combinations.

mod attachments;
mod draft;
mod neighbours;
mod nodes;
mod placement;
pub mod policies;
mod residents;
mod resources;
mod storage;
mod volumes;
mod workloads;

use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::{Value, json};
use zonewise_builders::{inert, labelled, manifest, namespace, object, read};

use draft::{Draft, Feature, World};
pub use draft::{EBS, HOSTNAME};
pub use storage::with;
pub use workloads::{Case, Workloads};

pub const PENDING_PER_CLUSTER: usize = 40;
const RESIDENTS_PER_NODE: usize = 3;

/// A pod takes at most one feature of a family: two of them could contradict each other.
const FAMILIES: &[&[Feature]] = &[
    placement::SELECTORS,
    placement::AFFINITIES,
    placement::TOLERATIONS,
    resources::PORTS,
    resources::REQUESTS,
    volumes::BOUND,
    volumes::UNBOUND,
    volumes::EPHEMERAL,
    attachments::WANTED,
    neighbours::SPREAD,
    neighbours::AFFINITY,
    neighbours::ANTI_AFFINITY,
];

/// These lead a pod but never join another feature, whose effect they would hide.
const LONERS: &[&[Feature]] = &[volumes::BROKEN];

pub struct Scenario {
    /// Everything in the cluster, pending pods included.
    pub objects: Vec<Value>,
    pub pending: Vec<PendingPod>,
    /// What the nodes and the pods already on them use.
    pub surroundings: Vec<&'static str>,
}

pub struct PendingPod {
    pub object: Value,
    pub features: Vec<&'static str>,
}

impl PendingPod {
    pub fn namespace(&self) -> &str {
        read::namespace(&self.object)
    }

    pub fn name(&self) -> &str {
        read::name(&self.object)
    }

    pub fn id(&self) -> String {
        format!("{}/{}", self.namespace(), self.name())
    }

    pub fn entry_in<'a>(&self, report: &'a Value) -> &'a Value {
        let mut entries = report["pods"].as_array().into_iter().flatten();
        entries
            .find(|entry| entry["pod"] == self.id())
            .unwrap_or_else(|| panic!("no entry for {}", self.id()))
    }

    /// Whether a successor would be judged like this pod, which is not so once it has claims of its own.
    pub fn is_replaceable(&self) -> bool {
        self.features
            .iter()
            .all(|name| !name.starts_with("ephemeral") || *name == volumes::EPHEMERAL_UNBOUND)
    }
}

pub fn feature_names() -> BTreeSet<&'static str> {
    let tables = FAMILIES
        .iter()
        .chain(LONERS)
        .chain(&[nodes::FEATURES, residents::FEATURES]);
    tables
        .flat_map(|table| table.iter().map(|(name, _)| *name))
        .collect()
}

/// What every scenario relies on, and none changes.
pub fn fixtures() -> Vec<Value> {
    let namespace = |name, team| labelled(namespace(name), json!({"team": team}));
    let kata = json!({"handler": "kata", "overhead": {"podFixed": {"cpu": "1", "memory": "1Gi"}}});
    let sandboxed = object("RuntimeClass", "sandboxed", kata);
    vec![
        namespace("shop", "web"),
        namespace("lake", "data"),
        sandboxed,
        manifest(
            "CSIDriver",
            draft::TRACKED_DRIVER,
            json!({"storageCapacity": true}),
        ),
    ]
}

pub struct Generator {
    rng: Rng,
    node_deck: Deck,
    resident_deck: Deck,
    pod_deck: Deck,
    /// The fields of no effect that have yet to be dealt.
    inert: Vec<(&'static str, Value)>,
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        Self {
            rng: Rng::with_seed(seed),
            node_deck: Deck::new(nodes::FEATURES.to_vec()),
            resident_deck: Deck::new(residents::FEATURES.to_vec()),
            inert: Vec::new(),
            pod_deck: Deck::new([FAMILIES, LONERS].concat().concat()),
        }
    }

    pub fn scenario(&mut self) -> Scenario {
        // Below 100 nodes the scheduler looks at all of them, whatever percentageOfNodesToScore says.
        let world = World {
            nodes: self.rng.usize(5..=12),
            holds_ids: self.rng.u8(..5) == 0,
        };
        let mut scenario = Scenario {
            objects: Vec::new(),
            pending: Vec::new(),
            surroundings: Vec::new(),
        };

        for index in 0..world.nodes {
            let mut node = nodes::plain(index, world, self.rng.fork());
            if self.rng.u8(..10) < 8 {
                node.apply(self.node_deck.deal(&mut self.rng));
            }
            scenario.surroundings.extend(&node.features);
            scenario.objects.extend(node.into_objects());
        }
        for index in 0..world.nodes * RESIDENTS_PER_NODE {
            let mut pod = residents::plain(&format!("resident-{index}"), world, self.rng.fork());
            if self.rng.u8(..10) < 6 {
                pod.apply(self.resident_deck.deal(&mut self.rng));
            }
            scenario.surroundings.extend(&pod.features);
            scenario.objects.extend(pod.into_objects());
        }
        for index in 0..PENDING_PER_CLUSTER {
            let pod = self.pending_pod(&format!("pending-{index}"), world);
            scenario.pending.push(PendingPod {
                object: pod.object.clone(),
                features: pod.features.clone(),
            });
            scenario.objects.extend(pod.into_objects());
        }
        scenario
    }

    fn pending_pod(&mut self, name: &str, world: World) -> Draft {
        let mut pod = Draft::pod(name, world, self.rng.fork());
        let lead = self.pod_deck.deal(&mut self.rng);
        pod.apply(lead);

        let mut others: Vec<_> = FAMILIES
            .iter()
            .filter(|family| family.iter().all(|(name, _)| *name != lead.0))
            .collect();
        self.rng.shuffle(&mut others);
        for family in others.into_iter().take(self.rng.usize(..=2)) {
            pod.apply(family[self.rng.usize(..family.len())]);
        }
        // The deck holds them all, so a short run has each. Two at once could contradict each other.
        if self.inert.is_empty() {
            self.inert = inert::pod_fields();
        }
        inert::set(
            &mut pod.object["spec"],
            self.inert.swap_remove(self.rng.usize(..self.inert.len())),
        );
        pod
    }
}

/// Deals every card once before it deals any again.
struct Deck {
    cards: Vec<Feature>,
    left: Vec<Feature>,
}

impl Deck {
    fn new(cards: Vec<Feature>) -> Self {
        Self {
            cards,
            left: Vec::new(),
        }
    }

    fn deal(&mut self, rng: &mut Rng) -> Feature {
        if self.left.is_empty() {
            self.left.clone_from(&self.cards);
        }
        self.left.swap_remove(rng.usize(..self.left.len()))
    }
}
