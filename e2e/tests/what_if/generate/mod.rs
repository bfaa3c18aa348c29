//! A small cluster and the changes to it, from a seed.
//!
//! Names hold the seed, so that what a controller remembers of one scenario cannot reach the next.

mod changes;
mod inert;
mod placement;
mod workload;

use fastrand::Rng;
use serde_json::{Value, json};
use zonewise_builders::priority_class;
use zonewise_e2e::{EBS_KEY, Node};

pub use changes::Change;
use workload::Workload;

const ZONES: [&str; 3] = ["us-east-1a", "us-east-1b", "us-east-1c"];
const POOL: &str = "pool";
const PRIORITIES: [(&str, i32); 2] = [("medium", 100), ("high", 1000)];

pub struct Scenario {
    pub nodes: Vec<Value>,
    pub objects: Vec<Value>,
    /// Its configuration comes once the pods run.
    pub webhook: Option<Value>,
    pub changes: Vec<Change>,
}

impl Scenario {
    /// The same cluster, and an upgrade in place of its changes.
    pub fn upgrade(seed: u64) -> Self {
        let scenario = Self::generate(seed);
        Self {
            changes: vec![changes::replace(&mut Dice(Rng::with_seed(seed)), &scenario.nodes)],
            ..scenario
        }
    }

    pub fn generate(seed: u64) -> Self {
        let mut dice = Dice(Rng::with_seed(seed));
        let mut workloads: Vec<Workload> = Vec::new();
        for index in 0..dice.pick(&[3, 4, 5, 6]) {
            let workload = Workload::generate(&mut dice, format!("s{seed}-app-{index}"), &workloads);
            workloads.push(workload);
        }
        let webhook = dice.chance(25).then(|| webhook(&mut dice, &workloads[0]));
        let nodes = nodes(&mut dice, seed, &workloads);
        let changes = changes::generate(&mut dice, &format!("s{seed}-new"), &nodes, &workloads);

        let mut objects: Vec<Value> = workloads.iter().map(Workload::json).collect();
        for workload in &workloads {
            objects.extend(workload.budgets(&mut dice));
        }
        Self {
            nodes,
            objects,
            webhook,
            changes,
        }
    }
}

/// One that fails closed, and that `server` serves.
fn webhook(dice: &mut Dice, server: &Workload) -> Value {
    let mut configuration = zonewise_builders::webhook("default", &server.name);
    let webhook = &mut configuration["webhooks"][0];
    if dice.chance(50) {
        webhook["objectSelector"] =
            json!({"matchExpressions": [{"key": "app", "operator": "NotIn", "values": [server.name]}]});
    }
    if dice.chance(15) {
        webhook["rules"][0]["resources"] = json!(["pods", "pods/eviction"]);
    }
    configuration
}

pub fn priority_classes() -> [Value; 2] {
    PRIORITIES.map(|(name, value)| priority_class(name, value))
}

/// Every zone has a node. A tight cluster has little more CPU than its workloads ask for.
fn nodes(dice: &mut Dice, seed: u64, workloads: &[Workload]) -> Vec<Value> {
    let count = dice.pick(&[4, 5, 6, 7, 8, 9]);
    let demand: usize = workloads
        .iter()
        .map(|workload| workload.total_millicpus(count))
        .sum();
    let room_in_percent = if dice.chance(35) {
        dice.pick(&[110, 130, 160])
    } else {
        dice.pick(&[300, 500, 800])
    };
    let share = demand * room_in_percent / 100 / count;
    let is_even = dice.chance(60);

    let mut nodes = Vec::new();
    for index in 0..count {
        let zone = if is_even || index < ZONES.len() {
            ZONES[index % ZONES.len()]
        } else {
            dice.pick(&ZONES)
        };
        let pool = if index == 0 || dice.chance(65) {
            "general"
        } else {
            "batch"
        };
        let node = Node::ec2(&format!("s{seed}-node-{index}"), zone).labelled();
        let mut node = node.label(EBS_KEY, zone).label(POOL, pool).json();
        let millicpus = (share * dice.pick(&[80, 100, 100, 120]) / 100)
            .next_multiple_of(500)
            .max(1000);
        for field in ["capacity", "allocatable"] {
            node["status"][field]["cpu"] = format!("{millicpus}m").into();
        }
        nodes.push(node);
    }
    nodes
}

#[test]
fn each_modelled_field_of_a_workload_and_a_budget_is_drawn() {
    use zonewise_model::fields::{BUDGET_SPEC, Class, WORKLOAD_SPEC};
    let mut objects = Vec::new();
    for scenario in (0..1000).map(Scenario::generate) {
        objects.extend(scenario.objects);
        objects.extend(scenario.changes.into_iter().filter_map(|change| match change {
            Change::Apply(workload) => Some(workload),
            _ => None,
        }));
    }
    let modelled = WORKLOAD_SPEC
        .iter()
        .chain(BUDGET_SPEC)
        .filter(|(class, _)| matches!(class, Class::Modelled));
    for name in modelled.flat_map(|(_, names)| *names) {
        assert!(
            objects.iter().any(|object| !object["spec"][name].is_null()),
            "no scenario has {name}"
        );
    }
}

struct Dice(Rng);

impl Dice {
    fn chance(&mut self, percent: u8) -> bool {
        self.0.u8(..100) < percent
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.0.usize(..choices.len())].clone()
    }
}
