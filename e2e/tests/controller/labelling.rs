//! The main job.

use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};
use zonewise_e2e::{HOME, Node, Operation, REGION, Rig, ZONE, ZONE_ID, fleet};

use crate::{assert_zone, warning};

#[tokio::test]
async fn old_and_new_nodes_get_their_labels_in_one_patch_each_and_without_events() -> Result<()> {
    let rig = Rig::start().await?;
    let mut nodes = fleet(4);
    nodes.extend([
        Node::ec2("local", "us-east-1-bos-1a"),
        Node::ec2("wavelength", "us-east-1-wl1-bos-wlz-1"),
    ]);
    rig.join(&nodes[..3]).await?;
    let mut controller = rig.zonewise.start(&[]).await?;
    rig.join(&nodes[3..]).await?;

    controller.wait_for_nodes("ok", 6).await?;
    rig.wait_until_labelled(&nodes).await?;
    for node in &nodes {
        let metadata = rig.api.get(&format!("/api/v1/nodes/{}", node.name())).await?["metadata"].take();
        assert_eq!(
            metadata["labels"],
            node.clone().labelled().json()["metadata"]["labels"]
        );
        let managers = metadata["managedFields"]
            .as_array()
            .expect("the API server tracks managers");
        assert!(
            managers.iter().any(|entry| entry["manager"] == "zonewise"),
            "{managers:?}"
        );
    }
    controller
        .wait_for_metric("zonewise_node_patches_total", &[("result", "ok")], 6)
        .await?;
    assert!(controller.is_leader().await?);
    assert_eq!(
        controller
            .metric("zonewise_zone_style", &[("style", "name")])
            .await?,
        1.0
    );
    let calls = controller
        .metric("zonewise_ec2_calls_total", &[("result", "ok")])
        .await?;
    assert_eq!(calls, rig.ec2.total_calls() as f64);
    assert_eq!(controller.status("/healthz").await?, 200);

    assert_eq!(controller.terminate().await?, Some(0));
    assert_eq!(rig.node_patches()?.len(), nodes.len());
    assert_eq!(rig.ec2.calls(Operation::DescribeAvailabilityZones), 1);
    // The API server writes Events of its own.
    let ours = "/apis/events.k8s.io/v1/events?fieldSelector=reportingController%3Dzonewise";
    assert_eq!(rig.api.list(ours).await?, [] as [Value; 0]);
    Ok(())
}

#[tokio::test]
async fn deleted_labels_come_back_and_a_wrong_id_is_repaired() -> Result<()> {
    let rig = Rig::start().await?;
    let nodes = [
        Node::ec2("stripped", "us-east-1a"),
        Node::ec2("wrong-at-start", "us-east-1b").label(ZONE_ID, "use1-az4"),
        Node::ec2("spoilt", "us-east-1c"),
        Node::ec2("own-region", "us-east-1a").label(REGION, "virginia"),
    ];
    rig.join(&nodes).await?;
    let _controller = rig.zonewise.start(&[]).await?;
    rig.wait_until_labelled(&nodes).await?;

    rig.api
        .set_labels("stripped", json!({ZONE: null, ZONE_ID: null, REGION: null}))
        .await?;
    rig.api.set_labels("spoilt", json!({ZONE_ID: "nonsense"})).await?;

    rig.wait_until_labelled(&nodes).await?;
    assert_eq!(rig.api.labels("stripped").await?[REGION], "us-east-1");
    assert_eq!(rig.api.labels("own-region").await?[REGION], "virginia");
    for (node, old_value) in [("wrong-at-start", "use1-az4"), ("spoilt", "nonsense")] {
        let event = rig.api.wait_for_event("LabelRepaired", node).await?;
        assert_eq!(event["type"], "Normal");
        assert!(event["note"].to_string().contains(old_value), "{event}");
    }
    Ok(())
}

#[tokio::test]
async fn an_unknown_zone_has_the_table_fetched_again_but_not_for_every_node() -> Result<()> {
    let rig = Rig::start().await?;
    let _controller = rig.zonewise.start(&[]).await?;
    let ordinary = fleet(2);
    rig.join(&ordinary[..1]).await?;
    rig.wait_until_labelled(&ordinary[..1]).await?;

    let in_no_zone = |index| {
        Node::bare(&format!("lost-{index}")).provider_id(&format!("aws:///us-east-1z/x/fargate-{index}"))
    };
    for index in 0..20 {
        rig.join(&[in_no_zone(index)]).await?;
    }
    rig.join(&ordinary[1..]).await?;
    rig.wait_until_labelled(&ordinary).await?;

    rig.ec2.add_zone(HOME, "us-east-1g", "use1-az7");
    rig.join(&[Node::ec2("pioneer", "us-east-1g")]).await?;
    rig.api.wait_for_label("pioneer", ZONE_ID, "use1-az7").await?;

    assert_zone(&rig, "pioneer", Some("us-east-1g"), Some("use1-az7")).await?;
    assert!(
        warning(&rig, "ZoneUnresolved", "lost-0")
            .await?
            .contains("us-east-1z")
    );
    assert_eq!(rig.api.labels("lost-0").await?.get(ZONE_ID), None);
    let fetches = rig.ec2.calls(Operation::DescribeAvailabilityZones);
    assert!((2..10).contains(&fetches), "{fetches} fetches");
    Ok(())
}

#[tokio::test]
async fn a_writer_that_keeps_undoing_a_label_is_named_and_not_fought() -> Result<()> {
    let rig = Rig::start().await?;
    let nodes = fleet(2);
    rig.join(&nodes[..1]).await?;
    let controller = rig.zonewise.start(&[]).await?;

    let undo = json!({"metadata": {"labels": {ZONE_ID: "use1-az4"}}});
    let rival = async {
        while rig
            .api
            .patch("/api/v1/nodes/node-00000?fieldManager=rival-agent", &undo)
            .await
            .is_ok()
        {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    let observer = async {
        let note = warning(&rig, "LabelContested", "node-00000").await?;
        assert!(note.contains("rival-agent") && note.contains(ZONE_ID), "{note}");
        let patches_at_warning = rig.node_patches()?.len();

        rig.join(&nodes[1..]).await?;
        rig.wait_until_labelled(&nodes[1..]).await?;
        tokio::time::sleep(Duration::from_secs(2)).await;
        let patches_since = rig.node_patches()?.len() - patches_at_warning;
        assert!(patches_since <= 5, "{patches_since} patches in two seconds");
        anyhow::Ok(())
    };
    tokio::select! {
        () = rival => panic!("the rival's patch failed"),
        result = observer => result?,
    }

    assert!(controller.metric("zonewise_label_contests_total", &[]).await? >= 1.0);
    rig.wait_until_labelled(&nodes).await
}
