//! Runs the rules of `zonewise plan` on the live cluster, reading no more than the verdict needs.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use kube::Client;
use zonewise_model::{Str, ZoneTable, text};
use zonewise_topology::labelling::Survey;
use zonewise_topology::switch::{self, Plan, Request, Verdict};

use crate::cluster::live::for_switch::{self, Scope};
use crate::controller::handle::IndexHandle;

const MOST_BLOCKING_PODS: usize = 20;

pub struct Checker {
    client: Client,
    index: IndexHandle,
    /// All pods are read at least this often.
    full_read_every: Duration,
    last_full_read: Option<FullRead>,
}

struct FullRead {
    at: Instant,
    /// Some of the pods that held the switch, by namespace and name.
    blocking_pods: Vec<(Str, Str)>,
}

impl Checker {
    pub fn new(client: Client, index: IndexHandle, full_read_every: Duration) -> Self {
        Self {
            client,
            index,
            full_read_every,
            last_full_read: None,
        }
    }

    /// The plan that decides whether to switch now.
    pub async fn check(&mut self, request: &Request) -> Result<Plan> {
        // While what held the switch last time still does, there is no need to read every pod.
        if let Some(read) = self
            .last_full_read
            .as_ref()
            .filter(|read| read.at.elapsed() < self.full_read_every)
        {
            let plan = self.plan(request, Scope::WithPods(&read.blocking_pods)).await?;
            if plan.verdict != Verdict::Safe {
                return Ok(plan);
            }
        }
        let plan = self.plan(request, Scope::Everything).await?;
        let blockers = plan.findings.iter().filter(|finding| finding.holds());
        let pods = blockers
            .filter_map(|finding| finding.witness.clone())
            .take(MOST_BLOCKING_PODS);
        self.last_full_read = Some(FullRead {
            at: Instant::now(),
            blocking_pods: pods.collect(),
        });
        if plan.verdict != Verdict::Safe {
            return Ok(plan);
        }
        // Reading everything takes a while. A DaemonSet from meanwhile would lose its pods at once.
        self.plan(request, Scope::HarmedAtOnce).await
    }

    pub async fn audit(&self, request: &Request) -> Result<Plan> {
        self.plan(
            &Request {
                audit: true,
                ..request.clone()
            },
            Scope::Everything,
        )
        .await
    }

    async fn plan(&self, request: &Request, scope: Scope<'_>) -> Result<Plan> {
        let table = self.complete_table().await?;
        let cluster = for_switch::read(&self.client, &table, request, scope).await?;
        if self.complete_table().await? != table {
            bail!("the zone table changed during the check");
        }
        let (nodes, policy) = self.index.read(|index| {
            let nodes = index
                .locations(Instant::now())
                .map(|(node, location)| (node.into_owned(), location));
            (nodes.collect::<Vec<_>>(), index.policy())
        });
        let request = request.clone();
        // On another thread, so that labelling never waits for a check.
        let plan = tokio::task::spawn_blocking(move || {
            let nodes = nodes
                .iter()
                .map(|(node, location)| (node, location.clone()))
                .collect();
            switch::plan(
                &cluster,
                &Survey {
                    table,
                    table_is_complete: true,
                    policy,
                    nodes,
                },
                &request,
            )
        });
        Ok(plan.await?)
    }

    /// Waits for EC2. An account's table shows how its future nodes pair names and IDs, so none may be missing.
    async fn complete_table(&self) -> Result<ZoneTable> {
        self.index
            .wait_until(|index| index.has_heard_ec2(Instant::now()))
            .await;
        self.index.read(|index| {
            let account = |role: Option<&Str>| {
                role.map_or("the controller's own account", Str::as_str)
                    .to_owned()
            };
            match index.complete_table() {
                Some(table) => Ok(table.clone()),
                None => bail!(
                    "EC2 has given no zone table for {}",
                    text::list(index.missing_tables().map(account), 5)
                ),
            }
        })
    }
}
