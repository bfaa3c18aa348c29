//! Pods that are already on a node.

use fastrand::Rng;
use serde_json::json;

use super::draft::*;
use super::{attachments, neighbours, resources, storage};

pub fn plain(name: &str, world: World, rng: Rng) -> Draft {
    let mut d = Draft::pod(name, world, rng);
    d.spec(|d| json!({"nodeName": d.node()}));
    d.container(|d| {
        resources::requests(
            json!({"cpu": d.pick(&["0", "250m", "500m"]), "memory": d.pick(&["0", "512Mi", "1Gi"])}),
        )
    });
    d.object["status"] = json!({"phase": "Running"});
    d
}

pub const FEATURES: &[Feature] = &[
    ("resident: terminating", terminate),
    ("resident: terminating, with a host port", |d| {
        resources::host_port(d);
        terminate(d);
    }),
    ("resident: succeeded", |d| finish(d, "Succeeded")),
    ("resident: failed", |d| finish(d, "Failed")),
    ("resident: bound but not started", |d| {
        d.object["status"]["phase"] = "Pending".into()
    }),
    ("resident: on a node that is gone", |d| {
        d.spec(|_| json!({"nodeName": "node-gone"}))
    }),
    ("resident: no labels", |d| {
        d.object["metadata"]["labels"] = json!({})
    }),
    ("resident: host port", resources::host_port),
    (
        "resident: host port on one address",
        resources::host_port_on_address,
    ),
    ("resident: host port of a sidecar", |d| {
        resources::init_port(d, Some("Always"))
    }),
    ("resident: host port of an init container", |d| {
        resources::init_port(d, None)
    }),
    (
        "resident: init containers and sidecars",
        resources::init_and_sidecars,
    ),
    ("resident: overhead", resources::overhead),
    ("resident: pod-level requests", |d| {
        d.spec(|_| resources::requests(json!({"cpu": "2"})))
    }),
    ("resident: extended resource", resources::gpu),
    ("resident: overcommits its node", |d| {
        d.container(|_| resources::requests(json!({"memory": "20Gi"})))
    }),
    ("resident: still shrinking in place", |d| {
        let held = json!({"cpu": "2", "memory": "3Gi"});
        d.object["status"]["containerStatuses"] = json!([{
            "name": "main", "image": "app", "imageID": "", "ready": true, "restartCount": 0,
            "resources": {"requests": held}, "allocatedResources": held,
        }]);
    }),
    ("resident: still shrinking at pod level", |d| {
        d.spec(|_| resources::requests(json!({"cpu": "500m"})));
        let held = json!({"cpu": "2"});
        merge(
            &mut d.object["status"],
            json!({"resources": {"requests": held}, "allocatedResources": held}),
        );
    }),
    ("resident: anti-affinity by host", |d| {
        neighbours::repel(d, |_| json!({"topologyKey": HOSTNAME}))
    }),
    ("resident: anti-affinity by zone", |d| {
        neighbours::repel(d, |_| json!({"matchLabelKeys": ["rev"]}))
    }),
    ("resident: anti-affinity across namespaces", |d| {
        neighbours::repel(
            d,
            |d| json!({"topologyKey": HOSTNAME, "namespaceSelector": neighbours::teams(d)}),
        );
    }),
    ("resident: terminating, with anti-affinity", |d| {
        neighbours::repel(d, |_| json!({"topologyKey": HOSTNAME}));
        terminate(d);
    }),
    ("resident: affinity, which binds nobody else", |d| {
        neighbours::attract(d, |_| json!({}))
    }),
    ("resident: a scarce volume", attachments::bound_volume),
    (
        "resident: a scarce volume, with its VolumeAttachment",
        attachments::attached_volume,
    ),
    (
        "resident: a scarce volume yet to be made",
        attachments::waiting_claim,
    ),
    ("resident: an in-tree EBS volume", |d| {
        storage::in_tree(d, |_| json!({}))
    }),
    ("resident: terminating, with a scarce volume", |d| {
        attachments::bound_volume(d);
        terminate(d);
    }),
    ("resident: finished, its volume still attached", |d| {
        attachments::attached_volume(d);
        finish(d, "Succeeded");
    }),
    ("resident: beside a VolumeAttachment with no pod", |d| {
        attachments::attached_volume(d);
        d.object["spec"]["volumes"] = json!([]);
    }),
];

fn terminate(d: &mut Draft) {
    d.object["metadata"]["deletionTimestamp"] = "2030-01-01T00:00:00Z".into();
}

/// A finished pod holds nothing, so it claims much.
fn finish(d: &mut Draft, phase: &str) {
    resources::host_port(d);
    neighbours::repel(d, |_| json!({}));
    d.container(|_| resources::requests(json!({"cpu": "4"})));
    d.object["status"]["phase"] = phase.into();
}
