//! Pods that wait for a node. No two ask for the same, so none can borrow another's verdict.

use serde_json::json;
use zonewise_builders::hard_spread;
use zonewise_builders::keys::HOSTNAME;
use zonewise_e2e::ZONE;

use super::workload::{pod_rule, pod_spec};
use super::{Builder, ZONES, app_name, storage, team_namespace};

/// The first pods, each `pending-N` in `team-N`. A volume or a selector rules out most nodes for them.
pub const NARROWED: [&str; 4] = [
    "a zonal volume, fits",
    "a selector, fits",
    "a zonal volume, stuck",
    "a selector, stuck",
];

/// A stuck pod that differs from the others only in a label that nothing selects.
pub fn emit_twin(index: usize, out: &mut Builder) {
    let metadata =
        json!({"name": format!("twin-{index}"), "labels": {"app": "twin", "shard": index.to_string()}});
    let container = json!({"name": "main", "resources": {"requests": {"cpu": "15900m"}}});
    let spec =
        json!({"containers": [container], "topologySpreadConstraints": [hard_spread("twin", ZONE, 1)]});
    out.emit(
        "Pod",
        json!({"metadata": metadata, "spec": spec, "status": {"phase": "Pending"}}),
    );
}

pub fn emit(index: usize, apps: usize, out: &mut Builder) {
    let (app, namespace) = (app_name(index % apps), team_namespace(index % apps));
    let name = format!("pending-{index}");
    let zone = out.pick(&ZONES);
    let mut spec = pod_spec(&app, out);
    spec["containers"][0]["resources"]["requests"]["cpu"] =
        format!("{}m", 2000 + 70 * (index % 200) + index / 200).into();
    if NARROWED.get(index).is_some_and(|note| note.ends_with("stuck")) {
        // An empty node would do, so only the pods on each node show that none has room.
        spec["containers"] = json!([spec["containers"][0]]);
        spec["containers"][0]["resources"]["requests"]["cpu"] = "15900m".into();
    }
    match index % if index < NARROWED.len() { 2 } else { 10 } {
        0 => spec["volumes"] = json!([storage::claim(out, &namespace, &name, Some(zone))]),
        1 => spec["nodeSelector"] = json!({"pool": "batch", ZONE: zone}),
        2 => spec["topologySpreadConstraints"] = json!([hard_spread(&app, ZONE, 1)]),
        3 => {
            spec["topologySpreadConstraints"] =
                json!([hard_spread(&app, ZONE, 1), hard_spread(&app, HOSTNAME, 2)]);
            spec["volumes"] = json!([storage::claim(out, &namespace, &name, Some(zone))]);
        }
        4 => spec["affinity"] = pod_rule("podAntiAffinity", &app, out.pick(&[ZONE, HOSTNAME])),
        5 => spec["affinity"] = pod_rule("podAffinity", &app, HOSTNAME),
        6 => spec["volumes"] = json!([storage::claim(out, &namespace, &name, None)]),
        7 => spec["nodeSelector"] = json!({ZONE: "use1-az6"}),
        8 => spec["containers"][0]["ports"][0]["hostPort"] = 8080.into(),
        _ => {
            spec["containers"][0]["resources"] = json!({"requests": {"memory": format!("{}Gi", 60 + index)}})
        }
    }
    let metadata = json!({"name": name, "namespace": namespace, "labels": {"app": app}});
    out.emit(
        "Pod",
        json!({"metadata": metadata, "spec": spec, "status": {"phase": "Pending"}}),
    );
}
