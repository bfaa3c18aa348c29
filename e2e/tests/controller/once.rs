//! `zonewise run --once`: whose state it obeys, and when it gives up.

use std::time::Duration;

use anyhow::Result;
use zonewise_builders::controller_state;
use zonewise_e2e::{Fault, Node, Proxy, Rig, Seen};

use crate::assert_zone;

async fn record_ids_in(rig: &Rig, namespace: &str) -> Result<()> {
    rig.api.apply(&zonewise_builders::namespace(namespace)).await?;
    let state = controller_state(namespace, Some("id"), "[]");
    rig.api.apply(&state).await.map(drop)
}

#[tokio::test]
async fn only_the_state_in_the_controllers_own_namespace_overwrites_a_label() -> Result<()> {
    let rig = Rig::start().await?;
    rig.join(&[Node::ec2("a", "us-east-1a").labelled()]).await?;
    record_ids_in(&rig, "tenant").await?;

    for flags in [&[][..], &["--namespace", "kube-public"]] {
        let output = rig.admin().output(&[&["run", "--once"], flags].concat()).await?;
        assert!(
            output
                .stderr
                .contains("passing over the ConfigMap tenant/zonewise"),
            "{output:?}"
        );
        assert_zone(&rig, "a", Some("us-east-1a"), Some("use1-az6")).await?;
    }

    record_ids_in(&rig, "zonewise").await?;
    rig.admin().output(&["run", "--once"]).await?.success()?;
    assert_zone(&rig, "a", Some("use1-az6"), Some("use1-az6")).await
}

#[tokio::test]
async fn a_switch_with_ec2_down_and_no_aws_node_ends_as_held() -> Result<()> {
    let rig = Rig::start_with_switch(Some(true)).await?;
    rig.join(&[Node::bare("gce").provider_id("gce://project/zone/gce")])
        .await?;
    rig.ec2.fail_all(Fault::Throttle);

    let mut run = rig.zonewise.spawn(&["--once", "--zone-id-in-standard-key"])?;

    assert_eq!(run.process.wait().await?, Some(1));
    assert!(run.log().contains("EC2 has given no zone table"), "{}", run.log());
    Ok(())
}

#[tokio::test]
async fn it_outlasts_an_api_server_that_takes_no_patch_for_ten_seconds() -> Result<()> {
    let rig = Rig::start().await?;
    let nodes = [Node::ec2("a", "us-east-1a")];
    rig.join(&nodes).await?;
    let proxy = Proxy::start(&rig.kubeconfig).await?;
    proxy.hold_node_patches();
    let mut run = proxy.front(&rig.zonewise).spawn(&["--once"])?;
    proxy.wait_for(Seen::is_node_patch).await?;

    proxy.cut();
    tokio::time::sleep(Duration::from_secs(10)).await;
    proxy.restore();

    assert_eq!(run.process.wait().await?, Some(0));
    rig.wait_until_labelled(&nodes).await
}
