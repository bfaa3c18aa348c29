//! Plays scenarios out on real control planes.

use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result};
use futures::future::try_join_all;
use serde_json::json;
use zonewise_builders::list;
use zonewise_e2e::outage::Cluster;
use zonewise_e2e::path_of;

use crate::case::{Case, Outcome};
use crate::generate::{Change, Scenario, priority_classes};

/// A scenario is mostly waiting, so a few control planes can share two cores.
const MOST_PLANES: usize = 3;
/// Fewer scenarios than this do not repay the start of a control plane.
const SCENARIOS_PER_PLANE: usize = 2;

/// Plays a scenario for each seed, and appends each to `record` as it ends.
pub async fn play_all(seeds: Range<u64>, record: Option<&Path>) -> Result<Vec<Case>> {
    let planes = seeds
        .clone()
        .count()
        .div_ceil(SCENARIOS_PER_PLANE)
        .min(MOST_PLANES);
    let shares = (0..planes).map(|plane| seeds.clone().skip(plane).step_by(planes));
    let played = try_join_all(shares.map(|share| play_on_one_plane(share, record))).await?;
    let mut cases: Vec<Case> = played.into_iter().flatten().collect();
    cases.sort_by_key(|case| case.seed);
    Ok(cases)
}

async fn play_on_one_plane(seeds: impl Iterator<Item = u64>, record: Option<&Path>) -> Result<Vec<Case>> {
    let mut cluster = Cluster::start().await?;
    cluster.api.create_all(priority_classes()).await?;
    let mut cases = Vec::new();
    for seed in seeds {
        let case = play(&mut cluster, seed)
            .await
            .with_context(|| format!("cannot play seed {seed}"))?;
        if let Some(file) = record {
            case.append_to(file)?;
        }
        cases.push(case);
    }
    Ok(cases)
}

async fn play(cluster: &mut Cluster, seed: u64) -> Result<Case> {
    let scenario = Scenario::generate(seed);
    cluster.clear().await?;
    cluster.join(&scenario.nodes).await?;
    for object in &scenario.objects {
        cluster.api.apply(object).await?;
    }
    cluster.settle().await?;

    let mut case = Case {
        seed,
        cluster: cluster.dump().await?,
        before: cluster.running().await?,
        outcomes: Vec::new(),
    };
    // Each change adds to those before it, and the state after each is an outcome.
    let mut outcome = Outcome::default();
    for change in &scenario.changes {
        make(cluster, change, &mut outcome).await?;
        outcome.after = cluster.running().await?;
        case.outcomes.push(outcome.clone());
    }
    Ok(case)
}

/// Makes a change, waits until nothing moves, and notes how to ask `what-if` about it.
async fn make(cluster: &mut Cluster, change: &Change, outcome: &mut Outcome) -> Result<()> {
    match change {
        Change::Scale { workload, replicas } => {
            let kind = workload["kind"].as_str().context("a kind")?.to_lowercase();
            let name = workload["metadata"]["name"].as_str().context("a name")?;
            outcome.flags.push(format!("--scale={kind}/{name}={replicas}"));
            cluster
                .api
                .patch(&path_of(workload), &json!({"spec": {"replicas": replicas}}))
                .await?;
            cluster.settle().await
        }
        Change::Apply(workload) => {
            outcome.flags.push("--apply=-".to_owned());
            outcome.manifests = Some(list([workload.clone()]));
            cluster.api.apply(workload).await?;
            cluster.settle().await
        }
        Change::ZoneFails { name, asked_as } => {
            outcome.flags.push(format!("--zone-fails={asked_as}"));
            cluster.fail_zone(name).await
        }
        Change::NodesDeleted => {
            outcome.flags.push("--nodes-deleted".to_owned());
            cluster.delete_dead_nodes().await
        }
        Change::Drain(nodes) => {
            outcome
                .flags
                .extend(nodes.iter().map(|node| format!("--drain={node}")));
            outcome.drained = Some(cluster.drain(nodes).await?);
            Ok(())
        }
    }
}
