//! Asks EC2: each account's zone table, and where each instance is.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use tokio::time::{Instant, timeout};
use tracing::{info, warn};
use zonewise_topology::labelling::{Provider, Query};
use zonewise_topology::model::Node;
use zonewise_topology::{Str, keys};

use super::Context;
use super::fleet::Fleet;
use super::knowledge::Answer;
use super::outage::Outage;
use crate::aws::{self, Cause, Ec2, Failure, Instance};

/// How often a table is fetched again for a zone that it lacks: at first, and once that has not helped for a while.
const REFETCH: [Duration; 2] = [Duration::from_secs(5), Duration::from_secs(300)];
const EAGER_FOR: Duration = Duration::from_secs(30);
/// A policy may be mended, so a refused question is put again to the next node after this.
const REFUSAL_LASTS: Duration = Duration::from_secs(600);

pub async fn run(context: &Context) -> Result<()> {
    if context.settings.zone_map.is_some() {
        return Ok(());
    }
    let region = region(context).await?;
    let mut accounts = Vec::new();
    for (index, role) in
        [None].into_iter().chain(context.settings.roles.iter().map(|role| Some(role.as_str()))).enumerate()
    {
        let ec2 = Ec2::new(&region, role).await;
        accounts.push(Account {
            context,
            index,
            region: &region,
            role,
            ec2,
            outage: Outage::default(),
            refused_at: None,
        });
    }
    let tables = futures::future::try_join_all(accounts.clone().into_iter().map(keep_table));
    tokio::try_join!(tables, find_instances(context, accounts)).map(drop)
}

async fn region(context: &Context) -> Result<String> {
    if let Some(region) = context.settings.region.clone() {
        return Ok(region);
    }
    if let Some(region) = aws::configured_region().await {
        return Ok(region);
    }
    let on_nodes = |fleet: &Fleet| {
        let mut counts = BTreeMap::<&Str, usize>::new();
        let nodes = fleet
            .tracked()
            .map(|tracked| &*tracked.node)
            .filter(|node| Provider::of(node) != Provider::Foreign);
        nodes.filter_map(Node::region).for_each(|region| *counts.entry(region).or_default() += 1);
        counts.into_iter().max_by_key(|(_, count)| *count).map(|(region, _)| region.to_string())
    };
    // In a new cluster, the cloud-controller-manager may be about to write the label.
    let has_work = |fleet: &Fleet| {
        fleet.tracked().any(|tracked| {
            Provider::of(&tracked.node) != Provider::Foreign && !tracked.node.is_uninitialized()
        })
    };
    context.until(|fleet| fleet.is_listed() && (context.settings.once || has_work(fleet))).await;
    let shown = on_nodes(&context.fleet());
    let region = if shown.is_some() { shown } else { aws::metadata_region().await };
    region.with_context(|| {
        format!(
            "no AWS region: no node has {}; pass --region, set AWS_REGION, or use --zone-map",
            keys::REGION
        )
    })
}

/// One account, as one loop sees it.
#[derive(Clone)]
struct Account<'a> {
    context: &'a Context,
    index: usize,
    region: &'a str,
    role: Option<&'a str>,
    ec2: Ec2,
    outage: Outage,
    refused_at: Option<Instant>,
}

impl Account<'_> {
    async fn call<T>(
        &mut self,
        operation: &'static str,
        call: impl AsyncFnOnce(&Ec2) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let (started, limit) = (Instant::now(), self.outage.timeout());
        let result = timeout(limit, call(&self.ec2)).await.unwrap_or_else(|_| Err(Failure::timeout(limit)));
        let cause = result.as_ref().err().map(|failure| failure.cause);
        let outcome = match cause {
            None => "ok",
            Some(Cause::Throttled) => "throttled",
            Some(Cause::Denied) => "denied",
            Some(_) => "error",
        };
        self.context.metrics.ec2_calls(operation, outcome).inc();
        match &result {
            Ok(_) if self.outage.end() => info!(role = self.role, "ec2:{operation} works again"),
            Ok(_) => {}
            Err(failure) if failure.cause == Cause::Denied && operation == "DescribeInstances" => {}
            Err(failure) if self.context.settings.once && self.is_hopeless(failure) => {}
            Err(failure) => {
                if self.outage.fail(started) || self.outage.needs_patience() {
                    warn!(role = self.role, "ec2:{operation} failed, and will be tried again: {failure}");
                }
                self.context.fleet().ec2_down_for = self.outage.age();
            }
        }
        if cause == Some(Cause::Credentials) {
            // The SDK would keep using credentials that it thinks are still good.
            self.ec2 = Ec2::new(self.region, self.role).await;
        }
        result
    }

    /// Whether waiting cannot help a single run.
    fn is_hopeless(&self, failure: &Failure) -> bool {
        self.role.is_none() && matches!(failure.cause, Cause::Credentials | Cause::Denied)
    }

    fn give_up_on(&self, operation: &str, failure: &Failure) -> Result<()> {
        match failure.cause {
            _ if !self.context.settings.once || !self.is_hopeless(failure) => Ok(()),
            Cause::Denied => bail!(
                "ec2:{operation} is not allowed ({failure}); add it to the IAM policy, or use --zone-map"
            ),
            _ => bail!("cannot call ec2:{operation}: {failure}"),
        }
    }
}

async fn wake(context: &Context, mut due: impl FnMut(&Fleet) -> Option<Instant>) {
    let mut curiosity = context.fleet().curiosity.subscribe();
    loop {
        let Some(at) = due(&context.fleet()) else {
            let _ = curiosity.changed().await;
            continue;
        };
        if at <= Instant::now() || tokio::time::timeout_at(at, curiosity.changed()).await.is_err() {
            return;
        }
    }
}

async fn keep_table(mut account: Account<'_>) -> Result<()> {
    const OPERATION: &str = "DescribeAvailabilityZones";
    let (context, index) = (account.context, account.index);
    loop {
        account.outage.wait().await;
        let asked_at = Instant::now();
        match account.call(OPERATION, Ec2::zones).await {
            Ok(table) => {
                info!(
                    role = account.role,
                    region = account.region,
                    zones = table.iter().count(),
                    "fetched the zone table"
                );
                context.fleet().learn(index, table, asked_at);
            }
            Err(failure) => {
                account.give_up_on(OPERATION, &failure)?;
                continue;
            }
        }
        // However many nodes join meanwhile, the fleet is not scanned for each.
        tokio::time::sleep_until(asked_at + REFETCH[0]).await;
        wake(context, |fleet| {
            Some(asked_at + REFETCH[usize::from(asked_at > fleet.unknown_zone_since()? + EAGER_FOR)])
        })
        .await;
    }
}

type Question = (Arc<Node>, Query);

/// The questions that are due, those about unlabelled nodes first. A batch never waits to fill up.
fn next_batch(fleet: &Fleet, by_address_room: usize) -> Vec<Question> {
    let now = Instant::now();
    let lookups = fleet.tracked().filter_map(|tracked| Some((&tracked.node, tracked.lookup.as_ref()?)));
    let mut due: Vec<_> = lookups.filter(|(_, lookup)| lookup.due.is_some_and(|due| due <= now)).collect();
    due.sort_by_key(|(node, lookup)| {
        (lookup.answer.is_some(), node.label(keys::ZONE_ID).is_some(), node.label(keys::ZONE).is_some())
    });
    let by_address = matches!(due.first(), Some((_, lookup)) if matches!(lookup.query, Query::Address(_)));
    let alike = due.into_iter().filter(|(_, lookup)| matches!(lookup.query, Query::Address(_)) == by_address);
    alike
        .take(if by_address { by_address_room } else { aws::MOST_FILTER_VALUES })
        .map(|(node, lookup)| (node.clone(), lookup.query.clone()))
        .collect()
}

async fn find_instances(context: &Context, mut accounts: Vec<Account<'_>>) -> Result<()> {
    // The VPCs and the state count against the same limit as the addresses.
    let by_address_room = aws::MOST_FILTER_VALUES.saturating_sub(context.settings.vpcs.len() + 1).max(1);
    loop {
        wake(context, |fleet| fleet.tracked().filter_map(|tracked| tracked.lookup.as_ref()?.due).min()).await;
        let batch = next_batch(&context.fleet(), by_address_room);
        ask(context, &mut accounts, batch).await?;
        tokio::task::yield_now().await;
    }
}

async fn ask(context: &Context, accounts: &mut [Account<'_>], mut open: Vec<Question>) -> Result<()> {
    const OPERATION: &str = "DescribeInstances";
    let mut at_address: BTreeMap<Str, Vec<Answer>> = BTreeMap::new();
    let (mut refused, mut retry_at) = (false, None::<Instant>);
    for account in accounts {
        let Some((_, first)) = open.first() else { break };
        let by_address = matches!(first, Query::Address(_));
        let values: Vec<Str> =
            open.iter().map(|(_, Query::Instance(value) | Query::Address(value))| value.clone()).collect();
        let describe = async |ec2: &Ec2| {
            if by_address {
                ec2.instances_at(&values, &context.settings.vpcs).await
            } else {
                ec2.instances(&values).await
            }
        };
        let result = match account.outage.retry_at() {
            _ if account.refused_at.is_some_and(|at| at.elapsed() < REFUSAL_LASTS) => {
                refused = true;
                continue;
            }
            Some(_) => None,
            None => Some(account.call(OPERATION, describe).await),
        };
        match result {
            Some(Ok(instances)) => {
                let found = |instance: &Instance| Answer::Found {
                    account: account.index,
                    zone_name: instance.zone_name.clone(),
                    zone_id: instance.zone_id.clone(),
                };
                let mut fleet = context.fleet();
                open.retain(|(node, query)| match query {
                    Query::Instance(id) => instances
                        .iter()
                        .find(|instance| instance.id == *id)
                        .map(|instance| fleet.answer(node, query, found(instance)))
                        .is_none(),
                    // Ranges overlap between VPCs, so every account has to answer first.
                    Query::Address(address) => {
                        let matches =
                            instances.iter().filter(|instance| instance.addresses.contains(address));
                        at_address.entry(node.name().clone()).or_default().extend(matches.map(found));
                        true
                    }
                });
            }
            Some(Err(failure)) if failure.cause == Cause::Denied => {
                if account.refused_at.replace(Instant::now()).is_none() {
                    warn!(
                        role = account.role,
                        "ec2:{OPERATION} is not allowed, so accounts are not confirmed: the zone table is trusted for missing labels"
                    );
                }
                refused = true;
            }
            failed => {
                failed
                    .iter()
                    .filter_map(|result| result.as_ref().err())
                    .try_for_each(|failure| account.give_up_on(OPERATION, failure))?;
                let again = account.outage.retry_at().unwrap_or_else(Instant::now);
                retry_at = Some(retry_at.map_or(again, |other| other.min(again)));
            }
        }
    }
    let mut fleet = context.fleet();
    for (node, query) in open {
        let answer = match (retry_at, at_address.get(node.name()).map_or(&[][..], Vec::as_slice)) {
            (Some(at), _) => {
                fleet
                    .get_mut(&node)
                    .and_then(|tracked| tracked.lookup.as_mut())
                    .into_iter()
                    .for_each(|lookup| lookup.due = Some(at));
                continue;
            }
            _ if refused => Answer::Refused,
            (None, []) => Answer::NotFound,
            (None, [only]) => only.clone(),
            (None, _) => Answer::Ambiguous,
        };
        fleet.answer(&node, &query, answer);
    }
    Ok(())
}
