//! Reads what the controller's guard needs, in memory that does not grow with the cluster.

use anyhow::Result;
use tokio::sync::mpsc::{self, Receiver};
use zonewise_topology::model::{Cluster, Coverage, Kind};
use zonewise_topology::switch::{self, Sieve};
use zonewise_topology::{Str, ZoneTable};

use super::fetch::{Batch, Covered, Fetcher, Item};
use super::live::List;

/// Enough for a hundred custom kinds in a few round trips.
const LISTS_AT_ONCE: usize = 24;

#[derive(Clone, Copy)]
pub enum Scope<'a> {
    /// All that could block. Pods are read first, as they take longest, and the rest after them.
    Everything,
    /// The same, but of pods only these (namespace, name), which held the switch last time.
    WithPods(&'a [(Str, Str)]),
    /// Only the kinds that a switch harms at once (DaemonSets, NodePools, ...): a few quick lists, no pods, no discovery.
    HarmedAtOnce,
}

/// `switch::plan` on the result gives the guard's verdict. Nodes are left to the caller's survey.
pub async fn read(
    client: &kube::Client,
    table: &ZoneTable,
    request: &switch::Request,
    scope: Scope<'_>,
) -> Result<Cluster> {
    let (batches, received) = mpsc::channel(1);
    let fetcher = Fetcher { client: client.clone(), batches, lists_at_once: LISTS_AT_ONCE };
    let (covered, mut cluster) =
        tokio::try_join!(fetch(fetcher, scope), sift(Sieve::new(table, request), received))?;
    for part in covered {
        part.record_in(&mut cluster);
    }
    // What was not asked for cannot change this verdict, so its absence is no gap.
    for kind in switch::KINDS.into_iter().chain([Kind::Node]) {
        cluster.coverage.entry(kind).or_insert(Coverage::All);
    }
    Ok(cluster)
}

async fn fetch(fetcher: Fetcher, scope: Scope<'_>) -> Result<Vec<Covered>> {
    let is_listed = |kind: &Kind| *kind != Kind::Pod && !switch::NEVER_BLOCK.contains(kind);
    let mut lists: Vec<List> = switch::KINDS.into_iter().filter(is_listed).map(List::all).collect();
    let mut covered = Vec::new();
    match scope {
        Scope::HarmedAtOnce => {
            return Ok(vec![fetcher.lists(switch::HARMED_AT_ONCE.map(List::all).into()).await?]);
        }
        Scope::Everything => covered.push(fetcher.lists(vec![List::all(Kind::Pod)]).await?),
        Scope::WithPods(pods) => {
            for (namespace, name) in pods {
                lists.push(List::all(Kind::Pod).in_namespace(namespace).with_field("metadata.name", name));
            }
        }
    }
    let (built_in, custom) = tokio::try_join!(fetcher.lists(lists), fetcher.custom_resources())?;
    covered.extend([built_in, custom]);
    Ok(covered)
}

/// Decodes on this thread: glibc would give each other one an arena, and keep it between checks.
async fn sift(mut sieve: Sieve, mut batches: Receiver<Batch>) -> Result<Cluster> {
    while let Some(batch) = batches.recv().await {
        for item in batch.decode() {
            match item? {
                Item::Known(object) => sieve.add(object),
                Item::Custom(object) => sieve.add_custom(object),
            }
        }
        // A batch takes well under a millisecond, so labelling never waits for a check.
        tokio::task::yield_now().await;
    }
    Ok(sieve.finish())
}
