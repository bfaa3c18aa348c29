//! An object under construction, and the random values that features draw on.

use fastrand::Rng;
use serde_json::{Value, json};
pub use zonewise_builders::keys::*;
use zonewise_builders::read;
pub use zonewise_builders::{EBS, ZONES, requirement};

pub const BETA_REGION: &str = "failure-domain.beta.kubernetes.io/region";
/// A driver that attaches only a few volumes to a node.
pub const SCARCE_DRIVER: &str = "scarce.csi.example.com";

/// A driver that reports its capacity.
pub const TRACKED_DRIVER: &str = "tracked.csi.example.com";

pub type Feature = (&'static str, fn(&mut Draft));

#[derive(Clone, Copy)]
pub struct World {
    pub nodes: usize,
    /// Whether the standard zone label holds IDs.
    pub holds_ids: bool,
}

pub struct Draft {
    pub object: Value,
    /// What the object needs beside it: claims, volumes, classes, other pods.
    pub companions: Vec<Value>,
    pub features: Vec<&'static str>,
    pub world: World,
    pub rng: Rng,
}

impl Draft {
    pub fn new(object: Value, world: World, rng: Rng) -> Self {
        Self {
            object,
            companions: Vec::new(),
            features: Vec::new(),
            world,
            rng,
        }
    }

    pub fn pod(name: &str, world: World, rng: Rng) -> Self {
        let mut draft = Self::new(Value::Null, world, rng);
        draft.object = json!({
            "apiVersion": "v1", "kind": "Pod",
            "metadata": {
                "name": name, "namespace": draft.pick(&["shop", "shop", "shop", "lake"]),
                "labels": {"app": draft.app(), "rev": draft.pick(&["1", "2"])},
            },
            "spec": {"containers": [{"name": "main", "image": "app"}]},
        });
        draft
    }

    pub fn apply(&mut self, (name, edit): Feature) {
        self.features.push(name);
        edit(self);
    }

    pub fn into_objects(mut self) -> Vec<Value> {
        self.companions.insert(0, self.object);
        self.companions
    }

    pub fn name(&self) -> String {
        read::name(&self.object).to_owned()
    }

    pub fn namespace(&self) -> &str {
        read::namespace(&self.object)
    }

    /// `name` in this object's namespace, as the builders take it.
    pub fn beside(&self, name: &str) -> String {
        format!("{}/{name}", self.namespace())
    }

    pub fn spec(&mut self, addition: impl FnOnce(&mut Self) -> Value) {
        let addition = addition(self);
        merge(&mut self.object["spec"], addition);
    }

    pub fn container(&mut self, addition: impl FnOnce(&mut Self) -> Value) {
        let addition = addition(self);
        merge(&mut self.object["spec"]["containers"][0], addition);
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    pub fn app(&mut self) -> &'static str {
        self.pick(&["web", "db", "cache"])
    }

    pub fn pool(&mut self) -> &'static str {
        self.pick(&["general", "general", "batch"])
    }

    pub fn node(&mut self) -> String {
        format!("node-{}", self.rng.usize(..self.world.nodes))
    }

    pub fn zone_name(&mut self) -> &'static str {
        self.pick(&ZONES).0
    }

    pub fn zone_id(&mut self) -> &'static str {
        self.pick(&ZONES).1
    }

    /// A value for the standard zone label: now and then in the style that this cluster does not use.
    pub fn zone(&mut self) -> &'static str {
        if self.world.holds_ids == (self.rng.u8(..10) > 0) {
            self.zone_id()
        } else {
            self.zone_name()
        }
    }

    /// One or two different values for the standard zone label.
    pub fn zones(&mut self) -> Vec<&'static str> {
        let mut zones = vec![self.zone(), self.zone()];
        zones.dedup();
        zones
    }
}

/// Merges maps, appends to lists and replaces the rest, so that features add up.
pub fn merge(target: &mut Value, addition: Value) {
    match (target, addition) {
        (Value::Object(target), Value::Object(addition)) => {
            for (key, value) in addition {
                merge(target.entry(key).or_insert(Value::Null), value);
            }
        }
        (Value::Array(target), Value::Array(addition)) => target.extend(addition),
        (target, addition) => *target = addition,
    }
}

/// A node selector term whose requirements must all hold.
pub fn term(requirements: &[Value]) -> Value {
    json!({"matchExpressions": requirements})
}
