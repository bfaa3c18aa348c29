//! Keeps the ConfigMap that holds the zone table, and the style once a switch has chosen one.

use std::convert::Infallible;

use anyhow::{Result, anyhow, bail};
use futures::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Api, ListParams, Patch, PatchParams};
use kube::runtime::{WatchStreamExt, watcher};
use serde_json::json;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};
use tracing::warn;
use zonewise_topology::state::{NAME, State, StateError};
use zonewise_topology::{Style, ZoneTable};

use super::Context;
use super::events::Reason;
use super::fleet::Role;
use super::outage::{Outage, PATIENT};
use crate::cluster::access;

pub struct Keeper<'a> {
    context: &'a Context,
    pub namespace: String,
    memory: Mutex<Memory>,
}

/// What outlives a deleted or damaged ConfigMap.
#[derive(Default)]
struct Memory {
    state: State,
    /// The table that this process last wrote, and when.
    written: Option<(ZoneTable, Instant)>,
    last_fault: Option<StateError>,
}

struct Stored {
    version: Option<String>,
    state: Result<State, StateError>,
}

fn decode(map: &ConfigMap) -> Result<State, StateError> {
    State::decode(&map.data.clone().unwrap_or_default())
}

fn only_ours() -> String {
    format!("metadata.name={NAME}")
}

impl<'a> Keeper<'a> {
    /// Reads the state, and only then lets the fleet write.
    pub async fn load(context: &'a Context) -> Result<Self> {
        let namespace = if context.settings.once { find_namespace(context).await? } else { None };
        let namespace = namespace.unwrap_or_else(|| context.clients.namespace().to_owned());
        let keeper = Self { context, namespace, memory: Mutex::default() };
        let (mut memory, mut outage) = (Memory::default(), Outage::default());
        loop {
            let started = Instant::now();
            match keeper.read(&mut memory, &outage).await {
                Ok(_) => break,
                // Labelling needs no state: without it, the style that the nodes show stays in force.
                Err(error) if access::status(&error) == Some(403) => break,
                Err(error) if context.settings.once && outage.age() > super::once::PATIENCE => {
                    bail!("cannot read the state: {}", access::explain(&error))
                }
                Err(error) if outage.fail(started) && !context.settings.once => {
                    warn!("cannot read the state, and will try again: {}", access::explain(&error))
                }
                Err(_) => {}
            }
            outage.wait().await;
        }
        let must_check =
            context.settings.switch.as_ref().is_some_and(|switch| memory.state.style != Some(switch.to));
        context.fleet().set_recorded(memory.state.style);
        context.fleet().set_role(if must_check { Role::Checking } else { Role::Leading });
        *keeper.memory.lock().await = memory;
        Ok(keeper)
    }

    fn api(&self, outage: &Outage) -> Api<ConfigMap> {
        Api::namespaced(self.context.clients.during(outage).clone(), &self.namespace)
    }

    async fn read(&self, memory: &mut Memory, outage: &Outage) -> kube::Result<Option<Stored>> {
        let Some(map) = self.api(outage).get_opt(NAME).await? else { return Ok(None) };
        let state = decode(&map);
        match &state {
            Ok(stored) => {
                memory.state =
                    State { zones: stored.zones.clone(), style: stored.style.or(memory.state.style) }
            }
            Err(StateError::Damaged { style, .. }) => memory.state.style = style.or(memory.state.style),
            Err(StateError::Newer(_)) => {}
        }
        let fault = state.as_ref().err().cloned();
        if let Some(fault) = fault.as_ref().filter(|_| fault != memory.last_fault) {
            let cure = if matches!(fault, StateError::Newer(_)) {
                "It is left alone"
            } else {
                "It is written again from what the controller knows"
            };
            self.context.events.about_state(
                &self.namespace,
                Reason::StateDamaged,
                format!("the ConfigMap cannot be used: {fault}. {cure}"),
            );
        }
        memory.last_fault = fault;
        Ok(Some(Stored { version: map.metadata.resource_version, state }))
    }

    /// Brings the ConfigMap up to date. A `chosen` style takes effect only once it is stored.
    pub async fn sync(&self, chosen: Option<Style>, outage: &Outage) -> Result<()> {
        let (context, mut memory) = (self.context, self.memory.lock().await);
        if context.settings.dry_run {
            chosen.inspect(|style| context.fleet().set_recorded(Some(*style)));
            return Ok(());
        }
        let stored =
            self.read(&mut memory, outage).await.map_err(|error| anyhow!(access::explain(&error)))?;
        context.fleet().set_recorded(memory.state.style);
        let own_table = Some(&context.fleet().knowledge)
            .filter(|known| known.is_complete())
            .map(|known| known.table.clone());
        let wanted = State {
            zones: own_table.unwrap_or_else(|| memory.state.zones.clone()),
            style: chosen.or(memory.state.style),
        };
        // A second controller with another table must not start a tight loop of rewrites.
        let just_wrote = memory
            .written
            .as_ref()
            .is_some_and(|(zones, at)| *zones == wanted.zones && at.elapsed() < PATIENT / 4);
        let needs_write = match stored.as_ref().map(|stored| &stored.state) {
            Some(Err(newer @ StateError::Newer(_))) if chosen.is_some() => bail!("{newer}"),
            Some(Err(StateError::Newer(_))) => false,
            Some(Ok(stored))
                if stored.style == wanted.style && stored.zones != wanted.zones && just_wrote =>
            {
                bail!("another writer keeps changing its zone table")
            }
            Some(Ok(stored)) => *stored != wanted,
            _ => wanted != State::default(),
        };
        if needs_write {
            let version = stored.and_then(|stored| stored.version);
            let mut data = json!(wanted.encode());
            let api = self.api(outage);
            // Unlike a create, an apply can be limited by name. It cannot remove another writer's key, as a merge can.
            if version.is_some() {
                data["style"] = json!(wanted.style);
                let params = super::clients::merge_params();
                context
                    .gate
                    .write(api.patch(
                        NAME,
                        &params,
                        &Patch::Merge(json!({"metadata": {"resourceVersion": version}, "data": data})),
                    ))
                    .await?;
            } else {
                let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": NAME}, "data": data});
                context.gate.write(api.patch(NAME, &PatchParams::apply(NAME), &Patch::Apply(map))).await?;
            }
            memory.written = Some((wanted.zones.clone(), Instant::now()));
        }
        context.fleet().set_recorded(wanted.style);
        memory.state = wanted;
        Ok(())
    }

    /// Syncs whenever the table or the ConfigMap changes.
    pub async fn maintain(&self) -> Infallible {
        let api: Api<ConfigMap> = Api::namespaced(self.context.clients.patient.clone(), &self.namespace);
        let config = watcher::Config::default().fields(&only_ours()).timeout(PATIENT.as_secs() as u32 - 2);
        let is_change = |event: &watcher::Result<_>| {
            matches!(
                event,
                Ok(watcher::Event::Apply(_) | watcher::Event::Delete(_) | watcher::Event::InitDone)
            )
        };
        let mut changes = watcher(api, config)
            .default_backoff()
            .filter(move |event| std::future::ready(is_change(event)))
            .boxed();
        let (mut learning, mut outage) = (self.context.fleet().news.table.subscribe(), Outage::default());
        loop {
            let started = Instant::now();
            match self.sync(None, &outage).await {
                Ok(()) => drop(outage.end()),
                Err(error) => {
                    if outage.fail(started) {
                        warn!(
                            "cannot keep the ConfigMap {}/{NAME} up to date, and will try again: {error}",
                            self.namespace
                        );
                    }
                    outage.wait().await;
                    continue;
                }
            }
            tokio::select! {
                _ = changes.next() => {}
                _ = learning.changed() => {}
                () = sleep(self.context.settings.check_interval) => {}
            }
        }
    }
}

/// A run from outside has its own default namespace, yet must honour the style that the controller recorded.
async fn find_namespace(context: &Context) -> Result<Option<String>> {
    let own = context.clients.namespace();
    let maps = match Api::<ConfigMap>::all(context.clients.patient.clone())
        .list(&ListParams::default().fields(&only_ours()))
        .await
    {
        Ok(maps) => maps.items,
        Err(error) if access::status(&error) == Some(403) => return Ok(None),
        Err(error) => bail!("cannot look for the ConfigMap {NAME}: {}", access::explain(&error)),
    };
    let mut found: Vec<(String, Option<Style>)> = maps
        .into_iter()
        .filter_map(|map| Some((map.metadata.namespace.clone()?, decode(&map).ok()?.style)))
        .collect();
    let was_asked_for = |namespace: &str| context.settings.namespace_was_given && namespace == own;
    found.sort_by_key(|(namespace, style)| (!was_asked_for(namespace), style.is_none(), namespace != own));
    match &found[..] {
        [(first, Some(style)), rest @ ..]
            if first != own
                && let Some((other, _)) = rest.iter().find(|(_, other)| *other == Some(style.other())) =>
        {
            bail!(
                "the ConfigMaps {first}/{NAME} and {other}/{NAME} record different styles; choose one with --namespace"
            )
        }
        _ => Ok(found.into_iter().next().map(|(namespace, _)| namespace)),
    }
}
