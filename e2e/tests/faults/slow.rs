//! An API server that is slow is not dead.

use std::time::Duration;

use anyhow::{Result, ensure};
use zonewise_e2e::drill::Drill;
use zonewise_e2e::{Node, Proxy, Rig, Seen, ZONE, eventually_within};

#[tokio::test]
async fn at_four_and_a_half_seconds_a_request_it_leads_steadily_labels_and_switches() -> Result<()> {
    let rig = Rig::start_with_switch(Some(true)).await?;
    let nodes = [Node::numbered(0).labelled(), Node::numbered(1)];
    rig.join(&nodes).await?;
    let proxy = Proxy::start(&rig.kubeconfig).await?;
    proxy.slow_down(Duration::from_millis(4500));

    let controller = proxy
        .front(&rig.zonewise)
        .start(&["--leader-elect", "--zone-id-in-standard-key"])
        .await?;

    eventually_within(Duration::from_secs(150), "the switch", async || {
        let labels = rig.api.all_labels().await?;
        Ok(nodes.iter().all(|node| {
            labels[node.name()]
                .get(ZONE)
                .is_some_and(|zone| zone == node.zone_id())
        }))
    })
    .await?;
    assert!(controller.is_leader().await? && !controller.log().contains("lost the Lease"));
    assert_eq!(controller.metric("zonewise_watch_errors_total", &[]).await?, 0.0);
    Ok(())
}

#[tokio::test]
async fn behind_a_ten_second_webhook_each_node_still_takes_one_patch() -> Result<()> {
    let mut drill = Drill::start().await?;
    let controller = drill.start_controller(&["--leader-elect"]).await?;
    drill.proxy.delay_node_patches(Duration::from_secs(10));

    for _ in 0..24 {
        drill.join_next().await?;
    }

    drill.wait_until_right().await?;
    assert_eq!(drill.proxy.seen(Seen::is_node_patch).len(), 25);
    assert_eq!(
        controller
            .metric("zonewise_node_patches_total", &[("result", "error")])
            .await?,
        0.0
    );
    Ok(())
}

#[tokio::test]
async fn retry_after_is_honoured() -> Result<()> {
    const RETRY_AFTER: u32 = 5;
    let mut drill = Drill::start().await?;
    let controller = drill.start_controller(&[]).await?;
    drill.proxy.throttle(RETRY_AFTER);

    drill.join_next().await?;
    controller.wait_for_log("Too many requests").await?;
    drill.proxy.restore();

    drill.wait_until_right().await?;
    let [_, refused, repeated] = &drill.proxy.seen(Seen::is_node_patch)[..] else {
        anyhow::bail!("the second node should take two patches");
    };
    ensure!(repeated.at - refused.at >= Duration::from_secs(RETRY_AFTER.into()));
    Ok(())
}
