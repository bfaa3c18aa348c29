//! The step in which `what-if` predicts a zone's failure, and the zone then fails.

use anyhow::{Context, Result, ensure};
use zonewise_e2e::outage::Cluster;
use zonewise_e2e::{HOME, Node, Zonewise, ec2};

use crate::{gate, say, show, show_report};

const WEB: &str = include_str!("web.yaml");
const ZONES: [&str; 3] = ["us-east-1a", "us-east-1b", "us-east-1c"];
const FAILING: &str = ZONES[0];

pub async fn show_the_spread_trap() -> Result<()> {
    say("5. In a new cluster, nine replicas are spread 3/3/3 with maxSkew 1. Any one zone has room for all.");
    let mut cluster = Cluster::start().await?;
    cluster
        .join(&ZONES.map(|zone| Node::ec2(&format!("node-{zone}"), zone).labelled().json()))
        .await?;
    cluster.plane.apply(WEB).await?;
    show_replicas(&mut cluster, 9).await?;

    let zone_id = ec2::zone_id(HOME, FAILING);
    say(&format!("What if {zone_id} fails?"));
    let zonewise = Zonewise::offline().env("KUBECONFIG", cluster.plane.kubeconfig());
    let fails = format!("--zone-fails={zone_id}");
    show_report(&zonewise, &["what-if", &fails], 1).await?;
    let report = zonewise
        .output(&["what-if", &fails, "-o", "json"])
        .await?
        .json()?;
    let cure = &report["scenarios"][0]["workloads"][0]["cures"][0]["command"];
    let cure = cure
        .as_str()
        .context("what-if gave no command as its first cure")?;

    gate::show_the_gate(&zonewise).await?;

    say(
        "Now that zone does fail. Its pods are evicted after a second here, and the real scheduler refuses their replacements.",
    );
    cluster.fail_zone(FAILING).await?;
    show(&cluster.plane, "kubectl get nodes").await?;
    show_replicas(&mut cluster, 6).await?;

    say("Apply the cure that it printed, and all nine run again in the two zones that are left.");
    show(&cluster.plane, cure).await?;
    show_replicas(&mut cluster, 9).await
}

async fn show_replicas(cluster: &mut Cluster, expected: u64) -> Result<()> {
    cluster.settle().await?;
    show(&cluster.plane, "kubectl get deployment web").await?;
    let running = cluster.running().await?;
    ensure!(
        running.get("Deployment/default/web") == Some(&expected),
        "expected {expected} replicas: {running:?}"
    );
    Ok(())
}
