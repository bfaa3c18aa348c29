//! Prometheus metrics. Every series exists from the start, so that `rate()` sees its first step.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::{Metric, Registry};
use zonewise_topology::Style;
use zonewise_topology::labelling::NodeState;
use zonewise_topology::switch::{Finding, Rule};

use super::account::{INSTANCES, ZONES};
use super::fleet::Fleet;

type By<M, const N: usize = 1> = Family<[(&'static str, &'static str); N], M>;

pub struct Metrics {
    registry: Registry,
    nodes: By<Gauge>,
    patches: By<Counter>,
    ec2_calls: By<Counter, 2>,
    blockers: By<Gauge>,
    style: By<Gauge>,
    leader: Gauge,
    pub held: Gauge,
    pub watch_errors: Counter,
    pub contests: Counter,
}

impl Metrics {
    pub fn new() -> Self {
        fn add<M: Metric + Default + Clone>(registry: &mut Registry, name: &str, help: &str) -> M {
            let metric = M::default();
            registry.register(name, help, metric.clone());
            metric
        }
        let mut registry = Registry::with_prefix("zonewise");
        let r = &mut registry;
        let metrics = Self {
            nodes: add(r, "nodes", "Managed nodes, by the state of their labels"),
            patches: add(r, "node_patches", "Patches sent for nodes"),
            ec2_calls: add(r, "ec2_calls", "Calls to EC2"),
            blockers: add(r, "switch_blockers", "Blockers that the last check found"),
            style: add(r, "zone_style", "The style in force in the standard zone key"),
            leader: add(r, "leader", "Whether this process may write"),
            held: add(r, "switch_held", "Whether a switch that was asked for is held"),
            watch_errors: add(r, "watch_errors", "Failed lists and watches of nodes"),
            contests: add(
                r,
                "label_contests",
                "Times that a label was left alone because another writer keeps undoing it",
            ),
            registry,
        };
        for result in ["ok", "stale", "error"] {
            metrics.patches(result);
        }
        for operation in [ZONES, INSTANCES] {
            for result in ["ok", "throttled", "denied", "error"] {
                metrics.ec2_calls(operation, result);
            }
        }
        metrics.forget_switch();
        metrics
    }

    pub fn patches(&self, result: &'static str) -> Counter {
        self.patches.get_or_create_owned(&[("result", result)])
    }

    pub fn ec2_calls(&self, operation: &'static str, result: &'static str) -> Counter {
        self.ec2_calls.get_or_create_owned(&[("operation", operation), ("result", result)])
    }

    pub fn count_blockers(&self, findings: &[Finding]) {
        for rule in Rule::BLOCKERS {
            let count = findings.iter().filter(|finding| finding.rule == rule && finding.holds()).count();
            self.blockers.get_or_create(&[("rule", rule.as_str())]).set(count as i64);
        }
    }

    pub fn forget_switch(&self) {
        self.held.set(0);
        self.count_blockers(&[]);
    }

    pub fn render(&self, fleet: &Fleet, is_leader: bool) -> Result<String, std::fmt::Error> {
        for state in NodeState::ALL {
            let count = fleet.tracked().filter(|tracked| tracked.state == state).count();
            self.nodes.get_or_create(&[("state", state.as_str())]).set(count as i64);
        }
        for style in [Some(Style::Name), Some(Style::Id), None] {
            let label = style.map_or("custom", Style::as_str);
            self.style.get_or_create(&[("style", label)]).set(i64::from(fleet.policy().style() == style));
        }
        self.leader.set(i64::from(is_leader));
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry)?;
        Ok(text)
    }
}
