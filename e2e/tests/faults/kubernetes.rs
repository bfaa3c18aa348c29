//! The API server, and the way to it, fail.

use std::time::Duration;

use anyhow::Result;
use serde_json::json;
use zonewise_e2e::drill::{Drill, Outage};
use zonewise_e2e::{Node, Seen, ZONE_ID};

use crate::show;

const LENGTH: Duration = Duration::from_secs(3);

#[tokio::test]
async fn work_resumes_after_the_api_server_is_killed_and_restarted() -> Result<()> {
    let mut drill = Drill::start().await?;
    let controller = drill.start_controller(&["--leader-elect"]).await?;

    show(
        &drill
            .suffer(Outage::ApiServerKilled, Duration::from_secs(1), drill.next_node())
            .await?,
    );

    assert!(controller.metric("zonewise_watch_errors_total", &[]).await? >= 1.0);
    assert_eq!(controller.status("/healthz").await?, 200);
    Ok(())
}

#[tokio::test]
async fn work_resumes_after_connections_are_cut_or_stalled() -> Result<()> {
    let mut drill = Drill::start().await?;
    let _controller = drill.start_controller(&[]).await?;
    for outage in [Outage::ConnectionsCut, Outage::ConnectionsStalled] {
        show(&drill.suffer(outage, LENGTH, drill.next_node()).await?);
    }
    Ok(())
}

#[tokio::test]
async fn a_connection_that_stays_silent_for_good_is_replaced() -> Result<()> {
    let mut drill = Drill::start().await?;
    let _controller = drill.start_controller(&[]).await?;
    show(&drill.suffer_dead_connections().await?);
    Ok(())
}

#[tokio::test]
async fn too_many_requests_slows_the_controller_down_until_it_ends() -> Result<()> {
    let mut drill = Drill::start().await?;
    let _controller = drill.start_controller(&[]).await?;

    show(
        &drill
            .suffer(Outage::TooManyRequests, LENGTH, drill.next_node())
            .await?,
    );

    let patches = drill.proxy.seen(Seen::is_node_patch).len();
    assert!(patches <= 20, "{patches} patches for two nodes is no backoff");
    Ok(())
}

#[tokio::test]
async fn nothing_is_missed_across_a_410_and_a_slow_two_page_list() -> Result<()> {
    let mut drill = Drill::start().await?;
    for _ in 0..5 {
        drill.join_next().await?;
    }
    let controller = drill.start_controller(&[]).await?;
    let on_first_page = |name: &str| Node::ec2(&format!("a-{name}"), "us-east-1b");

    drill.proxy.withhold_node_events();
    drill.join(on_first_page("joined-in-the-gap")).await?;
    drill.join_next().await?;
    drill.leave("node-00001").await?;
    drill
        .rig
        .api
        .set_labels("node-00000", json!({ZONE_ID: null}))
        .await?;

    drill.proxy.hold_later_pages(4);
    drill.proxy.expire_node_watches();
    drill.proxy.wait_for(Seen::is_later_page).await?;
    drill.join(on_first_page("joined-between-pages")).await?;
    // Time for any reconcile that the first page set off to run against the old cache.
    tokio::time::sleep(Duration::from_secs(2)).await;
    drill.proxy.restore();

    drill.wait_until_right().await?;
    controller.wait_for_nodes("ok", 8).await?;
    controller.wait_for_metric("zonewise_nodes", &[], 8).await
}

#[tokio::test]
async fn a_controller_is_not_ready_until_it_has_listed_every_node() -> Result<()> {
    let mut drill = Drill::start().await?;
    for _ in 0..3 {
        drill.join_next().await?;
    }
    drill.proxy.hold_later_pages(2);
    let controller = drill.proxy.front(&drill.rig.zonewise).spawn(&[])?;
    drill.proxy.wait_for(Seen::is_later_page).await?;

    assert_eq!(controller.status("/readyz").await?, 503);
    assert_eq!(controller.status("/healthz").await?, 200);

    drill.proxy.restore();
    drill.wait_until_right().await?;
    assert_eq!(controller.status("/readyz").await?, 200);
    Ok(())
}
