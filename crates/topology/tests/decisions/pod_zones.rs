//! Which zone ID is published for a node's pods.

use serde_json::json;
use zonewise_topology::Zone;
use zonewise_topology::keys::ZONE_ID;
use zonewise_topology::labelling::Location;
use zonewise_topology::model::Node;
use zonewise_topology::pod_zones::{NodeZoneIds, Standing};

#[test]
fn ec2_wins_over_a_label_and_a_label_counts_only_once_ec2_has_had_its_say() {
    let found = Location::from(&Zone::new("us-east-1a", "use1-az6"));
    let unknown = Location::default();
    for (label, published, standing, expected) in [
        (
            "use1-az1",
            "use1-az1",
            Standing::Located(&found),
            Some("use1-az6"),
        ),
        (
            "use1-az1",
            "use1-az2",
            Standing::Located(&unknown),
            Some("use1-az1"),
        ),
        ("use1-az1", "use1-az2", Standing::Unmanaged, Some("use1-az1")),
        ("use1-az1", "use1-az1", Standing::AwaitingEc2, Some("use1-az1")),
        ("use1-az1", "use1-az2", Standing::AwaitingEc2, None),
        ("", "use1-az2", Standing::Located(&unknown), None),
        ("us-east-1a", "use1-az2", Standing::Unmanaged, None),
        ("version", "use1-az2", Standing::Unmanaged, None),
    ] {
        let node: Node =
            serde_json::from_value(json!({"metadata": {"name": "n", "labels": {ZONE_ID: label}}})).unwrap();
        let published = NodeZoneIds::from_iter([("n".into(), published.into())]);
        assert_eq!(
            published.next_for(&node, standing).as_deref(),
            expected,
            "{label} {standing:?}"
        );
    }
}

#[test]
fn the_data_never_outgrows_a_config_map() {
    let name = |index| format!("{index:0>250}").into();
    let mut ids: NodeZoneIds = (0..5000).map(|index| (name(index), "use1-az6".into())).collect();
    assert_eq!(ids.truncate(), 1329);
    assert!(ids.encode().values().map(String::len).sum::<usize>() < 1_000_000);
}
