//! The rules for where a workload's pods may go.

use serde_json::{Value, json};
use zonewise_builders::keys::HOSTNAME;
use zonewise_e2e::outage::UNREACHABLE;
use zonewise_e2e::{ZONE, ZONE_ID};

use super::workload::{Kind, Workload};
use super::{Dice, POOL, ZONES};

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

pub fn constrain(dice: &mut Dice, workload: &mut Workload, others: &[Workload]) {
    if dice.chance(20) {
        select_nodes(dice, &mut workload.pod);
    }
    if workload.kind == Kind::DaemonSet {
        return;
    }
    if dice.chance(55) {
        spread(dice, workload);
    }
    if dice.chance(22) {
        repel(dice, workload, others);
    }
    if !others.is_empty() && dice.chance(10) {
        let term = term(&dice.pick(others), dice.pick(&[ZONE, ZONE, HOSTNAME]));
        workload.pod["affinity"]["podAffinity"][REQUIRED] = json!([term]);
    }
    if dice.chance(14) {
        workload.pod["tolerations"] = json!([toleration(dice)]);
    }
}

pub fn select_nodes(dice: &mut Dice, pod: &mut Value) {
    if dice.chance(55) {
        pod["nodeSelector"] = json!({POOL: dice.pick(&["general", "general", "batch"])});
    } else {
        let operator = dice.pick(&["In", "NotIn", "NotIn"]);
        let zones = zonewise_builders::term(ZONE, operator, &[dice.pick(&ZONES)]);
        pod["affinity"]["nodeAffinity"][REQUIRED] = json!({"nodeSelectorTerms": [zones]});
    }
}

pub fn spread(dice: &mut Dice, workload: &mut Workload) {
    let keys: &[&str] = dice.pick(&[
        &[ZONE][..],
        &[ZONE],
        &[ZONE],
        &[ZONE_ID],
        &[HOSTNAME],
        &[ZONE, HOSTNAME],
    ]);
    let constraints = keys
        .iter()
        .map(|key| spread_constraint(dice, workload, key))
        .collect();
    workload.pod["topologySpreadConstraints"] = constraints;
}

fn spread_constraint(dice: &mut Dice, workload: &Workload, key: &str) -> Value {
    let is_hard = dice.chance(80);
    let mut constraint = json!({
        "topologyKey": key,
        "maxSkew": dice.pick(&[1, 1, 1, 2]),
        "whenUnsatisfiable": if is_hard { "DoNotSchedule" } else { "ScheduleAnyway" },
        "labelSelector": workload.selector(),
    });
    if is_hard && dice.chance(20) {
        constraint["minDomains"] = dice.pick(&[2, 3, 3]).into();
    }
    if dice.chance(35) {
        constraint["nodeTaintsPolicy"] = "Honor".into();
    }
    if workload.kind == Kind::Deployment && dice.chance(20) {
        constraint["matchLabelKeys"] = json!(["pod-template-hash"]);
    }
    constraint
}

fn repel(dice: &mut Dice, workload: &mut Workload, others: &[Workload]) {
    let term = if !others.is_empty() && dice.chance(25) {
        term(&dice.pick(others), HOSTNAME)
    } else {
        let key = dice.pick(&[HOSTNAME, HOSTNAME, ZONE]);
        // Most such workloads are sized to fit.
        workload.replicas = workload.replicas.min(if key == ZONE { 3 } else { 5 });
        term(workload, key)
    };
    workload.pod["affinity"]["podAntiAffinity"] = if dice.chance(80) {
        json!({REQUIRED: [term]})
    } else {
        json!({"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "podAffinityTerm": term}]})
    };
}

fn term(target: &Workload, key: &str) -> Value {
    json!({"topologyKey": key, "labelSelector": target.selector()})
}

/// For ever, for longer than other pods, or so widely that a new pod may be bound to a dead or cordoned node.
fn toleration(dice: &mut Dice) -> Value {
    let for_ever = json!({"key": UNREACHABLE, "operator": "Exists", "effect": "NoExecute"});
    let mut for_longer = for_ever.clone();
    for_longer["tolerationSeconds"] = 2.into();
    dice.pick(&[
        for_ever.clone(),
        for_ever,
        for_longer,
        json!({"key": UNREACHABLE, "operator": "Exists"}),
        json!({"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}),
        json!({"operator": "Exists"}),
    ])
}
