//! Which ID a pod gets.

use anyhow::Result;
use serde_json::{Value, json};
use zonewise_builders::manifest;
use zonewise_e2e::pod_zones::{PODS, PUBLISH, TABLE, id_of, id_on, pod, wait_for_id};
use zonewise_e2e::{Fault, Node, OTHER, Rig, ZONE, ZONE_ID, ec2, eventually, eventually_some};

use crate::{bound, rig};

/// A node that comes with the standard zone label, and no ID.
fn in_zone(name: &str, zone: &str) -> Node {
    Node::ec2(name, zone).label(ZONE, zone)
}

/// Waits until Kubernetes itself gives pods on `node` this zone label.
async fn wait_for_zone_label(rig: &Rig, node: &str, zone: Option<&str>) -> Result<()> {
    eventually("Kubernetes to see the node's zone", async || {
        let pod = rig
            .api
            .post(&format!("{PODS}?dryRun=All"), &pod("probe", Some(node)))
            .await?;
        Ok(pod["metadata"]["labels"][ZONE].as_str() == zone)
    })
    .await
}

fn ids(pod: &Value) -> [Option<&str>; 2] {
    [id_of(pod), pod["metadata"]["labels"][ZONE_ID].as_str()]
}

fn with_a_wrong_id(mut pod: Value) -> Value {
    for field in ["annotations", "labels"] {
        pod["metadata"][field] = json!({ZONE_ID: "use1-az9"});
    }
    pod
}

#[tokio::test]
async fn the_scheduler_binds_pods_that_have_their_own_nodes_id() -> Result<()> {
    let rig = rig().await?;
    let _scheduler = rig.plane.start_scheduler(json!({})).await?;
    let _controller = rig
        .zonewise
        .start(&[PUBLISH, "--assume-role", &ec2::role_arn(OTHER)])
        .await?;
    // One name holds another, and two accounts give one zone name different IDs.
    let nodes = [
        Node::ec2("n1", "us-east-1a"),
        Node::ec2("n11", "us-east-1a").account(OTHER),
        Node::ec2("wrong-label", "us-east-1c").label(ZONE_ID, "use1-az6"),
    ];
    rig.join(&nodes).await?;
    for node in &nodes {
        wait_for_id(&rig.api, node.name(), Some(node.zone_id())).await?;
        let mut pod = pod(node.name(), None);
        pod["spec"]["nodeSelector"] = json!({"kubernetes.io/hostname": node.name()});
        rig.api.create(&pod).await?;
        let scheduled = eventually_some("the scheduler to bind the pod", async || {
            let pod = rig.api.get(&format!("{PODS}/{}", node.name())).await?;
            Ok(pod["spec"]["nodeName"].is_string().then_some(pod))
        });
        assert_eq!(ids(&scheduled.await?), [Some(node.zone_id()); 2]);
    }
    assert!(
        rig.plane
            .requests()?
            .iter()
            .all(|request| request.resource != "pods" && request.code != 403)
    );
    Ok(())
}

#[tokio::test]
async fn an_id_from_the_pods_template_never_stays() -> Result<()> {
    let rig = rig().await?;
    let _controller = rig.zonewise.start(&[PUBLISH]).await?;
    rig.join(&[Node::ec2("known", "us-east-1a"), Node::bare("unknown")])
        .await?;
    wait_for_id(&rig.api, "known", Some("use1-az6")).await?;
    for (node, id) in [("known", Some("use1-az6")), ("unknown", None)] {
        let scheduled = bound(&rig.api, with_a_wrong_id(pod(node, None)), node).await?;
        let placed = rig
            .api
            .create(&with_a_wrong_id(pod(&format!("{node}-placed"), Some(node))))
            .await?;
        assert_eq!([ids(&scheduled), ids(&placed)], [[id; 2]; 2], "on {node}");
    }
    Ok(())
}

#[tokio::test]
async fn a_replica_set_that_selects_by_the_label_keeps_its_pods() -> Result<()> {
    let rig = rig().await?;
    let _manager = rig
        .plane
        .start_controller_manager(&["replicaset-controller"])
        .await?;
    let template = with_a_wrong_id(json!({"spec": pod("", None)["spec"]}));
    let spec =
        json!({"replicas": 2, "selector": {"matchLabels": {ZONE_ID: "use1-az9"}}, "template": template});
    let set = manifest("ReplicaSet", "default/zonal", spec);
    let path = zonewise_e2e::path_of(&rig.api.create(&set).await?);
    eventually("the set to count its pods", async || {
        Ok(rig.api.get(&path).await?["status"]["replicas"] == 2)
    })
    .await?;
    let pods = rig.api.list(PODS).await?;
    assert_eq!(
        pods.iter().map(ids).collect::<Vec<_>>(),
        [[None, Some("use1-az9")]; 2]
    );
    Ok(())
}

#[tokio::test]
async fn the_first_pod_of_a_new_node_gets_its_id_while_ec2_hangs() -> Result<()> {
    let rig = rig().await?;
    let _controller = rig.zonewise.start(&[PUBLISH]).await?;
    rig.join(&[Node::ec2("first", "us-east-1a")]).await?;
    wait_for_id(&rig.api, "first", Some("use1-az6")).await?;
    rig.ec2.fail_all(Fault::Hang);
    for node in [
        in_zone("b", "us-east-1b"),
        Node::ec2("c", "us-east-1c").labelled(),
    ] {
        let name = node.name();
        rig.join(std::slice::from_ref(&node)).await?;
        wait_for_zone_label(&rig, name, Some(node.zone())).await?;
        assert_eq!(
            ids(&bound(&rig.api, pod(name, None), name).await?),
            [Some(node.zone_id()); 2]
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_node_that_is_created_again_while_the_controller_is_down_never_gives_its_old_id() -> Result<()> {
    let rig = rig().await?;
    // The two accounts disagree on every name but us-east-1d.
    let flags = [PUBLISH, "--assume-role", &ec2::role_arn(OTHER)];
    let mut controller = rig.zonewise.start(&flags).await?;
    let names = ["agreed", "disputed", "bare", "stays"];
    rig.join(&names.map(|name| Node::ec2(name, "us-east-1a"))).await?;
    for node in names {
        wait_for_id(&rig.api, node, Some("use1-az6")).await?;
    }
    controller.terminate().await?;

    for node in ["agreed", "disputed", "bare"] {
        rig.api.delete(&format!("/api/v1/nodes/{node}")).await?;
    }
    rig.join(&[
        in_zone("agreed", "us-east-1d"),
        in_zone("disputed", "us-east-1b"),
        Node::ec2("bare", "us-east-1c"),
    ])
    .await?;
    for (node, zone, id) in [
        ("agreed", Some("us-east-1d"), Some("use1-az4")),
        ("disputed", Some("us-east-1b"), None),
        ("bare", None, None),
        ("stays", Some("us-east-1a"), Some("use1-az6")),
    ] {
        wait_for_zone_label(&rig, node, zone).await?;
        assert_eq!(
            ids(&bound(&rig.api, pod(node, None), node).await?),
            [id; 2],
            "bound to {node}"
        );
        assert_eq!(id_on(&rig.api, node).await?.as_deref(), id, "created on {node}");
    }

    let _controller = rig.zonewise.start(&flags).await?;
    wait_for_id(&rig.api, "disputed", Some("use1-az1")).await?;
    wait_for_id(&rig.api, "bare", Some("use1-az2")).await
}

#[tokio::test]
async fn pods_bind_as_before_whatever_becomes_of_the_table() -> Result<()> {
    let rig = rig().await?;
    rig.join(&[in_zone("n1", "us-east-1a")]).await?;
    rig.zonewise
        .output(&["run", "--once", PUBLISH])
        .await?
        .success()?;
    wait_for_id(&rig.api, "n1", Some("use1-az6")).await?;

    rig.api.patch(TABLE, &json!({"spec": {"zones": null}})).await?;
    wait_for_id(&rig.api, "n1", None).await?;
    assert_eq!(ids(&bound(&rig.api, pod("empty", None), "n1").await?), [None; 2]);
    rig.api.delete(TABLE).await?;
    assert_eq!(
        ids(&bound(&rig.api, with_a_wrong_id(pod("missing", None)), "n1").await?),
        [None; 2]
    );
    Ok(())
}
