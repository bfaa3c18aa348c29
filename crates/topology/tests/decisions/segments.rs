use serde_json::{Value, json};
use zonewise_builders::*;
use zonewise_model::keys::{EBS_ZONE, ZONE};
use zonewise_model::{EBS_DRIVER, Kind, Labels};
use zonewise_topology::labelling::Survey;
use zonewise_topology::segments::{self, Violation};

use crate::build::*;

fn judge(objects: impl IntoIterator<Item = Value>) -> Value {
    let cluster = cluster(objects);
    json!(
        segments::report(&cluster, &Survey::new(&cluster.nodes, &known()))
            .unwrap()
            .volumes[0]
    )
}

fn reasons(volume: &Value) -> Value {
    volume["rejected"]
        .as_array()
        .unwrap()
        .iter()
        .map(|one| (one["rule"].as_str().unwrap(), one["nodes"].clone()))
        .collect()
}

fn on_ebs(volume: Value) -> Value {
    with_spec(volume, json!({"csi": {"driver": EBS_DRIVER}}))
}

#[test]
fn a_missing_key_a_different_value_and_an_absent_plugin_are_told_apart() {
    let nodes = [
        ("fit", Some(A)),
        ("other", Some(B)),
        ("keyless", None),
        ("bare", Some(A)),
    ];
    let drivers = ["fit", "other", "keyless"].map(|name| csi_node(name, EBS_DRIVER, &[EBS_ZONE]));
    let nodes = nodes.map(|(name, zone)| labelled(node(name, A), json!({EBS_ZONE: zone})));
    let volume = judge(
        nodes
            .into_iter()
            .chain(drivers)
            .chain([on_ebs(volume("pv", EBS_ZONE, &[A]))]),
    );
    assert_eq!(volume["fits"], json!(["fit"]));
    assert_eq!(
        reasons(&volume),
        json!({"missing-key": ["keyless"], "different-value": ["other"], "plugin-absent": ["bare"]})
    );
    assert!(
        volume["advice"][0]
            .as_str()
            .unwrap()
            .contains("the CSINode of keyless lists")
    );
}

#[test]
fn a_zonal_drivers_volume_with_no_affinity_is_flagged() {
    let volume = judge([
        node("a", A),
        csi_node("a", EBS_DRIVER, &[ZONE]),
        on_ebs(object(Kind::PersistentVolume, "pv", json!({}))),
    ]);
    assert!(volume["advice"][0].as_str().unwrap().contains("no node affinity"));
}

#[test]
fn nomads_null_and_empty_topologies_keep_their_meaning() {
    let plugin = json!({"ID": "disk", "Nodes": {
        "zonal": {"NodeInfo": {"AccessibleTopology": {"Segments": {"zone": "a"}}}},
        "plain": {"NodeInfo": {"AccessibleTopology": null}},
        "sick": {"Healthy": false, "NodeInfo": {"AccessibleTopology": {"Segments": {"zone": "a"}}}},
    }});
    let fits = |topologies| {
        judge([
            plugin.clone(),
            json!({"ID": "v", "PluginID": "disk", "Topologies": topologies}),
        ])["fits"]
            .take()
    };
    assert_eq!(fits(json!(null)), json!(["plain", "zonal"]));
    assert_eq!(fits(json!([null])), json!([]));
    assert_eq!(fits(json!([null, {"Segments": null}])), json!(["zonal"]));
}

#[test]
fn segments_are_held_to_the_csi_specification() {
    let check = |pairs: &[(&str, &str)]| segments::validate(&pairs.iter().copied().collect::<Labels>());
    assert_eq!(
        check(&[("example.com/zone", "Z_1.a"), ("example.com/rack", "r")]),
        []
    );
    assert!(matches!(check(&[("-zone", "a")])[..], [Violation::KeyName(_)]));
    assert!(matches!(
        check(&[("Example.com/zone", "a")])[..],
        [Violation::KeyPrefix(_)]
    ));
    assert!(matches!(
        check(&[("zone", &"a".repeat(64))])[..],
        [Violation::Value(..)]
    ));
    assert!(matches!(
        check(&[("zone", "a"), ("Zone", "a")])[..],
        [Violation::SameKey(..)]
    ));
    assert!(matches!(
        check(&[("a.com/zone", "a"), ("b.com/rack", "a")])[..],
        [Violation::MixedPrefixes(..)]
    ));
}
