//! What a pod's claims can be: bound, waiting, ephemeral or broken.

use serde_json::{Value, json};
use zonewise_builders::object;

use super::draft::*;
use super::storage::*;

pub const BOUND: &[Feature] = &[
    ("volume: zone affinity", zonal),
    ("volume: affinity on the driver's key", |d| {
        bound(d, |d| {
            pinned(&[term(&[requirement(EBS_KEY, "In", &[d.zone_name()])])])
        });
    }),
    ("volume: beta zone affinity", |d| {
        bound(d, |d| pinned_to_zone(d, BETA))
    }),
    ("volume: several affinity terms", |d| {
        bound(d, |d| {
            let narrow = [
                requirement(ZONE, "NotIn", &[d.zone()]),
                requirement("disk", "Exists", &[]),
            ];
            pinned(&[term(&narrow), term(&[requirement(ZONE_ID, "In", &[d.zone_id()])])])
        });
    }),
    ("volume: affinity with matchFields", |d| {
        bound(d, |d| {
            pinned(&[json!({"matchFields": [requirement("metadata.name", "In", &[&d.node()])]})])
        });
    }),
    ("volume: local", |d| bound(d, pinned_to_host)),
    ("volume: no affinity", |d| bound(d, |_| json!({}))),
    ("volume: two of them", |d| {
        zonal(d);
        zonal(d);
    }),
    ("volume: zone label", |d| {
        bound(d, |d| labelled(json!({ZONE: d.zone()})))
    }),
    ("volume: label with several zones", |d| {
        bound(d, |d| labelled(json!({ZONE: d.zones().join("__")})))
    }),
    ("volume: beta zone label", |d| {
        bound(d, |d| labelled(json!({BETA: d.zone()})))
    }),
    ("volume: region label", |d| {
        bound(d, |d| {
            labelled(
                json!({d.pick(&[REGION, BETA_REGION]): d.pick(&["us-east-1", "us-east-1", "eu-west-1"])}),
            )
        });
    }),
    ("volume: label with an empty zone", |d| {
        bound(d, |d| {
            labelled(json!({ZONE: d.pick(&["", "us-east-1a____us-east-1b"])}))
        });
    }),
    ("volume: in-tree EBS, zone affinity", |d| {
        in_tree(d, |d| pinned_to_zone(d, ZONE))
    }),
    ("volume: in-tree EBS, beta zone and region affinity", |d| {
        in_tree(d, |d| {
            pinned(&[term(&[
                requirement(BETA, "In", &[d.zone_name()]),
                requirement(BETA_REGION, "In", &["us-east-1"]),
            ])])
        });
    }),
    ("volume: in-tree EBS, label only", |d| {
        in_tree(d, |d| labelled(json!({d.pick(&[ZONE, BETA]): d.zone()})))
    }),
];

pub const UNBOUND: &[Feature] = &[
    ("waiting claim: any topology", |d| {
        waiting(d, |_| json!({}), json!({}))
    }),
    ("waiting claim: allowedTopologies", |d| {
        waiting(d, allowed_zones, json!({}))
    }),
    ("waiting claim: several topologies", |d| {
        let topologies = |d: &mut Draft| {
            json!({"allowedTopologies": [
                {"matchLabelExpressions": [{"key": EBS_KEY, "values": [d.zone_name()]}, {"key": "pool", "values": [d.pool()]}]},
                {"matchLabelExpressions": [{"key": ZONE_ID, "values": [d.zone_id()]}]},
            ]})
        };
        waiting(d, topologies, json!({}));
    }),
    ("waiting claim: in-tree EBS class", |d| {
        let class = |d: &mut Draft| with(allowed_zones(d), json!({"provisioner": "kubernetes.io/aws-ebs"}));
        waiting(d, class, json!({}));
    }),
    ("waiting claim: node already selected", |d| {
        let selected = annotated(json!({"volume.kubernetes.io/selected-node": d.node()}));
        waiting(d, |_| json!({}), selected);
    }),
    ("waiting claim: class in the beta annotation", |d| {
        let class = class(d, allowed_zones);
        mount(
            d,
            annotated(json!({"volume.beta.kubernetes.io/storage-class": class})),
        );
    }),
    ("waiting claim: a free volume outside allowedTopologies", |d| {
        let class = class(d, allowed_zones);
        free_volume(d, &class, json!({}));
        mount(d, of_class(&class));
    }),
    ("waiting claim: storage capacity by zone", |d| {
        tracked(d, |d| json!({ZONE: d.zone()}))
    }),
    ("waiting claim: storage capacity by node", |d| {
        tracked(d, |d| json!({HOSTNAME: d.node()}))
    }),
    ("local volumes: free", |d| local(d, json!({}), json!({}))),
    ("local volumes: some too small", |d| {
        local(
            d,
            sized("20G"),
            json!({"spec": {"capacity": {"storage": "19Gi"}}}),
        )
    }),
    ("local volumes: access modes", |d| {
        let shared = json!({"spec": {"accessModes": ["ReadWriteMany"]}});
        local(d, shared.clone(), shared);
    }),
    ("local volumes: volume mode", |d| {
        local(d, json!({}), json!({"spec": {"volumeMode": "Block"}}))
    }),
    ("local volumes: attributes class", |d| {
        local(
            d,
            json!({}),
            json!({"spec": {"volumeAttributesClassName": "fast"}}),
        )
    }),
    ("local volumes: claim selector", |d| {
        local(
            d,
            json!({"spec": {"selector": {"matchLabels": {"tier": "fast"}}}}),
            labelled(json!({"tier": "fast"})),
        );
    }),
    ("local volumes: some released", |d| {
        local(d, json!({}), json!({"status": {"phase": "Released"}}))
    }),
    ("local volumes: some being deleted", |d| {
        local(d, json!({}), being_deleted())
    }),
    ("local volumes: some kept for another claim", |d| {
        local(
            d,
            json!({}),
            json!({"spec": {"claimRef": {"namespace": "lake", "name": "another"}}}),
        );
    }),
    ("local volumes: one kept for this claim", |d| {
        let class = local_pool(d, &json!({}));
        let claim = mount(d, of_class(&class));
        let kept = claimed_by(d, &claim);
        free_volume(d, &class, kept);
    }),
    ("local volumes: two claims", |d| {
        let class = local_pool(d, &json!({"spec": {"capacity": {"storage": "50Gi"}}}));
        for size in ["20Gi", "5Gi"] {
            mount(d, with(of_class(&class), sized(size)));
        }
    }),
];

pub const EPHEMERAL_UNBOUND: &str = "ephemeral volume: unbound";

pub const EPHEMERAL: &[Feature] = &[
    (EPHEMERAL_UNBOUND, |d| {
        let claim = ephemeral(d);
        d.companions.push(claim);
    }),
    ("ephemeral volume: bound", |d| {
        let (claim, volume) = (ephemeral(d), pinned_to_zone(d, ZONE));
        bind(d, claim, volume);
    }),
    ("ephemeral volume: bound, with a zone label", |d| {
        let (claim, volume) = (ephemeral(d), labelled(json!({ZONE: d.zone()})));
        bind(d, claim, volume);
    }),
];

pub const BROKEN: &[Feature] = &[
    ("claim: missing", |d| {
        mount(d, json!({}));
        d.companions.pop();
    }),
    ("claim: unbound, Immediate", |d| {
        waiting(d, |_| json!({"volumeBindingMode": "Immediate"}), json!({}))
    }),
    ("claim: unbound, class missing or empty", |d| {
        let class = d.pick(&["gone", ""]);
        mount(d, of_class(class));
    }),
    ("claim: being deleted", |d| {
        waiting(d, |_| json!({}), being_deleted())
    }),
    ("claim: lost", |d| {
        zonal(d);
        last_companion(d)["status"]["phase"] = "Lost".into();
    }),
    ("claim: its volume is missing", |d| {
        zonal(d);
        last_companion(d)["spec"]["volumeName"] = "gone".into();
    }),
    ("claim: names a volume, binding unfinished", |d| {
        zonal(d);
        last_companion(d)["metadata"]["annotations"] = json!({});
        last_companion(d)["status"]["phase"] = "Pending".into();
    }),
    ("claim: ReadWriteOncePod, in use", |d| {
        zonal(d);
        last_companion(d)["spec"]["accessModes"] = json!(["ReadWriteOncePod"]);
        share_volumes(d);
    }),
    ("ephemeral volume: claim not made yet", |d| drop(ephemeral(d))),
    ("ephemeral volume: claim of another owner", |d| {
        let mut claim = ephemeral(d);
        claim["metadata"]["ownerReferences"] = json!([]);
        d.companions.push(claim);
    }),
];

pub fn zonal(d: &mut Draft) {
    bound(d, |d| pinned_to_zone(d, ZONE));
}

/// A claim of 10Gi, whose driver reports its room in a few segments.
fn tracked(d: &mut Draft, segment: fn(&mut Draft) -> Value) {
    let class = class(d, |_| json!({"provisioner": TRACKED_DRIVER}));
    for index in 0..3 {
        let report = json!({
            "storageClassName": class, "nodeTopology": {"matchLabels": segment(d)},
            "capacity": d.pick(&["9Gi", "10Gi", "1Ti"]), "maximumVolumeSize": d.pick(&[None, None, Some("5Gi"), Some("10Gi")]),
        });
        d.companions.push(object(
            "CSIStorageCapacity",
            &d.beside(&format!("{class}-{index}")),
            report,
        ));
    }
    mount(d, of_class(&class));
}
