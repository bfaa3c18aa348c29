//! Each shape of provider ID, and nodes that have none.

use anyhow::Result;
use serde_json::json;
use zonewise_e2e::{BETA, EBS_KEY, Instance, Node, Rig, ZONE, ZONE_ID};

use crate::{assert_zone, run_once, warning};

#[tokio::test]
async fn every_shape_that_names_an_instance_or_a_zone_is_labelled() -> Result<()> {
    let rig = Rig::start().await?;
    let shapes = [
        "aws:///us-east-1b/{instance}",
        "aws://us-east-1b/{instance}",
        "aws:////{instance}",
        "aws:///{instance}",
        "{instance}",
    ];
    let on_instance = |(index, shape)| Node::ec2(&format!("shape-{index}"), "us-east-1b").provider_id(shape);
    let mut nodes: Vec<Node> = shapes.into_iter().enumerate().map(on_instance).collect();
    nodes.extend([
        Node::bare("fargate").provider_id("aws:///us-east-1b/4f6c1d0e/fargate-ip-10-0-3-7.ec2.internal"),
        Node::bare("hyperpod")
            .provider_id("aws:///use1-az1/sagemaker/cluster/hyperpod-a1b2c3-i-0123456789abcdef0"),
        Node::bare("k3s-zone")
            .provider_id("k3s://k3s-zone")
            .label(ZONE, "us-east-1b"),
        Node::bare("rke2-beta")
            .provider_id("rke2://rke2-beta")
            .label(BETA, "us-east-1b"),
        Node::bare("kubeadm-ebs").label(EBS_KEY, "us-east-1b"),
        Node::bare("kubeadm-id").label(ZONE_ID, "use1-az1"),
    ]);
    rig.join(&nodes).await?;

    run_once(&rig, &[], 0).await?;

    for node in &nodes {
        assert_zone(&rig, node.name(), Some("us-east-1b"), Some("use1-az1")).await?;
    }
    assert_eq!(
        rig.ec2.asked_about().len(),
        shapes.len(),
        "the others have no instance to ask about"
    );
    Ok(())
}

#[tokio::test]
async fn odd_nodes_are_left_alone_and_hold_up_no_other() -> Result<()> {
    let rig = Rig::start().await?;
    let foreign = [
        "eks-hybrid:///us-west-2/cluster/mi-0123456789abcdef0",
        "gce://project/us-central1-a/machine",
        "azure:///subscriptions/0/resourceGroups/r/providers/Microsoft.Compute/virtualMachines/machine",
        "aws",
    ];
    let elsewhere = |(index, id)| Node::bare(&format!("foreign-{index}")).provider_id(id);
    let mut odd: Vec<Node> = foreign.into_iter().enumerate().map(elsewhere).collect();
    odd.extend([Node::bare("k3s").provider_id("k3s://k3s"), Node::bare("kubeadm")]);
    let starting = Node::ec2("starting", "us-east-1c");
    odd.push(starting.clone().no_provider_id().uninitialized());
    rig.join(&odd).await?;
    rig.join(&[Node::ec2("usual", "us-east-1a")]).await?;

    let controller = rig.zonewise.start(&[]).await?;

    for (state, count) in [("ok", 1), ("skipped", 4), ("unresolved", 2), ("waiting", 1)] {
        controller.wait_for_nodes(state, count).await?;
    }
    for node in ["k3s", "kubeadm"] {
        assert!(warning(&rig, "ZoneUnresolved", node).await?.contains("--vpc-id"));
    }
    assert_eq!(rig.node_patches()?, ["usual"]);

    let initialised = json!({"spec": {"providerID": starting.json()["spec"]["providerID"], "taints": null}});
    rig.api.patch("/api/v1/nodes/starting", &initialised).await?;
    rig.wait_until_labelled(&[starting]).await
}

#[tokio::test]
async fn an_address_finds_a_node_only_with_exactly_one_running_match_in_the_given_vpcs() -> Result<()> {
    let rig = Rig::start().await?;
    let at = |name: &str, zone, vpc, address| Node::ec2(name, zone).no_provider_id().address(vpc, address);
    let found = [
        at("alone", "us-east-1a", "vpc-0a", "10.0.0.1").provider_id("k3s://alone"),
        at("twin-in-another-vpc", "us-east-1b", "vpc-0b", "10.0.0.2"),
        at("twin-stopped", "us-east-1c", "vpc-0a", "10.0.0.3"),
    ];
    let lost = [
        at("twin-running", "us-east-1a", "vpc-0a", "10.0.0.4"),
        at("outside", "us-east-1a", "vpc-0z", "10.0.0.5"),
    ];
    for (vpc, address, state) in [
        ("vpc-0z", "10.0.0.2", "running"),
        ("vpc-0b", "10.0.0.3", "stopped"),
        ("vpc-0b", "10.0.0.4", "running"),
    ] {
        let twin = at(address, "us-east-1d", vpc, address);
        rig.ec2.launch(Instance {
            state,
            ..twin.instance().expect("an EC2 node").clone()
        });
    }
    rig.join(&found).await?;
    rig.join(&lost).await?;

    let controller = rig
        .zonewise
        .start(&["--vpc-id", "vpc-0a", "--vpc-id", "vpc-0b"])
        .await?;

    rig.wait_until_labelled(&found).await?;
    controller.wait_for_nodes("unresolved", 2).await?;
    for node in &lost {
        assert_zone(&rig, node.name(), None, None).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_search_by_address_stays_within_the_limit_on_filter_values() -> Result<()> {
    let rig = Rig::start().await?;
    let at = |index| {
        Node::numbered(index)
            .no_provider_id()
            .address("vpc-0a", &format!("10.0.0.{index}"))
    };
    let nodes: Vec<Node> = (0..210).map(at).collect();
    rig.join(&nodes).await?;

    run_once(&rig, &["--vpc-id", "vpc-0a", "--vpc-id", "vpc-0b"], 0).await?;

    rig.wait_until_labelled(&nodes).await
}

#[tokio::test]
async fn a_secondary_or_an_ipv6_address_finds_a_node_too() -> Result<()> {
    let rig = Rig::start().await?;
    let at = |name, zone, address| Node::ec2(name, zone).no_provider_id().other_address(address);
    let nodes = [
        at("secondary", "us-east-1a", "100.64.0.7"),
        at("six", "us-east-1b", "2001:db8::7"),
        at("second-six", "us-east-1c", "2001:db8::8").other_address("2001:db8::9"),
    ];
    rig.join(&nodes).await?;

    run_once(&rig, &["--vpc-id", "vpc-0main"], 0).await?;

    rig.wait_until_labelled(&nodes).await
}
