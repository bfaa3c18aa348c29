//! Watches one object, with rights on its name alone.

use std::fmt::Debug;

use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Resource};
use serde::de::DeserializeOwned;

use super::connection::WATCH_SECONDS;

pub struct Changes(BoxStream<'static, ()>);

impl Changes {
    pub fn of<K>(api: Api<K>, name: &str) -> Self
    where
        K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
    {
        use watcher::Event::{Apply, Delete, InitDone};
        let config = watcher::Config::default().fields(&format!("metadata.name={name}"));
        let events = watcher(api, config.timeout(WATCH_SECONDS)).default_backoff();
        let changes =
            events.filter(|event| std::future::ready(matches!(event, Ok(Apply(_) | Delete(_) | InitDone))));
        Self(changes.map(drop).boxed())
    }

    /// Waits until the object may have changed. Changes that have piled up count as one.
    pub async fn next(&mut self) {
        self.0.next().await;
        while let Some(Some(())) = self.0.next().now_or_never() {}
    }
}
