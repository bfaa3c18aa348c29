//! The loop that the kubelets and the disk driver share.

use std::pin::pin;

use anyhow::Result;
use futures::StreamExt;
use kube::core::{ApiResource, DynamicObject, GroupVersionKind};
use kube::runtime::{WatchStreamExt, watcher};
use serde_json::{Value, json};

use super::{Shared, is_outdated};
use crate::Api;

/// Calls `react` with each new version of each object of a core kind, for ever.
pub(super) async fn each_change<Reaction: Future<Output = Result<()>>>(
    api: &Api,
    shared: &Shared,
    kind: &str,
    react: impl Fn(Value) -> Reaction,
) {
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("", "v1", kind));
    let objects = kube::Api::<DynamicObject>::all_with(api.client(), &resource);
    let mut events = pin!(watcher(objects, watcher::Config::default()).default_backoff());
    while let Some(event) = events.next().await {
        shared.note_change();
        let Ok(watcher::Event::Apply(object) | watcher::Event::InitApply(object)) = event else {
            continue;
        };
        // A write that came too late needs no retry, as the newer version is on its way here.
        if let Err(error) = react(json!(object)).await
            && !is_outdated(&error)
        {
            eprintln!("cannot act on a {kind}: {error:#}");
        }
    }
}
