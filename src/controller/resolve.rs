//! Asks EC2 for each account's zone table, and where each instance is. Every account has loops
//! of its own, so that one in trouble holds up no other.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::watch::Receiver;
use tokio::time::Instant;
use tracing::{info, warn};
use zonewise_topology::labelling::Query;
use zonewise_topology::model::Node;
use zonewise_topology::{Str, keys};

use super::account::{Account, Called, INSTANCES, ZONES};
use super::fleet::Fleet;
use super::lookup::{Reply, Sighting};
use super::{Context, region};
use crate::aws::{self, Ec2, Instance};

/// A table that lacks a node's zone is fetched again this soon.
const REFETCH: Duration = Duration::from_secs(5);
/// Once that has not helped for [`EAGER_FOR`], it slows to this. So does asking an account that refuses.
const SLOWEST: Duration = Duration::from_secs(300);
const EAGER_FOR: Duration = Duration::from_secs(30);

pub async fn run(context: &Context) -> Result<()> {
    if context.settings.zone_map.is_some() {
        return Ok(());
    }
    let region = &region::find(context).await?;
    let serve = |index| async move {
        let account = Account::new(context, index, region).await;
        tokio::try_join!(keep_table(account.clone()), find_instances(account))
    };
    futures::future::try_join_all((0..=context.settings.roles.len()).map(serve)).await.map(drop)
}

/// Waits for the moment that `due` gives, which it works out afresh on each piece of `news`.
async fn wake(context: &Context, news: &mut Receiver<()>, due: impl Fn(&Fleet) -> Option<Instant>) {
    loop {
        let at = due(&context.fleet());
        match at {
            None => drop(news.changed().await),
            Some(at)
                if at <= Instant::now() || tokio::time::timeout_at(at, news.changed()).await.is_err() =>
            {
                return;
            }
            Some(_) => {}
        }
    }
}

async fn keep_table(mut account: Account<'_>) -> Result<()> {
    let context = account.context;
    let mut news = context.fleet().news.unknown_zone.subscribe();
    loop {
        account.outage.wait().await;
        let asked_at = Instant::now();
        let Called::Done(table) = account.call(ZONES, Ec2::zones).await? else { continue };
        info!(role = account.role, zones = table.iter().count(), "fetched the zone table");
        context.fleet().learn(account.index, table, asked_at);

        tokio::time::sleep_until(asked_at + REFETCH).await;
        let pause = |since: Instant| if asked_at < since + EAGER_FOR { REFETCH } else { SLOWEST };
        wake(context, &mut news, |fleet| Some(asked_at + pause(fleet.unknown_zone_since()?))).await;
    }
}

/// A policy can be mended, or be slow to arrive. So one refused question is put again now and then.
#[derive(Clone, Copy)]
struct Refusal {
    since: Instant,
    probe_at: Option<Instant>,
}

async fn find_instances(mut account: Account<'_>) -> Result<()> {
    let (context, index) = (account.context, account.index);
    let mut news = context.fleet().news.question.subscribe();
    let mut refusal: Option<Refusal> = None;
    loop {
        account.outage.wait().await;
        let probe_at = refusal.and_then(|refusal| refusal.probe_at);
        wake(context, &mut news, |fleet| {
            fleet.lookups().filter_map(|(_, lookup)| lookup.due_for(index)).chain(probe_at).min()
        })
        .await;
        if refusal.as_mut().and_then(|refusal| refusal.probe_at.take_if(|at| *at <= Instant::now())).is_some()
        {
            context.fleet().reopen(index, 1);
        }
        let batch = next_batch(&context.fleet(), index, context.settings.vpcs.len());
        let values: Vec<Str> =
            batch.iter().map(|(_, Query::Instance(value) | Query::Address(value))| value.clone()).collect();
        let called = match batch.first() {
            None => continue,
            Some((_, Query::Instance(_))) => {
                account.call(INSTANCES, async |ec2: &Ec2| ec2.instances(&values).await).await?
            }
            Some(_) => {
                account
                    .call(INSTANCES, async |ec2: &Ec2| {
                        ec2.instances_at(&values, &context.settings.vpcs).await
                    })
                    .await?
            }
        };
        let mut fleet = context.fleet();
        match called {
            Called::Failed => {}
            Called::Done(instances) => {
                if refusal.take().is_some() {
                    info!(
                        role = account.role,
                        "ec2:{INSTANCES} is allowed now; confirming the nodes that went without"
                    );
                    fleet.reopen(index, usize::MAX);
                }
                batch.iter().for_each(|(node, query)| {
                    fleet.reply(node, query, index, matches(query, &instances, index))
                });
            }
            Called::Refused => {
                let since = refusal.map(|refusal| refusal.since).unwrap_or_else(|| {
                    warn!(role = account.role, "ec2:{INSTANCES} is not allowed, so accounts are not confirmed: the zone table is trusted for missing labels");
                    Instant::now()
                });
                let pause = (since.elapsed() / 2).clamp(Duration::from_secs(4), SLOWEST);
                refusal = Some(Refusal { since, probe_at: Some(Instant::now() + pause) });
                batch.iter().for_each(|(node, query)| fleet.reply(node, query, index, Reply::Refused));
            }
        }
    }
}

/// The questions of one kind that are due, those about unlabelled nodes first. A batch never waits to fill up.
fn next_batch(fleet: &Fleet, account: usize, vpcs: usize) -> Vec<(Arc<Node>, Query)> {
    let now = Instant::now();
    let mut due: Vec<_> =
        fleet.lookups().filter(|(_, lookup)| lookup.due_for(account).is_some_and(|due| due <= now)).collect();
    due.sort_by_key(|(node, lookup)| {
        (lookup.answer.is_some(), node.label(keys::ZONE_ID).is_some(), node.label(keys::ZONE).is_some())
    });
    let is_address = |query: &Query| matches!(query, Query::Address(_));
    let by_address = due.first().is_some_and(|(_, lookup)| is_address(&lookup.query));
    // The VPCs and the instance state count against the same limit as the addresses.
    let room = aws::MOST_FILTER_VALUES.saturating_sub(if by_address { vpcs + 1 } else { 0 }).max(1);
    let alike = due.into_iter().filter(|(_, lookup)| is_address(&lookup.query) == by_address);
    alike.take(room).map(|(node, lookup)| (node.clone(), lookup.query.clone())).collect()
}

fn matches(query: &Query, instances: &[Instance], account: usize) -> Reply {
    let is_it = |instance: &&Instance| match query {
        Query::Instance(id) => instance.id == *id,
        Query::Address(address) => instance.addresses.contains(address),
    };
    let sighting = |instance: &Instance| Sighting {
        account,
        zone_name: instance.zone_name.clone(),
        zone_id: instance.zone_id.clone(),
    };
    Reply::Matches(instances.iter().filter(is_it).map(sighting).collect())
}
