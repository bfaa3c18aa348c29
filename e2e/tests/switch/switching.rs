//! The switch itself ends uniform, whatever happens meanwhile.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::Result;
use futures::StreamExt;
use kube::ResourceExt;
use kube::runtime::{WatchStreamExt, watcher};
use serde_json::json;
use tokio::task::JoinSet;
use zonewise_e2e::{Api, BETA, LabelRecorder, Node, OTHER, Proxy, Seen, ZONE, ec2, eventually, fleet};

use crate::cluster::{Cluster, Style, TO_IDS, TO_NAMES, wait_until_held};

#[tokio::test]
async fn each_node_changes_once_in_one_patch_to_its_own_accounts_id() -> Result<()> {
    let mut cluster = Cluster::start().await?;
    let foreign = Style::Names.label(Node::ec2("foreign", "us-east-1a").account(OTHER));
    cluster
        .join([
            foreign,
            Node::ec2("no-beta", "us-east-1b").label(ZONE, "us-east-1b"),
        ])
        .await?;
    let (api, role) = (&cluster.rig.api, ec2::role_arn(OTHER));
    let recorder = LabelRecorder::start(api).await?;

    let controller = cluster.controller(&[TO_IDS, "--assume-role", &role]).await?;

    cluster.wait_until_uniform(Style::Ids).await?;
    api.wait_for_event("SwitchStarted", "zonewise").await?;
    api.wait_for_event("SwitchFinished", "zonewise").await?;
    controller
        .wait_for_metric("zonewise_zone_style", &[("style", "id")], 1)
        .await?;
    cluster.each_switched_once(&recorder).await?;
    for sighting in recorder.history() {
        let zone = sighting.labels.get(ZONE).expect("ZONE is never removed");
        assert_eq!(
            sighting.labels.get(BETA),
            (sighting.node != "no-beta").then_some(zone),
            "{sighting:?}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn the_style_is_recorded_before_the_first_node_changes() -> Result<()> {
    let cluster = Cluster::labelled().await?;
    let proxy = Proxy::start(&cluster.rig.kubeconfig).await?;
    proxy.hold_node_patches();

    let _controller = proxy.front(&cluster.rig.zonewise).start(&[TO_IDS]).await?;

    eventually("the first patch", async || {
        Ok(!proxy.seen(Seen::is_node_patch).is_empty())
    })
    .await?;
    cluster.is_uniform(Style::Names).await?;
    assert_eq!(cluster.recorded_style().await?, "id");
    Ok(())
}

#[tokio::test]
async fn a_controller_killed_half_way_finishes_the_switch_even_past_a_new_blocker() -> Result<()> {
    let cluster = Cluster::with(
        Some(true),
        fleet(150).into_iter().map(|node| Style::Names.label(node)),
    )
    .await?;
    cluster.run_once(&[], 0).await?;
    let recorder = LabelRecorder::start(&cluster.rig.api).await?;
    let switched = || {
        recorder
            .latest()
            .values()
            .filter(|labels| labels[ZONE].starts_with("use1-"))
            .count()
    };
    let proxy = Proxy::start(&cluster.rig.kubeconfig).await?;
    proxy.delay_node_patches(Duration::from_secs(2));
    let mut doomed = proxy.front(&cluster.rig.zonewise).start(&[TO_IDS]).await?;
    eventually("the switch to begin", async || Ok(switched() > 0)).await?;
    proxy.hold_node_patches();
    doomed.process.kill().await?;
    recorder.catch_up().await?;
    assert!(switched() < cluster.nodes.len(), "the kill came too late");
    cluster.add_blocker("us-east-1a").await?;

    let _successor = cluster.controller(&[TO_IDS]).await?;

    cluster.wait_until_uniform(Style::Ids).await?;
    cluster.each_switched_once(&recorder).await
}

#[tokio::test]
async fn a_writer_that_copies_beta_over_zone_finds_nothing_to_undo_in_either_direction() -> Result<()> {
    let cluster = Cluster::labelled().await?;
    let api = &cluster.rig.api;
    let copies = Arc::new(AtomicUsize::new(0));
    let mut copier = JoinSet::new();
    copier.spawn(copy_beta_over_zone(api.clone(), copies.clone()));
    let copier_has_caught_up = async |style| {
        api.set_labels("a", json!({ZONE: "bait"})).await?;
        cluster.wait_until_uniform(style).await
    };
    copier_has_caught_up(Style::Names).await?;

    for (flag, style) in [(TO_IDS, Style::Ids), (TO_NAMES, Style::Names)] {
        cluster.run_once(&[flag], 0).await?;
        copier_has_caught_up(style).await?;
    }

    assert_eq!(
        copies.load(Ordering::SeqCst),
        3,
        "it copied more than the three baits"
    );
    Ok(())
}

#[tokio::test]
async fn the_way_back_is_guarded_in_the_same_way() -> Result<()> {
    let cluster = Cluster::start().await?;
    cluster.run_once(&[TO_IDS], 0).await?;
    cluster.add_blocker("use1-az6").await?;

    let controller = cluster.controller(&[TO_NAMES]).await?;

    wait_until_held(&controller).await?;
    cluster.is_uniform(Style::Ids).await?;
    assert_eq!(cluster.recorded_style().await?, "id");

    cluster
        .cure(
            cluster
                .plan(&["--to", "name"])
                .await?
                .blocker("DaemonSet/default/blocker")?,
        )
        .await?;

    cluster.wait_until_uniform(Style::Names).await?;
    assert_eq!(cluster.recorded_style().await?, "name");
    Ok(())
}

/// What the AWS cloud-controller-manager does to every node that changes.
async fn copy_beta_over_zone(api: Api, copies: Arc<AtomicUsize>) {
    let nodes = kube::Api::<k8s_openapi::api::core::v1::Node>::all(api.client());
    let mut changes = watcher(nodes, watcher::Config::default())
        .default_backoff()
        .applied_objects()
        .boxed();
    while let Some(change) = changes.next().await {
        let Ok(node) = change else { continue };
        let beta = node.labels().get(BETA);
        if node.labels().get(ZONE) != beta {
            copies.fetch_add(1, Ordering::SeqCst);
            api.set_labels(&node.name_any(), json!({ZONE: beta}))
                .await
                .expect("the node exists");
        }
    }
}
