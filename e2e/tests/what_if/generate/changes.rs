//! What happens to a generated cluster.

use serde_json::Value;
use zonewise_builders::read::text;
use zonewise_e2e::{HOME, ec2};

use super::workload::{Kind, Workload};
use super::{Dice, POOL, ZONES, inert, placement};

pub enum Change {
    Scale {
        workload: Value,
        replicas: usize,
    },
    Apply(Value),
    /// `asked_as` is the zone's name or its ID.
    ZoneFails {
        name: &'static str,
        asked_as: &'static str,
    },
    NodesDeleted,
    Drain(Vec<String>),
    /// The nodes of the pool `general`, in the order in which they go.
    Replace(Vec<Value>),
}

impl Change {
    /// How to ask `what-if` about it.
    pub fn flags(&self) -> Vec<String> {
        match self {
            Self::Scale { workload, replicas } => vec![format!(
                "--scale={}/{}={replicas}",
                text(&workload["kind"]).to_lowercase(),
                text(&workload["metadata"]["name"])
            )],
            Self::Apply(_) => vec!["--apply=-".to_owned()],
            Self::ZoneFails { asked_as, .. } => vec![format!("--zone-fails={asked_as}")],
            Self::Replace(_) => vec![format!("--replace={POOL}=general")],
            Self::NodesDeleted => vec!["--nodes-deleted".to_owned()],
            Self::Drain(nodes) => nodes.iter().map(|node| format!("--drain={node}")).collect(),
        }
    }
}

/// The changes, in the order in which `what-if` makes them. A new workload is called `new_name`.
pub fn generate(dice: &mut Dice, new_name: &str, nodes: &[Value], workloads: &[Workload]) -> Vec<Change> {
    if dice.chance(35) {
        return vec![drain(dice, nodes)];
    }
    let mut changes = Vec::new();
    if dice.chance(60) {
        changes.push(if dice.chance(40) {
            scale(dice, workloads)
        } else {
            apply(dice, new_name, workloads)
        });
    }
    if changes.is_empty() || dice.chance(45) {
        let name = dice.pick(&ZONES);
        let asked_as = dice.pick(&[name, ec2::zone_id(HOME, name)]);
        changes.extend([Change::ZoneFails { name, asked_as }, Change::NodesDeleted]);
    }
    changes
}

pub fn replace(dice: &mut Dice, nodes: &[Value]) -> Change {
    let mut nodes = Vec::from_iter(
        nodes
            .iter()
            .filter(|node| node["metadata"]["labels"][POOL] == "general")
            .cloned(),
    );
    dice.0.shuffle(&mut nodes);
    Change::Replace(nodes)
}

fn drain(dice: &mut Dice, nodes: &[Value]) -> Change {
    let mut names: Vec<String> = nodes
        .iter()
        .filter_map(|node| node["metadata"]["name"].as_str())
        .map(str::to_owned)
        .collect();
    dice.0.shuffle(&mut names);
    names.truncate(dice.pick(&[1, 1, 2]));
    Change::Drain(names)
}

fn scale(dice: &mut Dice, workloads: &[Workload]) -> Change {
    let scalable: Vec<_> = workloads
        .iter()
        .filter(|workload| !matches!(workload.kind, Kind::DaemonSet | Kind::Job))
        .collect();
    let workload = dice.pick(&scalable);
    let replicas = if dice.chance(30) {
        workload.replicas / 2
    } else {
        workload.replicas + dice.pick(&[1, 2, 4, 6])
    };
    Change::Scale {
        workload: workload.json(),
        replicas,
    }
}

fn apply(dice: &mut Dice, new_name: &str, workloads: &[Workload]) -> Change {
    if dice.chance(40) {
        // No manifest shows that its pods will not get ready.
        let mut workload = Workload::generate(dice, new_name.to_owned(), workloads);
        workload.never = None;
        return Change::Apply(workload.json());
    }
    // A Job's template cannot change.
    let mut workload = dice
        .pick(&Vec::from_iter(
            workloads.iter().filter(|workload| workload.kind != Kind::Job),
        ))
        .clone();
    if dice.chance(50) {
        workload.image = "app:2";
    } else if dice.chance(85) {
        inert::edit_template(dice, &mut workload);
    }
    if workload.kind == Kind::Deployment && dice.chance(12) {
        workload.spec["paused"] = true.into();
    }
    if dice.chance(35) {
        workload.millicpus *= dice.pick(&[2, 4]);
    }
    if dice.chance(15) {
        placement::select_nodes(dice, &mut workload.pod);
    }
    if workload.kind != Kind::DaemonSet && dice.chance(20) {
        placement::spread(dice, &mut workload);
    }
    if dice.chance(20) {
        workload.replicas += 2;
    }
    Change::Apply(workload.json())
}
