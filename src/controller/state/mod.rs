//! Keeps the ConfigMap that holds the zone table, and the style once a switch has chosen one.
//!
//! Only the one in the controller's own namespace is ever read: a recorded style makes it overwrite labels.

mod memory;

use std::time::Instant;

use anyhow::Result;
use tokio::sync::Mutex;
use zonewise_model::Style;
use zonewise_model::state::{ControllerState, StateError};

use super::config_map::OwnConfigMap;
use super::handle::IndexHandle;
use super::index::Input;
use super::leader::{WriteError, Written};
use super::retry::Retry;
use super::telemetry::{Events, Reason};
use crate::cluster::access;
use memory::{Memory, Wish};

pub struct StateStore {
    map: OwnConfigMap,
    index: IndexHandle,
    events: Events,
    dry_run: bool,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    memory: Memory,
    /// `None` where there is no ConfigMap.
    metadata: Option<Written>,
}

impl StateStore {
    pub fn new(map: OwnConfigMap, index: IndexHandle, events: Events, dry_run: bool) -> Self {
        Self {
            map,
            index,
            events,
            dry_run,
            known: Mutex::default(),
        }
    }

    /// Gives the index the recorded style.
    pub async fn load(&self, retry: Retry) {
        let read = async || match self.read(&mut *self.known.lock().await).await {
            // Labelling needs no state: without it, the style that the nodes show stays in force.
            Err(error) if access::status(&error) == Some(403) => Ok(()),
            other => other,
        };
        retry.until_ok(read).await;
    }

    /// Stores the zone table, and does so again whenever it or the ConfigMap changes.
    pub async fn maintain(&self, mut retry: Retry) -> ! {
        let mut changes = self.map.changes();
        loop {
            let table = self.index.read(|index| index.complete_table().cloned());
            let started = Instant::now();
            if let Err(error) = self.store_table().await {
                retry.after_failure(started, &error.to_string()).await;
                continue;
            }
            retry.reset();
            tokio::select! {
                () = changes.next() => {}
                () = self.index.wait_until(|index| index.complete_table() != table.as_ref()) => {}
            }
        }
    }

    pub async fn store_table(&self) -> Result<()> {
        let known = &mut *self.known.lock().await;
        self.read(known).await.map_err(WriteError::from)?;
        self.write(known, Wish::default()).await
    }

    /// The style takes effect only once it is stored, so that a successor finishes the job.
    pub async fn record_style(&self, style: Style) -> Result<()> {
        let known = &mut *self.known.lock().await;
        let wish = Wish {
            style: Some(style),
            ..Wish::default()
        };
        self.write(known, wish).await
    }

    /// Records an Event about the ConfigMap. `kubectl describe` finds Events by uid, so it has to exist.
    pub async fn announce(&self, reason: Reason, note: &str) {
        let known = &mut *self.known.lock().await;
        if known.metadata.is_none() {
            let wish = Wish {
                must_exist: true,
                ..Wish::default()
            };
            // If this fails, the Event is still worth having, and `maintain` reports the cause.
            let _ = self.write(known, wish).await;
        }
        self.event(known, reason, note);
    }

    fn event(&self, known: &Known, reason: Reason, note: &str) {
        let uid = known.metadata.as_ref().map(|metadata| &metadata.uid);
        self.events.about_state(self.map.namespace(), uid, reason, note);
    }

    async fn read(&self, known: &mut Known) -> kube::Result<()> {
        let stored = self.map.read().await?;
        let state = stored
            .as_ref()
            .map(|stored| ControllerState::decode(&stored.data));
        known.metadata = stored.map(|stored| stored.metadata);
        let style_before = known.memory.style();
        if let Some(fault) = known.memory.observe(state) {
            let outcome = match fault {
                StateError::Newer(_) => "It is left alone",
                StateError::Damaged { .. } if self.dry_run => "It would be written again",
                StateError::Damaged { .. } => "It is written again from what the controller knows",
            };
            self.event(
                known,
                Reason::StateDamaged,
                &format!("the ConfigMap cannot be used: {fault}. {outcome}"),
            );
        }
        if known.memory.style() != style_before {
            self.index.apply(Input::StyleRecorded(known.memory.style()));
        }
        Ok(())
    }

    async fn write(&self, known: &mut Known, mut wish: Wish) -> Result<()> {
        if self.dry_run {
            if wish.style.is_some() {
                self.index.apply(Input::StyleRecorded(wish.style));
            }
            return Ok(());
        }
        wish.zones = self.index.read(|index| index.complete_table().cloned());
        let Some(state) = known.memory.next_write(wish, Instant::now())? else {
            return Ok(());
        };
        known.metadata = Some(self.map.write(known.metadata.as_ref(), state.encode()).await?);
        self.index.apply(Input::StyleRecorded(state.style));
        known.memory.record_write(state, Instant::now());
        Ok(())
    }
}
