//! Holds the switch until nothing blocks it, makes it, and then watches for what comes later.

use std::time::{Duration, Instant};

use kube::Client;
use tokio::time::{sleep, timeout};
use tracing::{info, warn};
use zonewise_model::{Style, keys, text};
use zonewise_topology::switch::{Plan, Request, Verdict};

use super::check::Checker;
use super::services;
use crate::controller::backoff::Backoff;
use crate::controller::handle::IndexHandle;
use crate::controller::index::{Index, Input, Role};
use crate::controller::leader::Gate;
use crate::controller::state::StateStore;
use crate::controller::telemetry::{Metrics, Reason};

/// All pods are read, and the audit runs, once in this many check intervals.
const SLOW_INTERVALS: u32 = 10;
/// A check that fails is repeated this soon at first, as a busy API server may only have turned one list away.
const RETRY_DELAY: Duration = Duration::from_secs(5);

pub struct Guard<'a> {
    pub request: &'a Request,
    pub check_interval: Duration,
    pub client: Client,
    /// `None` in a dry run.
    pub gate: Option<&'a Gate>,
    pub index: &'a IndexHandle,
    pub state: &'a StateStore,
    pub metrics: &'a Metrics,
}

/// What one term as leader remembers between checks.
struct Progress {
    checker: Checker,
    last_note: Option<String>,
    /// A dry run has made the switch, and so only in its own index.
    is_pretending: bool,
}

enum Attempt {
    Switched,
    Blocked,
    /// Something could not be read or written, which may well pass sooner than a blocker.
    Failed,
}

impl Guard<'_> {
    pub fn is_recorded(&self) -> bool {
        self.index.read(Index::recorded_style) == Some(self.request.to)
    }

    pub async fn run(&self) -> ! {
        let mut progress = self.start();
        let mut backoff = Backoff::default();
        loop {
            let started = Instant::now();
            if self.is_recorded() {
                self.finish().await;
                if self.request.to == Style::Id {
                    self.audit(&mut progress).await;
                }
                self.rest().await;
                continue;
            }
            match self.attempt(&mut progress).await {
                Attempt::Switched => self.rest().await,
                Attempt::Blocked => sleep(self.check_interval).await,
                Attempt::Failed => {
                    let now = Instant::now();
                    backoff.fail(started, now);
                    let delay = if backoff.is_down(now) {
                        self.check_interval
                    } else {
                        RETRY_DELAY
                    };
                    self.wait_for_tables_or(delay.min(self.check_interval)).await;
                }
            }
        }
    }

    /// One check, and the switch if that is clear. Says whether the style asked for is in force.
    pub async fn run_once(&self) -> bool {
        if self.is_recorded() {
            self.finish().await;
            return true;
        }
        matches!(self.attempt(&mut self.start()).await, Attempt::Switched)
    }

    fn start(&self) -> Progress {
        let full_read_every = self.check_interval * SLOW_INTERVALS;
        Progress {
            checker: Checker::new(self.client.clone(), self.index.clone(), full_read_every),
            last_note: None,
            is_pretending: false,
        }
    }

    /// Waits for the next audit, unless someone records another style first.
    async fn rest(&self) {
        let is_undone = self
            .index
            .wait_until(|index| index.recorded_style() != Some(self.request.to));
        if timeout(self.check_interval * SLOW_INTERVALS, is_undone)
            .await
            .is_ok()
        {
            sleep(self.check_interval).await;
        }
    }

    async fn wait_for_tables_or(&self, delay: Duration) {
        let was_complete = self.index.read(|index| index.complete_table().is_some());
        let arrive = self
            .index
            .wait_until(|index| !was_complete && index.complete_table().is_some());
        let _ = timeout(delay, arrive).await;
    }

    async fn attempt(&self, progress: &mut Progress) -> Attempt {
        let to = self.request.to;
        let outcome = self.check_and_record(progress).await;
        self.index.apply(Input::Role(Role::Leader));
        self.metrics.set_held(outcome.is_err());
        if let Err((attempt, why)) = outcome {
            let command = format!("zonewise plan --to {}", to.as_str());
            let note = format!(
                "the switch to zone {} is held (see `{command}`): {why}",
                to.plural()
            );
            self.announce(progress, Reason::SwitchHeld, note).await;
            return attempt;
        }
        if self.gate.is_none() {
            info!("would switch {} to zone {}", keys::ZONE, to.plural());
            progress.is_pretending = true;
            self.finish().await;
            return Attempt::Switched;
        }
        let note = format!("switching {} to zone {}", keys::ZONE, to.plural());
        self.announce(progress, Reason::SwitchStarted, note).await;
        if self.finish().await {
            let note = format!("{} now holds zone {}", keys::ZONE, to.plural());
            self.announce(progress, Reason::SwitchFinished, note).await;
        }
        Attempt::Switched
    }

    async fn check_and_record(&self, progress: &mut Progress) -> Result<(), (Attempt, String)> {
        let plan = progress.checker.check(self.request).await;
        let plan = plan.map_err(|error| (Attempt::Failed, format!("{error:#}")))?;
        self.metrics.count_blockers(&plan.findings);
        if plan.verdict != Verdict::Safe {
            return Err((Attempt::Blocked, summary(&plan)));
        }
        let recorded = self.state.record_style(self.request.to).await;
        recorded.map_err(|error| (Attempt::Failed, format!("the style cannot be recorded: {error}")))
    }

    /// Waits for the nodes, then refreshes the Services that carry the old zones. Says whether all nodes are done.
    async fn finish(&self) -> bool {
        self.index.apply(Input::Role(Role::Leader));
        self.metrics.set_held(false);
        self.index
            .wait_until(|index| index.has_done_its_best(Instant::now()))
            .await;
        let is_settled = self.index.read(Index::is_settled);
        if let Some(gate) = self.gate {
            let table = self.index.read(|index| index.table().clone());
            if let Err(error) = services::refresh(&self.client, gate, &table, self.request.to).await {
                warn!("cannot refresh Services whose EndpointSlices carry the old zones: {error:#}");
            }
        }
        is_settled
    }

    /// Looks for what has come since the switch. It only ever alerts: going back unasked could do more harm.
    async fn audit(&self, progress: &mut Progress) {
        let plan = match progress.checker.audit(self.request).await {
            Ok(plan) => plan,
            Err(error) => return warn!("the check after the switch failed: {error:#}"),
        };
        self.metrics.count_blockers(&plan.findings);
        match plan.verdict {
            Verdict::Blocked => {
                let hold = if progress.is_pretending {
                    "would hold"
                } else {
                    "hold"
                };
                let note = format!("nodes {hold} zone IDs, and this needs names: {}", summary(&plan));
                self.announce(progress, Reason::SwitchUnsafe, note).await;
            }
            Verdict::Incomplete => warn!("the check after the switch is incomplete: {}", summary(&plan)),
            Verdict::Safe => progress.last_note = None,
        }
    }

    /// An Event when there is news, and otherwise only a log line.
    async fn announce(&self, progress: &mut Progress, reason: Reason, note: String) {
        if progress.last_note.as_ref() == Some(&note) {
            info!(%reason, "{note}");
        } else {
            self.state.announce(reason, &note).await;
            progress.last_note = Some(note);
        }
    }
}

/// Every rule that holds the switch, with an example or two, and what could not be checked.
fn summary(plan: &Plan) -> String {
    let blockers: Vec<_> = plan.findings.iter().filter(|finding| finding.holds()).collect();
    let mut parts = Vec::new();
    for alike in blockers.chunk_by(|a, b| a.rule == b.rule) {
        let objects = text::list(alike.iter().map(|finding| &finding.object), 2);
        parts.push(format!("{} ({objects})", alike[0].rule.as_str()));
    }
    parts.extend(
        plan.gaps
            .iter()
            .take(3)
            .map(|gap| format!("incomplete, as {gap}")),
    );
    parts.join("; ")
}
