//! Records every set of labels that a watch on nodes shows.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use anyhow::Result;
use futures::StreamExt;
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use kube::core::PartialObjectMeta;
use kube::runtime::watcher::{self, Event, watcher};
use tokio::task::JoinSet;

use crate::{Api, Labels, eventually};

const RECONNECT_PAUSE: Duration = Duration::from_millis(50);

#[derive(Clone, Debug)]
pub struct Sighting {
    pub at: Instant,
    pub node: String,
    pub uid: String,
    pub labels: Labels,
}

#[derive(Default)]
struct Record {
    history: Vec<Sighting>,
    latest: BTreeMap<String, Labels>,
    /// The nodes of a list that is still being read.
    listed: Vec<String>,
}

impl Record {
    fn note(&mut self, event: Event<PartialObjectMeta<Node>>) {
        match event {
            Event::Init => self.listed.clear(),
            Event::InitApply(node) => {
                self.listed.push(node.name_any());
                self.see(&node);
            }
            Event::InitDone => {
                self.listed.sort();
                self.latest
                    .retain(|name, _| self.listed.binary_search(name).is_ok());
            }
            Event::Apply(node) => self.see(&node),
            Event::Delete(node) => drop(self.latest.remove(&node.name_any())),
        }
    }

    fn see(&mut self, node: &PartialObjectMeta<Node>) {
        let (name, labels) = (node.name_any(), node.labels().clone());
        self.latest.insert(name.clone(), labels.clone());
        self.history.push(Sighting {
            at: Instant::now(),
            node: name,
            uid: node.uid().unwrap_or_default(),
            labels,
        });
    }
}

/// Watches until dropped, across lost connections and restarts of the API server.
pub struct LabelRecorder {
    api: Api,
    record: Arc<Mutex<Record>>,
    _task: JoinSet<()>,
}

impl LabelRecorder {
    /// Returns once the nodes that exist have been seen.
    pub async fn start(api: &Api) -> Result<Self> {
        let record = Arc::<Mutex<Record>>::default();
        let events = watcher(kube::Api::all(api.client()), watcher::Config::default());
        let (listed, has_listed) = tokio::sync::oneshot::channel();
        let mut task = JoinSet::new();
        let shared = record.clone();
        task.spawn(async move {
            let (mut events, mut listed) = (pin!(events), Some(listed));
            while let Some(event) = events.next().await {
                let Ok(event) = event else {
                    tokio::time::sleep(RECONNECT_PAUSE).await;
                    continue;
                };
                let first_list = listed.take_if(|_| matches!(event, Event::InitDone));
                shared.lock().expect("no holder panics").note(event);
                if let Some(listed) = first_list {
                    let _ = listed.send(());
                }
            }
        });
        tokio::time::timeout(Duration::from_secs(60), has_listed).await??;
        Ok(Self {
            api: api.clone(),
            record,
            _task: task,
        })
    }

    fn record(&self) -> MutexGuard<'_, Record> {
        self.record.lock().expect("no holder panics")
    }

    pub fn history(&self) -> Vec<Sighting> {
        self.record().history.clone()
    }

    /// The values that a node's label has had, in order, with repeats folded.
    pub fn values(&self, node: &str, key: &str) -> Vec<String> {
        let record = self.record();
        let sightings = record.history.iter().filter(|sighting| sighting.node == node);
        let mut values: Vec<String> = sightings
            .filter_map(|sighting| sighting.labels.get(key).cloned())
            .collect();
        values.dedup();
        values
    }

    /// Each node's labels as last seen. It makes no request, so it is cheap to poll.
    pub fn latest(&self) -> BTreeMap<String, Labels> {
        self.record().latest.clone()
    }

    /// Waits until the record agrees with the API server.
    pub async fn catch_up(&self) -> Result<()> {
        eventually("the recorder to catch up", async || {
            Ok(self.api.all_labels().await? == self.latest())
        })
        .await
    }
}
