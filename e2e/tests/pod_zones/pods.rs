//! Which ID a pod gets.

use anyhow::Result;
use serde_json::{Value, json};
use zonewise_e2e::pod_zones::{PODS, PUBLISH, PUBLISHED_IDS, id_of, id_on, pod, wait_for_id};
use zonewise_e2e::{Node, OTHER, ZONE_ID, ec2, eventually, eventually_some};

use crate::{bound, rig};

const STALE: &str = "zonewise/stale-zone-id";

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
    let set = json!({
        "apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": {"name": "zonal", "namespace": "default"},
        "spec": {"replicas": 2, "selector": {"matchLabels": {ZONE_ID: "use1-az9"}}, "template": template},
    });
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
async fn a_node_that_is_created_again_while_the_controller_is_down_never_gives_its_old_id() -> Result<()> {
    let rig = rig().await?;
    let mut controller = rig.zonewise.start(&[PUBLISH]).await?;
    rig.join(&["labelled", "bare", "stays"].map(|name| Node::ec2(name, "us-east-1a")))
        .await?;
    for node in ["labelled", "bare", "stays"] {
        wait_for_id(&rig.api, node, Some("use1-az6")).await?;
    }
    controller.terminate().await?;

    for node in ["labelled", "bare"] {
        rig.api.delete(&format!("/api/v1/nodes/{node}")).await?;
    }
    rig.join(&[
        Node::ec2("labelled", "us-east-1b").labelled(),
        Node::ec2("bare", "us-east-1c"),
    ])
    .await?;
    for (node, id) in [
        ("labelled", Some("use1-az1")),
        ("bare", None),
        ("stays", Some("use1-az6")),
    ] {
        assert_eq!(
            ids(&bound(&rig.api, pod(node, None), node).await?),
            [id; 2],
            "bound to {node}"
        );
        assert_eq!(id_on(&rig.api, node).await?.as_deref(), id, "created on {node}");
    }

    let _controller = rig.zonewise.start(&[PUBLISH]).await?;
    eventually("a status update to clear the mark", async || {
        let heartbeat = json!({"status": {"nodeInfo": {"bootID": fastrand::u32(..).to_string()}}});
        rig.api.patch("/api/v1/nodes/bare/status", &heartbeat).await?;
        Ok(!rig.api.labels("bare").await?.contains_key(STALE))
    })
    .await?;
    wait_for_id(&rig.api, "bare", Some("use1-az2")).await
}

#[tokio::test]
async fn pods_bind_as_before_whatever_becomes_of_the_data() -> Result<()> {
    let rig = rig().await?;
    rig.join(&[Node::ec2("n1", "us-east-1a")]).await?;
    assert_eq!(ids(&bound(&rig.api, pod("empty", None), "n1").await?), [None; 2]);
    for (version, id) in [("1", Some("use1-az6")), ("2", None)] {
        rig.api
            .patch(
                PUBLISHED_IDS,
                &json!({"data": {"version": version, "use1-az6": "\nn1\n"}}),
            )
            .await?;
        wait_for_id(&rig.api, "n1", id).await?;
    }
    assert_eq!(ids(&bound(&rig.api, pod("newer", None), "n1").await?), [None; 2]);
    rig.api.delete(PUBLISHED_IDS).await?;
    assert_eq!(
        ids(&bound(&rig.api, with_a_wrong_id(pod("missing", None)), "n1").await?),
        [None; 2]
    );
    Ok(())
}
