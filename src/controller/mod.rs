//! The controller: wiring, and shutdown in order.
//!
//! The [`index`] holds what is known and decides what to do, with no I/O and no clock. [`nodes`] and
//! [`ec2`] feed it and carry out its effects, on a standby too. The [`leader`] also keeps the [`state`]
//! ConfigMap, publishes the [`pod_zones`] and guards the [`switch`].

mod backoff;
mod changes;
mod config_map;
mod connection;
mod ec2;
mod handle;
mod index;
mod leader;
mod nodes;
mod once;
mod pod_zones;
mod retry;
mod state;
mod switch;
mod telemetry;

use std::future::pending;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Result;
use kube::{Client, Config};
use tokio::signal::unix::{SignalKind, signal};
use tracing::warn;
use zonewise_model::ZoneTable;
use zonewise_model::matcher::Selector;
use zonewise_model::state::NAME;
use zonewise_topology::switch::Request;

use config_map::OwnConfigMap;
use connection::{Connection, LONGEST_SILENCE};
pub use ec2::AwsSettings;
use ec2::{Accounts, NoRegion};
use handle::IndexHandle;
use index::{Effect, Input, Role, ZoneSource};
use leader::{Elector, Gate};
use nodes::{NodeWatch, Patcher};
use pod_zones::{Publisher, Upgrade};
use retry::Setbacks;
use state::StateStore;
use switch::Guard;
use telemetry::{Events, Metrics, Reason, Server, WatchHealth};

/// How long a leader that is told to stop waits for its writes. Kubernetes allows it 30 s in all.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(15);
/// The same without a Lease, where nobody waits to take over.
const SHORT_DRAIN_TIMEOUT: Duration = Duration::from_secs(2);
const PUBLISH: &str = "publish the zone IDs for pods";
const UPGRADE: &str = "remove what an earlier release kept for pods";

pub struct Settings {
    pub once: bool,
    pub dry_run: bool,
    pub selector: Selector,
    pub switch: Option<Request>,
    pub check_interval: Duration,
    pub zone_map: Option<ZoneTable>,
    pub aws: AwsSettings,
    pub publish_zone_ids: bool,
    pub leader_elect: bool,
    pub namespace_was_given: bool,
    pub listen: Option<SocketAddr>,
}

/// Runs until a signal, or with `--once` until the work is done. Says whether all went well.
pub async fn run(settings: Settings, config: Config) -> Result<bool> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let stop = async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    if settings.once {
        return once::run(settings, config, stop).await;
    }
    let controller = Controller::start(settings, config, Setbacks::default()).await?;
    let work = async {
        tokio::select! {
            () = stop => Ok(true),
            never = controller.while_leading(async || controller.lead().await) => never,
        }
    };
    controller.run_until(work, NoRegion::WaitForNodes).await
}

struct Controller {
    settings: Settings,
    client: Client,
    index: IndexHandle,
    gate: Gate,
    elector: Option<Elector>,
    state: StateStore,
    events: Events,
    metrics: Metrics,
    health: WatchHealth,
    setbacks: Setbacks,
}

impl Controller {
    async fn start(settings: Settings, config: Config, setbacks: Setbacks) -> Result<Self> {
        let connection = Connection::new(config.clone(), LONGEST_SILENCE)?;
        let client = connection.client();
        let gate = Gate::new(connection);
        let identity = identity();
        let events = Events::start((!settings.dry_run).then(|| gate.clone()), &identity);
        let elector = settings
            .leader_elect
            .then(|| Elector::new(config, identity, gate.clone()))
            .transpose()?;
        let index = IndexHandle::new(match &settings.zone_map {
            Some(table) => ZoneSource::Map(table.clone()),
            None => ZoneSource::Ec2 {
                roles: settings.aws.roles.iter().map(|role| role.arn.clone()).collect(),
                vpcs: settings.aws.vpcs.clone(),
            },
        });
        let map = OwnConfigMap {
            client: client.clone(),
            gate: gate.clone(),
        };
        let state = StateStore::new(map, index.clone(), events.clone(), settings.dry_run);
        let metrics = Metrics::new();
        let health = WatchHealth::new(metrics.watch_errors.clone());
        if let Some(address) = settings.listen {
            let server = Server {
                index: index.clone(),
                health: health.clone(),
                metrics: metrics.clone(),
                gate: gate.clone(),
            };
            server.start(address).await?;
        }
        Ok(Self {
            settings,
            client,
            index,
            gate,
            elector,
            state,
            events,
            metrics,
            health,
            setbacks,
        })
    }

    /// Labels nodes until `work` ends. The Lease is then held until no write can still land.
    async fn run_until(&self, work: impl Future<Output = Result<bool>>, no_region: NoRegion) -> Result<bool> {
        let work = async {
            tokio::select! {
                outcome = work => outcome,
                error = self.label_nodes(no_region) => Err(error),
            }
        };
        let Some(elector) = &self.elector else {
            self.gate.open_for_good();
            let outcome = work.await;
            self.gate.drain(SHORT_DRAIN_TIMEOUT).await;
            return outcome;
        };
        let (outcome, is_drained) = tokio::select! {
            ended = async { (work.await, self.gate.drain(DRAIN_TIMEOUT).await) } => ended,
            never = elector.run(self.setbacks.retry("take the Lease")) => never,
        };
        if is_drained {
            elector.release().await;
        } else {
            warn!("a write may still land, so the Lease is left to run out");
        }
        outcome
    }

    /// Feeds the index and carries out its effects. It ends only where no region can be found.
    async fn label_nodes(&self, no_region: NoRegion) -> anyhow::Error {
        let watch = NodeWatch {
            client: self.client.clone(),
            selector: self.settings.selector.clone(),
            index: self.index.clone(),
            health: self.health.clone(),
        };
        let patcher = Patcher {
            gate: self.gate.clone(),
            index: self.index.clone(),
            events: self.events.clone(),
            metrics: self.metrics.clone(),
            dry_run: self.settings.dry_run,
        };
        let aws = self.settings.aws.clone();
        let accounts = Accounts::new(
            aws,
            self.index.clone(),
            self.metrics.clone(),
            self.setbacks.clone(),
        );
        let perform = |effect| match effect {
            Effect::DescribeZones(call) => detach(accounts.clone().describe_zones(call)),
            Effect::DescribeInstances(call, batch) => {
                detach(accounts.clone().describe_instances(call, batch))
            }
            Effect::Patch(patch) => detach(patcher.clone().perform(patch)),
            Effect::Warn(node, warning, note) => self.events.about_node(&node, Reason::Node(warning), &note),
            Effect::BackedOff => {
                self.metrics.contests.inc();
            }
        };
        tokio::select! {
            never = watch.run(self.setbacks.retry("watch nodes")) => never,
            never = self.index.drive(perform) => never,
            Err(error) = accounts.connect(no_region), if self.settings.zone_map.is_none() => error,
        }
    }

    /// Runs `work` afresh in each term as leader, until it ends.
    async fn while_leading<T>(&self, work: impl AsyncFn() -> T) -> T {
        let term = async || {
            // Another leader may have recorded a style, so nothing is written before the state is read.
            self.state
                .load(self.setbacks.retry("read the controller's ConfigMap"))
                .await;
            let must_check = self.guard().is_some_and(|guard| !guard.is_recorded());
            self.index.apply(Input::Role(if must_check {
                Role::BeforeFirstCheck
            } else {
                Role::Leader
            }));
            work().await
        };
        let Some(elector) = &self.elector else {
            return term().await;
        };
        let mut leadership = elector.leadership();
        loop {
            let _ = leadership.wait_for(|is_leader| *is_leader).await;
            tokio::select! {
                biased;
                _ = leadership.changed() => {}
                result = term() => return result,
            }
            self.index.apply(Input::Role(Role::Standby));
            self.metrics.forget_switch();
        }
    }

    async fn lead(&self) -> ! {
        let maintain = self
            .state
            .maintain(self.setbacks.retry("keep the controller's ConfigMap up to date"));
        let guard = async {
            match self.guard() {
                Some(guard) => guard.run().await,
                None => pending().await,
            }
        };
        let publish = async {
            let Some(publisher) = self.publisher() else {
                return pending().await;
            };
            let upgrade = Upgrade(&publisher);
            let (never, ()) = tokio::join!(
                publisher.run(self.setbacks.retry(PUBLISH)),
                upgrade.run(self.setbacks.retry(UPGRADE)),
            );
            never
        };
        tokio::select! {
            never = maintain => never,
            never = guard => never,
            never = publish => never,
        }
    }

    fn publisher(&self) -> Option<Publisher> {
        (self.settings.publish_zone_ids && !self.settings.dry_run).then(|| Publisher {
            client: self.client.clone(),
            gate: self.gate.clone(),
            index: self.index.clone(),
        })
    }

    /// `None` without the flag: the style then never changes.
    fn guard(&self) -> Option<Guard<'_>> {
        Some(Guard {
            request: self.settings.switch.as_ref()?,
            check_interval: self.settings.check_interval,
            client: self.client.clone(),
            gate: (!self.settings.dry_run).then_some(&self.gate),
            index: &self.index,
            state: &self.state,
            metrics: &self.metrics,
        })
    }
}

fn detach(task: impl Future<Output = ()> + Send + 'static) {
    tokio::spawn(task);
}

/// A name for this process, which two on one host do not share.
fn identity() -> String {
    format!(
        "{}_{:016x}",
        std::env::var("HOSTNAME").unwrap_or_else(|_| NAME.into()),
        fastrand::u64(..)
    )
}
