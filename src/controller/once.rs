//! `--once`: the same loops, ended when nothing is left to do or something stays down.

use std::time::Instant;

use anyhow::{Result, bail};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Api, ListParams};
use kube::{Config, ResourceExt};
use tracing::warn;
use zonewise_model::state::{NAME, USUAL_NAMESPACES};
use zonewise_model::{Str, text};

use super::backoff::PATIENCE;
use super::connection::{Connection, LONGEST_SILENCE};
use super::ec2::NoRegion;
use super::index::Index;
use super::pod_zones::Upgrade;
use super::retry::Setbacks;
use super::{Controller, PUBLISH, Settings, UPGRADE};
use crate::cluster::access;

/// Says whether every EC2 node is labelled, no switch is held, and what was to be published is.
pub async fn run(settings: Settings, mut config: Config, stop: impl Future<Output = ()>) -> Result<bool> {
    let setbacks = Setbacks::default();
    let mut stop = std::pin::pin!(stop);
    config.default_namespace = tokio::select! {
        () = &mut stop => return Ok(false),
        setback = setbacks.first() => bail!(setback),
        namespace = choose_namespace(&settings, &config, &setbacks) => namespace?,
    };
    let controller = Controller::start(settings, config, setbacks.clone()).await?;
    let work = async {
        tokio::select! {
            biased;
            () = stop => Ok(false),
            setback = setbacks.first() => bail!(setback),
            is_done = controller.while_leading(async || label_all(&controller).await) => Ok(is_done),
        }
    };
    controller.run_until(work, NoRegion::GoOn).await
}

/// A run from outside has its own default namespace, yet must honour the style that the controller recorded.
/// Anyone may be able to create a ConfigMap somewhere, so it never goes by what one holds.
async fn choose_namespace(settings: &Settings, config: &Config, setbacks: &Setbacks) -> Result<String> {
    let api = Api::<ConfigMap>::all(Connection::new(config.clone(), LONGEST_SILENCE)?.client());
    let params = ListParams::default().fields(&format!("metadata.name={NAME}"));
    let list = async || match api.list_metadata(&params).await {
        Err(error) if access::status(&error) == Some(403) => Ok(Vec::new()),
        listed => Ok(listed?.iter().filter_map(ResourceExt::namespace).collect()),
    };
    let found: Vec<String> = setbacks
        .retry("look for the controller's ConfigMap")
        .until_ok(list)
        .await;
    let usual = USUAL_NAMESPACES
        .into_iter()
        .find(|usual| found.iter().any(|found| found == usual));
    let chosen = usual
        .filter(|_| !settings.namespace_was_given)
        .unwrap_or(&config.default_namespace);
    for other in found.iter().filter(|found| *found != chosen) {
        warn!(
            "passing over the ConfigMap {other}/{NAME}: only the one in {chosen} counts. \
             If the controller runs in {other}, pass --namespace {other}"
        );
    }
    Ok(chosen.to_owned())
}

async fn label_all(controller: &Controller) -> bool {
    let is_held = match controller.guard() {
        Some(guard) => !guard.run_once().await,
        None => false,
    };
    controller
        .index
        .wait_until(|index| index.has_done_its_best(Instant::now()))
        .await;
    if let Err(error) = controller.state.store_table().await {
        warn!("cannot store the zone table in the ConfigMap {NAME}: {error}");
    }
    let is_published = publish(controller).await;
    let _ = tokio::time::timeout(PATIENCE, controller.events.flush()).await;

    let unlabelled: Vec<Str> = controller
        .index
        .read(|index| index.unlabelled().cloned().collect());
    if !unlabelled.is_empty() {
        warn!(
            "{} stayed unlabelled: {}",
            text::count(unlabelled.len(), "node"),
            text::list(&unlabelled, 10)
        );
    }
    unlabelled.is_empty() && !is_held && is_published
}

/// Says whether pods have what `--publish-zone-ids` asks for.
async fn publish(controller: &Controller) -> bool {
    let Some(publisher) = controller.publisher() else {
        return true;
    };
    if let Err(error) = publisher.publish().await {
        warn!("cannot {PUBLISH}: {error}");
        return false;
    }
    // The upgrade would wait for EC2 without end.
    if controller.index.read(Index::has_located_all)
        && let Err(error) = Upgrade(&publisher).attempt().await
    {
        warn!("cannot {UPGRADE}: {error}");
    }
    true
}
