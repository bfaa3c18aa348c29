//! The guarded switch: the rules of `zonewise plan` decide whether the standard key changes style.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::Result;
use tokio::time::{Instant, sleep, timeout};
use tracing::{info, warn};
use zonewise_topology::labelling::{Problem, Survey};
use zonewise_topology::switch::{self, Plan, Request, Verdict};
use zonewise_topology::{Str, Style, keys, text};

use super::events::Reason;
use super::fleet::{Fleet, Role};
use super::outage::Outage;
use super::state::Keeper;
use super::{Context, services};
use crate::cluster::for_switch::{self, Scope};

/// How long a check waits for EC2 to place every node, before it counts the rest as unknown.
const EC2_WAIT: Duration = Duration::from_secs(10);
/// All pods are read at least once in this many intervals.
const SLOW: u32 = 10;
const MOST_WITNESSES: usize = 20;

pub struct Guard<'a> {
    context: &'a Context,
    keeper: &'a Keeper<'a>,
    request: &'a Request,
    /// While held: the pods that hold it, and when all pods were last read.
    held: Option<(Vec<(Str, Str)>, Instant)>,
    last_note: Option<String>,
}

pub async fn run(context: &Context, keeper: &Keeper<'_>) -> Infallible {
    let Some(mut guard) = Guard::new(context, keeper) else { return std::future::pending().await };
    let interval = context.settings.check_interval;
    loop {
        let was_recorded = guard.is_recorded();
        if !was_recorded && !guard.try_switch().await {
            sleep(interval).await;
            continue;
        }
        guard.finish(!was_recorded).await;
        if was_recorded && guard.request.to == Style::Id {
            guard.audit().await;
        }
        for _ in 0..SLOW {
            if guard.is_recorded() {
                sleep(interval).await;
            }
        }
    }
}

impl<'a> Guard<'a> {
    /// `None` without the flag: the style then never changes.
    pub fn new(context: &'a Context, keeper: &'a Keeper<'a>) -> Option<Self> {
        Some(Self {
            context,
            keeper,
            request: context.settings.switch.as_ref()?,
            held: None,
            last_note: None,
        })
    }

    pub fn is_recorded(&self) -> bool {
        self.context.fleet().recorded() == Some(self.request.to)
    }

    /// Checks, and if nothing holds the switch, starts it.
    pub async fn try_switch(&mut self) -> bool {
        let (context, to) = (self.context, self.request.to);
        let has_table = |fleet: &Fleet| fleet.is_listed() && !fleet.knowledge.table.is_empty();
        if timeout(EC2_WAIT, context.until(has_table)).await.is_err() {
            self.hold("the nodes or the zone table could not be read yet".into());
            context.until(has_table).await;
        }
        let obstacle = match self.check().await {
            Ok(plan) if plan.verdict != Verdict::Safe => Some(summary(&plan)),
            // The style is stored before any node changes, so that a successor finishes the job.
            Ok(_) => self
                .keeper
                .sync(Some(to), &Outage::default())
                .await
                .err()
                .map(|error| format!("the style cannot be recorded: {error}")),
            Err(error) => Some(format!("{error:#}")),
        };
        context.fleet().set_role(Role::Leading);
        if let Some(obstacle) = obstacle {
            self.hold(obstacle);
            return false;
        }
        (self.held, self.last_note) = (None, None);
        context.metrics.forget_switch();
        self.announce(Reason::SwitchStarted, format!("switching {} to zone {}", keys::ZONE, to.plural()));
        true
    }

    /// Waits for the nodes, then refreshes the Services that still carry the old zones.
    pub async fn finish(&mut self, just_switched: bool) {
        let (context, to) = (self.context, self.request.to);
        context.fleet().set_role(Role::Leading);
        context.metrics.held.set(0);
        let is_done = timeout(
            context.settings.check_interval.max(super::once::PATIENCE),
            context.until(Fleet::is_settled),
        )
        .await
        .is_ok();
        if just_switched && is_done {
            self.announce(Reason::SwitchFinished, format!("{} now holds zone {}", keys::ZONE, to.plural()));
        }
        if let Err(error) = services::refresh(context, to).await {
            warn!("cannot refresh Services whose EndpointSlices carry the old zones: {error:#}");
        }
    }

    /// Looks for what has come since the switch. It only ever alerts: going back unasked could do more harm.
    async fn audit(&mut self) {
        match self.plan(Request { audit: true, ..self.request.clone() }, None).await {
            Ok(plan) => {
                self.context.metrics.count_blockers(&plan.findings);
                match plan.verdict {
                    Verdict::Blocked => self.announce(
                        Reason::SwitchUnsafe,
                        format!("nodes hold zone IDs, and this needs names: {}", summary(&plan)),
                    ),
                    Verdict::Incomplete => {
                        warn!("the check after the switch is incomplete: {}", summary(&plan))
                    }
                    Verdict::Safe => self.last_note = None,
                }
            }
            Err(error) => warn!("the check after the switch failed: {error:#}"),
        }
    }

    /// While what held the switch last time still does, there is no need to read every pod.
    async fn check(&mut self) -> Result<Plan> {
        let is_fresh = |read_at: &Instant| read_at.elapsed() < self.context.settings.check_interval * SLOW;
        let mut plan = None;
        if let Some((witnesses, _)) = self.held.as_ref().filter(|(_, read_at)| is_fresh(read_at)) {
            plan = Some(self.plan(self.request.clone(), Some(witnesses)).await?)
                .filter(|plan| plan.verdict != Verdict::Safe);
        }
        let plan = match plan {
            Some(plan) => plan,
            None => {
                let plan = self.plan(self.request.clone(), None).await?;
                let witnesses = plan
                    .findings
                    .iter()
                    .filter(|finding| finding.holds())
                    .filter_map(|finding| finding.witness.clone());
                self.held = Some((witnesses.take(MOST_WITNESSES).collect(), Instant::now()));
                plan
            }
        };
        self.context.metrics.count_blockers(&plan.findings);
        Ok(plan)
    }

    async fn plan(&self, request: Request, only_pods: Option<&[(Str, Str)]>) -> Result<Plan> {
        let context = self.context;
        let table = context.fleet().knowledge.table.clone();
        let scope = only_pods.map_or(Scope::Everything, Scope::WithPods);
        let cluster = for_switch::read(&context.clients.patient, &table, &request, scope).await?;

        let all_placed = |fleet: &Fleet| {
            fleet.is_listed()
                && fleet.tracked().all(|tracked| fleet.locate(tracked).problem != Some(Problem::Pending))
        };
        let _ = timeout(EC2_WAIT, context.until(all_placed)).await;
        let (nodes, table, policy) = {
            let fleet = context.fleet();
            let nodes: Vec<_> =
                fleet.tracked().map(|tracked| (tracked.node.clone(), fleet.locate(tracked))).collect();
            (nodes, fleet.knowledge.table.clone(), fleet.policy())
        };
        // On another thread, so that labelling never waits for a check.
        let plan = tokio::task::spawn_blocking(move || {
            let nodes = nodes.iter().map(|(node, location)| (&**node, location.clone())).collect();
            switch::plan(&cluster, &Survey { table, table_is_complete: true, policy, nodes }, &request)
        });
        Ok(plan.await?)
    }

    fn hold(&mut self, why: String) {
        self.context.metrics.held.set(1);
        let to = self.request.to;
        self.announce(
            Reason::SwitchHeld,
            format!(
                "the switch to zone {} is held (see `zonewise plan --to {}`): {why}",
                to.plural(),
                to.as_str()
            ),
        );
    }

    /// An Event when there is news, and otherwise only a log line.
    fn announce(&mut self, reason: Reason, note: String) {
        if self.last_note.replace(note.clone()).is_some_and(|last| last == note) {
            info!(?reason, "{note}");
        } else {
            self.context.events.about_state(&self.keeper.namespace, reason, note);
        }
    }
}

/// Every rule that holds the switch, with an example or two, and what could not be checked.
fn summary(plan: &Plan) -> String {
    let blockers: Vec<_> = plan.findings.iter().filter(|finding| finding.holds()).collect();
    let by_rule = blockers.chunk_by(|a, b| a.rule == b.rule);
    let rules = by_rule.map(|alike| {
        format!("{} ({})", alike[0].rule.as_str(), text::list(alike.iter().map(|finding| &finding.object), 2))
    });
    rules
        .chain(plan.gaps.iter().take(3).map(|gap| format!("incomplete, as {gap}")))
        .collect::<Vec<_>>()
        .join("; ")
}
