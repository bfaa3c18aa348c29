//! The controller: a handful of loops around one [`Fleet`].
//!
//! [`watch`] and [`resolve`] fill the fleet with what Kubernetes and EC2 say, also on a standby.
//! [`reconcile`] patches the nodes that differ. The leader keeps the [`state`] ConfigMap and runs
//! the [`guard`]. Every write passes the [`gate`].

mod account;
mod clients;
mod contest;
mod events;
mod fleet;
mod gate;
mod guard;
mod knowledge;
mod lease;
mod lookup;
mod metrics;
mod once;
mod outage;
mod reconcile;
mod region;
mod resolve;
mod roll;
mod server;
mod services;
mod state;
mod tracked;
mod watch;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::Result;
use kube::runtime::reflector;
use tokio::signal::unix::{SignalKind, signal};
use tracing::info;
use zonewise_topology::ZoneTable;
use zonewise_topology::switch::Request;

use clients::Clients;
use events::Events;
use fleet::Fleet;
use gate::Gate;
use lease::Elector;
use metrics::Metrics;
use outage::Outage;

pub struct Settings {
    pub once: bool,
    pub dry_run: bool,
    pub selector: Option<String>,
    pub switch: Option<Request>,
    pub check_interval: Duration,
    pub zone_map: Option<ZoneTable>,
    pub region: Option<String>,
    pub roles: Vec<String>,
    pub vpcs: Vec<String>,
    pub leader_elect: bool,
    pub namespace_was_given: bool,
    pub listen: Option<SocketAddr>,
}

/// What the loops share.
struct Context {
    settings: Settings,
    clients: Clients,
    gate: Gate,
    events: Events,
    metrics: Metrics,
    fleet: Mutex<Fleet>,
    /// Shared by all patches, so that an API server in trouble sees a few retries and not one a node.
    api_outage: Mutex<Outage>,
}

/// A panic ends the process, so a poisoned lock has no reader to mislead.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Context {
    fn fleet(&self) -> MutexGuard<'_, Fleet> {
        lock(&self.fleet)
    }

    /// Waits for something about the whole fleet. Only rare or short waits use this, so it polls.
    async fn until(&self, holds: impl Fn(&Fleet) -> bool) {
        let mut pause = Duration::from_millis(1);
        while !holds(&self.fleet()) {
            tokio::time::sleep(pause).await;
            pause = (pause + Duration::from_micros(250)).min(Duration::from_millis(250));
        }
    }
}

/// Runs until a signal, or with `--once` until the work is done. Says whether all went well.
pub async fn run(settings: Settings, config: kube::Config) -> Result<bool> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let (fleet, triggers) = Fleet::new(&settings);
    let (events, queued_events) = Events::new();
    let context = Arc::new(Context {
        clients: Clients::new(config)?,
        gate: Gate::default(),
        metrics: Metrics::new(),
        fleet: Mutex::new(fleet),
        api_outage: Mutex::default(),
        events,
        settings,
    });
    let elector = context.settings.leader_elect.then(|| Elector::new(&context));
    let (store, writer) = reflector::store();

    let outcome = tokio::select! {
        _ = terminate.recv() => Ok(!context.settings.once),
        _ = interrupt.recv() => Ok(!context.settings.once),
        done = take_turns(&context, elector.as_ref()) => done,
        Err(error) = server::serve(&context) => Err(error),
        Err(error) = watch::managed_nodes(&context, writer) => Err(error),
        Err(error) = watch::other_nodes(&context) => Err(error),
        Err(error) = resolve::run(&context) => Err(error),
        () = reconcile::run(context.clone(), store, triggers) => Err(anyhow::anyhow!("the reconcile loop stopped")),
        never = events::publish(&context, queued_events) => match never {},
    };
    // Patches run as tasks of their own. The Lease is only free once none of them can still land.
    if context.gate.drain().await
        && let Some(elector) = elector
    {
        elector.release().await;
    }
    outcome
}

/// Leads whenever this process may.
async fn take_turns(context: &Context, elector: Option<&Elector<'_>>) -> Result<bool> {
    let Some(elector) = elector else {
        context.gate.open_for_good();
        return lead(context).await;
    };
    loop {
        elector.acquire().await?;
        info!("leading");
        tokio::select! {
            () = elector.hold() => {}
            done = lead(context) => return done,
        }
        context.gate.close();
        context.fleet().set_role(fleet::Role::Standby);
        context.metrics.forget_switch();
        info!("lost the Lease; standing by");
    }
}

async fn lead(context: &Context) -> Result<bool> {
    // Another leader may have recorded a style, so nothing is written before the state is read.
    let keeper = state::Keeper::load(context).await?;
    if context.settings.once {
        return once::run(context, &keeper).await;
    }
    let (never, _): (Infallible, Infallible) = tokio::join!(keeper.maintain(), guard::run(context, &keeper));
    match never {}
}
