//! Plays scenarios out on real control planes.

use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result};
use futures::future::try_join_all;
use serde_json::{Value, json};
use zonewise_builders::list;
use zonewise_e2e::outage::Cluster;
use zonewise_e2e::{ZONE, path_of};

use crate::case::{Case, Outcome};
use crate::generate::{Change, Scenario, priority_classes};
use crate::webhook::{self, Webhook};

/// A scenario is mostly waiting, so a few control planes can share two cores.
const MOST_PLANES: usize = 6;
/// Fewer scenarios than this do not repay the start of a control plane.
const SCENARIOS_PER_PLANE: usize = 2;

/// Plays a scenario for each seed, and appends each to `record` as it ends.
pub async fn play_all(
    generate: fn(u64) -> Scenario,
    seeds: Range<u64>,
    record: Option<&Path>,
) -> Result<Vec<Case>> {
    let planes = seeds
        .clone()
        .count()
        .div_ceil(SCENARIOS_PER_PLANE)
        .min(MOST_PLANES);
    let shares = (0..planes).map(|plane| seeds.clone().skip(plane).step_by(planes));
    let played = try_join_all(shares.map(|share| play_on_one_plane(generate, share, record))).await?;
    let mut cases: Vec<Case> = played.into_iter().flatten().collect();
    cases.sort_by_key(|case| case.seed);
    Ok(cases)
}

async fn play_on_one_plane(
    generate: fn(u64) -> Scenario,
    seeds: impl Iterator<Item = u64>,
    record: Option<&Path>,
) -> Result<Vec<Case>> {
    let (mut cluster, webhook) = start().await?;
    let mut cases = Vec::new();
    for seed in seeds {
        let case = play(&mut cluster, &webhook, seed, &generate(seed))
            .await
            .with_context(|| format!("cannot play seed {seed}"))?;
        if let Some(file) = record {
            case.append_to(file)?;
        }
        cases.push(case);
    }
    Ok(cases)
}

pub async fn start() -> Result<(Cluster, Webhook)> {
    let cluster = Cluster::start().await?;
    cluster.api.create_all(priority_classes()).await?;
    let webhook = Webhook::start(&cluster.plane).await?;
    Ok((cluster, webhook))
}

/// Returns the dump.
pub async fn set_up(cluster: &mut Cluster, webhook: &Webhook, scenario: &Scenario) -> Result<Value> {
    cluster.clear().await?;
    cluster.join(&scenario.nodes).await?;
    for object in &scenario.objects {
        cluster.api.apply(object).await?;
    }
    cluster.settle().await?;

    let Some(configuration) = &scenario.webhook else {
        return cluster.dump().await;
    };
    cluster.api.create(&webhook.serving(configuration)).await?;
    let mut dump = cluster.dump().await?;
    webhook::restore(&mut dump, configuration)?;
    Ok(dump)
}

async fn play(cluster: &mut Cluster, webhook: &Webhook, seed: u64, scenario: &Scenario) -> Result<Case> {
    let mut case = Case {
        seed,
        cluster: set_up(cluster, webhook, scenario).await?,
        waiting: cluster.waiting().await?,
        before: cluster.running().await?,
        outcomes: Vec::new(),
    };
    // Each change adds to those before it, and the state after each is an outcome.
    let mut outcome = Outcome::default();
    for change in &scenario.changes {
        make(cluster, change, &mut outcome).await?;
        outcome.after = cluster.running().await?;
        outcome.waiting = cluster.waiting().await?;
        case.outcomes.push(outcome.clone());
    }
    Ok(case)
}

/// Makes a change, waits until nothing moves, and notes how to ask `what-if` about it.
pub async fn make(cluster: &mut Cluster, change: &Change, outcome: &mut Outcome) -> Result<()> {
    outcome.flags.extend(change.flags());
    match change {
        Change::Scale { workload, replicas } => {
            cluster
                .api
                .patch(&path_of(workload), &json!({"spec": {"replicas": replicas}}))
                .await?;
            cluster.settle().await
        }
        Change::Apply(workload) => {
            outcome.manifests = Some(list([workload.clone()]));
            cluster.api.apply(workload).await?;
            cluster.settle().await
        }
        Change::ZoneFails { name, .. } => {
            let mut nodes = cluster.api.all_labels().await?;
            nodes.retain(|_, labels| labels[ZONE] == *name);
            outcome.exposed = only_on(cluster, &Vec::from_iter(nodes.into_keys()), 1).await?;
            cluster.fail_zone(name).await
        }
        Change::Replace(nodes) => {
            outcome.drained = Some(cluster.replace(nodes).await?);
            Ok(())
        }
        Change::NodesDeleted => cluster.delete_dead_nodes().await,
        Change::Drain(nodes) => {
            outcome.exposed = only_on(cluster, nodes, 2).await?;
            outcome.drained = Some(cluster.drain(nodes).await?);
            Ok(())
        }
    }
}

/// The workloads that have `least` ready pods or more, all of them on `nodes`.
async fn only_on(cluster: &Cluster, nodes: &[String], least: u64) -> Result<Vec<String>> {
    let elsewhere = cluster
        .running_on(|node| nodes.iter().all(|own| own != node))
        .await?;
    let mut all = cluster.running().await?;
    all.retain(|name, count| {
        *count >= least
            && elsewhere[name] == 0
            && !name.starts_with("Job/")
            && !name.starts_with("DaemonSet/")
    });
    Ok(all.into_keys().collect())
}
