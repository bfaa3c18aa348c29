//! What `explain` says of a workload that has no new pod yet, the real controllers then bear out.
//!
//! `ZONEWISE_ORACLE_ROUNDS` sets how many clusters of workloads are tried.

mod forecast;
mod progress;

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use zonewise_e2e::{Api, eventually, path_of, setting};

use crate::generate::{Case, Workloads, policies};
use crate::live::{Live, start_controllers};
use crate::objects::{name, namespace, pod_path};
use crate::oracle::{Verdict, verdicts};
use crate::stage::{Stage, seed};
use forecast::Forecast;
use progress::Progress;

#[tokio::test]
async fn a_workload_gets_as_far_as_was_foretold() -> Result<()> {
    let mut generator = Workloads::new(seed()?);
    let mut tally = Tally::default();
    for _ in 0..setting("ZONEWISE_ORACLE_ROUNDS", 1)? {
        play(&generator.round(), &mut tally).await?;
    }
    let Tally {
        workloads,
        node_sets,
        short,
        refusals,
        disagreements,
    } = tally;
    println!(
        "{workloads} workloads, {short} fall short, refused: {refusals:?}; {node_sets} node sets; {} disagree",
        disagreements.len()
    );
    assert!(disagreements.is_empty(), "{}", disagreements.join("\n"));
    assert!(0 < short && short < workloads, "only one answer was tested");
    assert_eq!(
        refusals.len(),
        progress::REFUSALS.len(),
        "a kind of refusal never occurred"
    );
    Ok(())
}

#[derive(Default)]
struct Tally {
    workloads: usize,
    node_sets: usize,
    short: usize,
    refusals: BTreeMap<&'static str, usize>,
    disagreements: Vec<String>,
}

impl Tally {
    fn note(&mut self, forecast: &Forecast, check: Result<()>) {
        if let Err(error) = check {
            self.disagreements.push(format!("{forecast}\n  {error:#}"));
        }
    }
}

async fn play(cases: &[Case], tally: &mut Tally) -> Result<()> {
    let stage = Stage::start().await?;
    let api = &stage.plane.api;
    prepare(&stage, cases).await?;
    make_replica_sets(&stage, cases).await?;

    let mut forecasts = Vec::new();
    for case in cases {
        match case.predecessor {
            Some(_) => api.patch(&path_of(&case.workload), &case.workload).await?,
            None => api.create(&case.workload).await?,
        };
        forecasts.push(Forecast::ask(&stage, case).await?);
    }

    let verdicts = first_verdicts(&stage, cases).await?;
    let progress = Progress::read_all(api, cases).await?;
    for (forecast, progress) in forecasts.iter().zip(&progress) {
        if let Some(nodes) = progress.feasible_nodes(&verdicts) {
            tally.node_sets += 1;
            tally.note(forecast, forecast.check_nodes(&nodes));
        }
    }

    let verdicts = last_verdicts(&stage, cases, &forecasts).await?;
    let progress = Progress::read_all(api, cases).await?;
    for (forecast, progress) in forecasts.iter().zip(&progress) {
        tally.workloads += 1;
        tally.short += usize::from(progress.running() < progress.wanted);
        if let Some(rule) = progress.refusal() {
            *tally.refusals.entry(rule).or_default() += 1;
        }
        tally.note(
            forecast,
            forecast
                .check_outcome(progress)
                .and(progress.check_is_final(&verdicts)),
        );
    }
    Ok(())
}

/// Leaves the old revisions running, and no controller.
async fn prepare(stage: &Stage, cases: &[Case]) -> Result<()> {
    let api = &stage.plane.api;
    let [older, newer] = policies::default_storage_classes();
    api.create_all(policies::classes().into_iter().chain([older]))
        .await?;
    // Creation times are in whole seconds.
    tokio::time::sleep(Duration::from_secs(1)).await;
    api.create(&newer).await?;
    api.create_all(cases.iter().map(|case| case.surroundings[0].clone()))
        .await?;
    api.create_all(cases.iter().flat_map(|case| case.surroundings[1..].to_vec()))
        .await?;

    let live = Live::start(&stage.plane).await?;
    live.until_quotas_are_counted().await?;
    api.create_all(cases.iter().filter_map(|case| case.predecessor.clone()))
        .await?;
    live.until("the old revisions to run", async |_| {
        let deployments = api.list("/apis/apps/v1/deployments").await?;
        Ok(deployments
            .iter()
            .all(|old| old["status"]["availableReplicas"] == old["spec"]["replicas"]))
    })
    .await
}

/// Starts the rollouts that only a ReplicaSet shows. With no controller for those, they make no pod.
async fn make_replica_sets(stage: &Stage, cases: &[Case]) -> Result<()> {
    let api = &stage.plane.api;
    let _controller = stage
        .plane
        .start_controller_manager(&["deployment-controller"])
        .await?;
    for case in cases.iter().filter(|case| case.changes_only_the_image()) {
        api.patch(&path_of(&case.workload), &case.workload).await?;
        let sets = format!(
            "/apis/apps/v1/namespaces/{}/replicasets",
            namespace(&case.workload)
        );
        eventually("a second ReplicaSet", async || {
            Ok(api.list(&sets).await?.len() == 2)
        })
        .await?;
    }
    Ok(())
}

/// Lets the controllers make pods while nothing binds, and asks where those could go.
async fn first_verdicts(stage: &Stage, cases: &[Case]) -> Result<BTreeMap<String, Verdict>> {
    let controllers = start_controllers(&stage.plane).await?;
    eventually("every controller to make pods or be refused", async || {
        for progress in Progress::read_all(&stage.plane.api, cases).await? {
            ensure!(progress.has_begun(), "{:?} has not begun", progress.case.features);
        }
        Ok(true)
    })
    .await?;
    drop(controllers);
    verdicts(&stage.plane).await
}

/// Lets the workloads run as far as foretold, and asks whether a pod that is left could still go somewhere.
async fn last_verdicts(
    stage: &Stage,
    cases: &[Case],
    forecasts: &[Forecast],
) -> Result<BTreeMap<String, Verdict>> {
    let api = &stage.plane.api;
    forget_verdicts(api).await?;
    let live = Live::start(&stage.plane).await?;
    let waited = live.until("the workloads to come to rest", async |_| {
        let progress = Progress::read_all(api, cases).await?;
        Ok(forecasts
            .iter()
            .zip(&progress)
            .all(|(forecast, progress)| forecast.is_reached_by(progress)))
    });
    // The comparison that follows names each workload that fell behind.
    if let Err(error) = waited.await {
        eprintln!("{error:#}");
    }
    drop(live);
    forget_verdicts(api).await?;
    verdicts(&stage.plane).await
}

async fn forget_verdicts(api: &Api) -> Result<()> {
    for pod in api.list("/api/v1/pods?fieldSelector=spec.nodeName%3D").await? {
        let status = format!("{}/status", pod_path(namespace(&pod), name(&pod)));
        api.patch(&status, &json!({"status": {"conditions": null}}))
            .await
            .context("forgetting a verdict")?;
    }
    Ok(())
}
