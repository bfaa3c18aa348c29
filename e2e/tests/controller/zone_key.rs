//! The standard zone key is filled with care, and never overwritten.

use anyhow::Result;
use zonewise_e2e::{BETA, Node, OTHER, Rig, ZONE, ZONE_ID};

use crate::{assert_zone, run_once, warning};

#[tokio::test]
async fn a_zone_that_names_the_wrong_place_is_a_conflict_with_a_command_that_cures_it() -> Result<()> {
    let rig = Rig::start().await?;
    let misplaced = Node::ec2("misplaced", "us-east-1a")
        .label(ZONE, "us-east-1b")
        .label(BETA, "us-east-1b");
    rig.join(&[misplaced]).await?;
    let controller = rig.zonewise.start(&[]).await?;

    let note = warning(&rig, "ZoneConflict", "misplaced").await?;
    controller.wait_for_nodes("conflict", 1).await?;
    rig.api.wait_for_label("misplaced", ZONE_ID, "use1-az6").await?;
    let labels = rig.api.labels("misplaced").await?;
    assert_eq!([&labels[ZONE], &labels[BETA]], ["us-east-1b"; 2]);

    let (_, command) = note
        .split_once("kubectl ")
        .unwrap_or_else(|| panic!("no command in {note:?}"));
    rig.plane
        .shell(&format!("kubectl {}", command.trim_end_matches('`')))
        .await?;
    controller.wait_for_nodes("ok", 1).await?;
    let labels = rig.api.labels("misplaced").await?;
    assert_eq!([&labels[ZONE], &labels[BETA]], ["us-east-1a"; 2]);
    Ok(())
}

#[tokio::test]
async fn a_missing_zone_is_filled_from_beta_or_else_in_the_style_of_the_other_nodes() -> Result<()> {
    let rig = Rig::start().await?;
    let cases: [(&[&str], Option<&str>, Option<&str>); 6] = [
        // The other nodes' ZONE, the new node's BETA, and the ZONE that it gets.
        (&["us-east-1a", "us-east-1a"], None, Some("us-east-1b")),
        (&["use1-az6", "use1-az6"], None, Some("use1-az1")),
        (&["use1-az6", "us-east-1a"], None, Some("us-east-1b")),
        (&["rack-1", "rack-2"], None, None),
        (&["us-east-1a"], Some("use1-az1"), Some("use1-az1")),
        (&["rack-1"], Some("rack-7"), Some("rack-7")),
    ];
    for (others, beta, wanted) in cases {
        let other = |(index, value)| Node::ec2(&format!("other-{index}"), "us-east-1a").label(ZONE, value);
        let nodes: Vec<Node> = others.iter().copied().enumerate().map(other).collect();
        let newcomer = Node::ec2("newcomer", "us-east-1b");
        rig.join(&nodes).await?;
        rig.join(&[beta
            .into_iter()
            .fold(newcomer, |node, beta| node.label(BETA, beta))])
            .await?;

        run_once(&rig, &[], 0).await?;

        assert_zone(&rig, "newcomer", wanted, Some("use1-az1")).await?;
        for (node, value) in nodes.iter().zip(others) {
            assert_zone(&rig, node.name(), Some(value), Some("use1-az6")).await?;
        }
        rig.api.delete("/api/v1/nodes").await?;
    }
    Ok(())
}

#[tokio::test]
async fn where_the_key_holds_ids_a_node_whose_id_is_unknown_gets_no_name() -> Result<()> {
    let rig = Rig::start().await?;
    let settled = Node::ec2("settled", "us-east-1a").label(ZONE, "use1-az6");
    rig.join(&[settled, Node::ec2("foreign", "us-east-1a").account(OTHER)])
        .await?;

    run_once(&rig, &[], 1).await?;

    assert_zone(&rig, "settled", Some("use1-az6"), Some("use1-az6")).await?;
    assert_zone(&rig, "foreign", None, None).await
}
