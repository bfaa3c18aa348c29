//! Prometheus metrics. Every series exists from the start, so that `rate()` sees its first step.

use std::sync::Arc;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::{Metric, Registry};
use zonewise_model::Style;
use zonewise_topology::labelling::NodeState;
use zonewise_topology::switch::{Finding, Rule};

use crate::aws::{Cause, Operation};
use crate::controller::index::Index;

type Labelled<M, const N: usize = 1> = Family<[(&'static str, &'static str); N], M>;

#[derive(Clone)]
pub struct Metrics {
    registry: Arc<Registry>,
    nodes: Labelled<Gauge>,
    patches: Labelled<Counter>,
    ec2_calls: Labelled<Counter, 2>,
    blockers: Labelled<Gauge>,
    style: Labelled<Gauge>,
    leader: Gauge,
    held: Gauge,
    pub watch_errors: Counter,
    pub contests: Counter,
}

fn register<M: Metric + Default + Clone>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}

impl Metrics {
    pub fn new() -> Self {
        let mut registry = Registry::with_prefix("zonewise");
        let metrics = Self {
            nodes: register(
                &mut registry,
                "nodes",
                "Managed nodes, by the state of their labels",
            ),
            patches: register(&mut registry, "node_patches", "Patches sent for nodes"),
            ec2_calls: register(&mut registry, "ec2_calls", "Calls to EC2"),
            blockers: register(
                &mut registry,
                "switch_blockers",
                "Blockers that the last check found",
            ),
            style: register(
                &mut registry,
                "zone_style",
                "The style in force in the standard zone key",
            ),
            leader: register(&mut registry, "leader", "Whether this process may write"),
            held: register(
                &mut registry,
                "switch_held",
                "Whether a switch that was asked for is held",
            ),
            watch_errors: register(&mut registry, "watch_errors", "Failed lists and watches of nodes"),
            contests: register(
                &mut registry,
                "label_contests",
                "Times that a label was left alone because another writer keeps undoing it",
            ),
            registry: Arc::new(registry),
        };
        for result in ["ok", "stale", "error"] {
            metrics.patches(result);
        }
        for operation in [Operation::DescribeAvailabilityZones, Operation::DescribeInstances] {
            for failure in [
                None,
                Some(Cause::Throttled),
                Some(Cause::Denied),
                Some(Cause::Other),
            ] {
                metrics.ec2_calls(operation, failure);
            }
        }
        metrics.forget_switch();
        metrics
    }

    pub fn patches(&self, result: &'static str) -> Counter {
        self.patches.get_or_create_owned(&[("result", result)])
    }

    pub fn ec2_calls(&self, operation: Operation, failure: Option<Cause>) -> Counter {
        let result = match failure {
            None => "ok",
            Some(Cause::Throttled) => "throttled",
            Some(Cause::Denied) => "denied",
            Some(_) => "error",
        };
        self.ec2_calls
            .get_or_create_owned(&[("operation", operation.into()), ("result", result)])
    }

    pub fn set_held(&self, is_held: bool) {
        self.held.set(is_held.into());
    }

    pub fn count_blockers(&self, findings: &[Finding]) {
        for rule in Rule::blockers() {
            let count = findings
                .iter()
                .filter(|finding| finding.rule == rule && finding.holds())
                .count();
            self.blockers
                .get_or_create(&[("rule", rule.as_str())])
                .set(count as i64);
        }
    }

    pub fn forget_switch(&self) {
        self.set_held(false);
        self.count_blockers(&[]);
    }

    pub fn render(&self, index: &Index, is_leader: bool) -> Result<String, std::fmt::Error> {
        for state in NodeState::all() {
            self.nodes
                .get_or_create(&[("state", state.as_str())])
                .set(index.count(state) as i64);
        }
        for style in [Some(Style::Name), Some(Style::Id), None] {
            let label = style.map_or("custom", Style::as_str);
            self.style
                .get_or_create(&[("style", label)])
                .set(i64::from(index.policy().style() == style));
        }
        self.leader.set(is_leader.into());
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry)?;
        Ok(text)
    }
}
