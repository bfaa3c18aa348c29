//! Brings one node's labels in line, with at most one patch.

use std::convert::Infallible;
use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use futures::channel::mpsc::UnboundedReceiver;
use futures::{StreamExt, stream};
use kube::ResourceExt;
use kube::api::Patch;
use kube::runtime::controller::{self, Action, Controller};
use kube::runtime::reflector::{ObjectRef, Store};
use serde_json::json;
use tokio::time::Instant;
use tracing::{info, warn};
use zonewise_topology::labelling::{Assessment, Location, NodeState, Problem, assess};
use zonewise_topology::model::{Labels, Node};
use zonewise_topology::{Str, keys, text};

use super::events::Reason;
use super::gate::WriteError;
use super::tracked::Tracked;
use super::watch::Watched;
use super::{Context, lock};
use crate::report::printable;

const PATCHES_AT_ONCE: u16 = 16;

type Changes = Vec<(&'static str, Str)>;

/// The fleet says which nodes to look at, as it knows more than the watch does.
pub async fn run(context: Arc<Context>, store: Store<Watched>, triggers: UnboundedReceiver<Str>) {
    Controller::for_stream(stream::pending(), store)
        .with_config(controller::Config::default().concurrency(PATCHES_AT_ONCE))
        .reconcile_on(triggers.map(|name| ObjectRef::new(&name)))
        .run(reconcile, |_, never: &Infallible, _| match *never {}, context)
        .for_each(|_| std::future::ready(()))
        .await;
}

enum Step {
    Rest,
    Wait(Duration),
    Patch { node: Arc<Node>, changes: Changes, is_repair: bool },
}

async fn reconcile(watched: Arc<Watched>, context: Arc<Context>) -> Result<Action, Infallible> {
    let name = watched.name_any();
    // Waiting here, in one of the few slots, is what keeps retries few.
    let outage = *lock(&context.api_outage);
    outage.wait().await;
    Ok(match decide(&context, &name) {
        Step::Rest => Action::await_change(),
        Step::Wait(delay) => Action::requeue(delay),
        Step::Patch { node, changes, is_repair } => apply(&context, &node, &changes, is_repair).await,
    })
}

fn decide(context: &Context, name: &str) -> Step {
    let mut fleet = context.fleet();
    let Some(tracked) = fleet.get(name) else { return Step::Rest };
    let (node, location, may_write) = (tracked.node.clone(), fleet.locate(tracked), fleet.may_write());
    let assessment = assess(&node, &location, &fleet.knowledge.table, fleet.policy());
    let Some(tracked) = fleet.get_mut(&node) else { return Step::Rest };
    tracked.state = assessment.state;
    tracked.settled = may_write && location.problem != Some(Problem::Pending);
    if !may_write {
        return Step::Rest;
    }
    let contested = tracked.contest.delay(&assessment.changes).filter(|_| !context.settings.dry_run);
    let warning = match contested {
        Some(_) => Some((Reason::LabelContested, contest_note(tracked, &assessment.changes))),
        None => problem(&assessment, &location),
    };
    match warning {
        Some((reason, note)) if tracked.last_warning.as_ref() != Some(&note) => {
            tracked.last_warning = Some(note.clone());
            context.events.about_node(&node, reason, note);
        }
        None if assessment.changes.is_empty() && tracked.contest.is_calm() => tracked.last_warning = None,
        _ => {}
    }
    if let Some(delay) = contested {
        context.metrics.contests.inc();
        return Step::Wait(delay);
    }
    if assessment.changes.is_empty() {
        return Step::Rest;
    }
    tracked.settled = false;
    match tracked.patch_outage.retry_at() {
        Some(at) => Step::Wait(at - Instant::now()),
        None => Step::Patch {
            is_repair: assessment.changes.iter().any(|(key, _)| tracked.is_repair(key)),
            changes: assessment.changes,
            node,
        },
    }
}

fn problem(assessment: &Assessment, location: &Location) -> Option<(Reason, String)> {
    let reason = match (assessment.state, &location.problem) {
        (NodeState::Conflict, _) => Reason::ZoneConflict,
        (NodeState::Unresolved, Some(Problem::InstanceNotFound(_))) => Reason::InstanceNotFound,
        (NodeState::Unresolved, _) => Reason::ZoneUnresolved,
        _ => return None,
    };
    Some((reason, assessment.message.clone()?))
}

fn contest_note(tracked: &Tracked, changes: &Changes) -> String {
    let key = tracked.contest.undone(changes).unwrap_or(keys::ZONE);
    let writers: Vec<&Str> = tracked.node.writers_of(key).collect();
    let culprit = match writers.is_empty() {
        true => "another writer keeps removing it (a removal leaves no name: see the API server's audit log)"
            .to_owned(),
        false => format!("{} keeps changing it", text::list(writers, 3)),
    };
    format!("backing off from {key}, as {culprit}. Stop that writer from setting the label")
}

async fn apply(context: &Context, node: &Node, changes: &Changes, is_repair: bool) -> Action {
    let started = Instant::now();
    let result = if context.settings.dry_run {
        Ok(node.metadata.resource_version.clone())
    } else {
        patch(context, node, changes).await
    };
    let error = match result {
        Ok(version) => {
            record(context, node, changes, version, is_repair);
            return Action::await_change();
        }
        // The next term queues every node.
        Err(WriteError::Closed) if !context.fleet().may_write() => return Action::await_change(),
        Err(WriteError::Closed) => return Action::requeue(Duration::from_millis(250)),
        Err(error) => error,
    };
    let is_stale = matches!(error.status(), Some(404))
        || (matches!(error.status(), Some(409 | 422)) && error.to_string().to_lowercase().contains("uid"));
    context.metrics.patches(if is_stale { "stale" } else { "error" }).inc();
    let mut fleet = context.fleet();
    let Some(tracked) = fleet.get_mut(node) else { return Action::await_change() };
    if is_stale {
        // The node is gone, or another has its name. The watch is about to say so.
        tracked.settled = true;
        return Action::await_change();
    }
    let is_everyones = matches!(error.status(), None | Some(401 | 429 | 502..=504));
    let is_first_here = tracked.patch_outage.fail(started);
    let is_news = if is_everyones { lock(&context.api_outage).fail(started) } else { is_first_here };
    if is_news {
        warn!(node = node.name().as_str(), "cannot label the node, and will try again: {error}");
    }
    Action::requeue(tracked.patch_outage.retry_at().map_or(Duration::ZERO, |at| at - Instant::now()))
}

/// A merge patch with the uid cannot land on another node of the same name, or bring a deleted one back.
async fn patch(context: &Context, node: &Node, changes: &Changes) -> Result<Str, WriteError> {
    let labels: Labels = changes.iter().cloned().collect();
    let patch = Patch::Merge(json!({"metadata": {"uid": node.metadata.uid, "labels": labels}}));
    let params = super::clients::merge_params();
    let outage = context.fleet().get_mut(node).map(|tracked| tracked.patch_outage).unwrap_or_default();
    let call = async {
        // Asking for the metadata alone spares the API server from encoding the node's status.
        let request = kube::core::Request::new("/api/v1/nodes").patch_metadata(node.name(), &params, &patch);
        context.clients.during(&outage).request::<Patched>(request.map_err(kube::Error::BuildRequest)?).await
    };
    let patched = context.gate.write(call).await?;
    context.metrics.patches("ok").inc();
    lock(&context.api_outage).end();
    Ok(patched.metadata.resource_version)
}

#[derive(serde::Deserialize)]
struct Patched {
    metadata: Version,
}

#[derive(serde::Deserialize)]
#[serde(rename_all = "camelCase")]
struct Version {
    resource_version: Str,
}

fn record(context: &Context, node: &Node, changes: &Changes, version: Str, is_repair: bool) {
    let spelled = |(key, value): &(&str, Str)| match node.label(key) {
        Some(old) => format!("{key}={value} (was {old})"),
        None => format!("{key}={value}"),
    };
    let labels = text::list(changes.iter().map(spelled), usize::MAX);
    let mut fleet = context.fleet();
    let Some(tracked) = fleet.get_mut(node) else { return };
    if context.settings.dry_run {
        if tracked.contest.undone(changes).is_none() {
            let _ = writeln!(
                std::io::stdout(),
                "{}",
                printable(&format!("would label node {}: {labels}", node.name()))
            );
        }
    } else if is_repair && tracked.contest.is_calm() {
        context.events.about_node(node, Reason::LabelRepaired, format!("set {labels}"));
    } else {
        info!(node = node.name().as_str(), "set {}", printable(&labels));
    }
    tracked.contest.record(changes);
    tracked.patch_outage.end();

    let mut patched = node.clone();
    patched.metadata.labels = node.metadata.labels.with(changes.iter().cloned());
    patched.metadata.resource_version = version;
    fleet.patched(patched);
    fleet.queue(node.name());
}
