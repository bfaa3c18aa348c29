//! What would break if the standard zone key changed from names to IDs, or back.
//!
//! [`plan`] runs the matcher twice, on each zone's labels before and after, and reports whatever
//! matches differently. The controller's guard calls the same function.
//!
//! ```
//! use serde_json::json;
//! use zonewise_topology::switch::{Request, Rule, Verdict, plan};
//! use zonewise_topology::{Style, Zone, labelling::Survey, model::Cluster, state::ControllerState};
//!
//! let cluster: Cluster = serde_json::from_value(json!({
//!     "apiVersion": "v1", "kind": "PersistentVolume",
//!     "metadata": {"name": "data", "labels": {"topology.kubernetes.io/zone": "us-east-1a"}},
//! }))?;
//! let known = ControllerState { zones: [Zone::new("us-east-1a", "use1-az6")].into_iter().collect(), style: None };
//! let plan = plan(&cluster, &Survey::new(&cluster.nodes, &known), &Request::to(Style::Id));
//!
//! assert_eq!(plan.verdict, Verdict::Blocked);
//! assert_eq!(plan.findings[0].rule, Rule::VolumeLabel);
//! assert!(plan.findings[0].command.as_ref().unwrap().contains("us-east-1a__use1-az6"));
//! # Ok::<(), serde_json::Error>(())
//! ```

mod addons;
mod admission;
mod check;
mod cure;
mod custom;
mod finding;
mod gaps;
mod kinds;
mod owners;
mod pod_labels;
mod routing;
mod shift;
mod sieve;
mod storage;
mod workloads;

use serde::Serialize;

pub use custom::chart_value;
pub use finding::{Finding, Rule, Severity, When};
pub use gaps::Gap;
pub use kinds::{Stake, kinds};
pub use routing::stale_services;
pub use sieve::Sieve;

use zonewise_model::{Cluster, Kind, Str, Style};

use crate::labelling::Survey;
use check::Checker;
use shift::Switch;

/// The switch to plan.
#[derive(Clone, Debug)]
pub struct Request {
    /// The style that the standard key is to hold.
    pub to: Style,
    /// Rules whose blockers do not hold the switch.
    pub accepted: Vec<Rule>,
    /// Judge a cluster that has switched as if it had not, to find what has come since.
    pub audit: bool,
}

impl Request {
    /// A switch with nothing accepted.
    pub fn to(style: Style) -> Self {
        Self {
            to: style,
            accepted: Vec::new(),
            audit: false,
        }
    }
}

/// Whether the switch may go ahead.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// No blocker is left, and nothing that had to be checked was missing.
    Safe,
    /// Something would break.
    Blocked,
    /// No blocker was found, but one could hide in what could not be checked.
    Incomplete,
}

/// The report of `zonewise plan`.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    /// The style that the standard key would hold.
    pub to: Style,
    /// Whether the switch may go ahead.
    pub verdict: Verdict,
    /// The `gaps` and the `unread`, in words.
    pub not_checked: Vec<String>,
    /// What keeps the plan from being complete.
    pub gaps: Vec<Gap>,
    /// What the input does not speak of, such as a kind. The cluster may well have none.
    #[serde(skip)]
    pub unread: Vec<String>,
    /// The API groups that the controller's guard must be allowed to list: see [`chart_value`].
    pub custom_resource_groups: Vec<Str>,
    /// Blockers first, then by rule and object.
    pub findings: Vec<Finding>,
}

/// Says what the switch would break. Nodes are taken from `survey`, and all else from `cluster`.
pub fn plan(cluster: &Cluster, survey: &Survey<'_>, request: &Request) -> Plan {
    let switch = Switch::new(survey.with_contested_pairs(), request);
    let families = workloads::families(cluster);
    let mut checker = Checker::new(&switch, cluster);
    checker.run(&cluster.volumes);
    checker.run(&cluster.classes);
    checker.run(&families);
    checker.run(&cluster.runtime_classes);
    checker.run(cluster.named_of(Kind::Namespace));
    checker.run(&cluster.services);
    checker.run(&cluster.network_policies);
    checker.run(&cluster.budgets);
    checker.run(&Vec::from_iter(owners::live_workloads(cluster)));
    checker.run(&pod_labels::families(cluster));
    checker.run(cluster.custom.iter());

    let mut findings = checker.findings;
    let spreads = |family| workloads::mixed_spread(&switch, family);
    findings.extend(families.iter().filter_map(spreads));
    findings.extend(
        cluster
            .custom
            .iter()
            .filter_map(|object| custom::mixed_racks(&switch, object)),
    );
    findings.extend(addons::findings(&switch, cluster));
    findings.extend(routing::findings(&switch, cluster));
    for finding in &mut findings {
        finding.accepted = finding.severity == Severity::Blocker && request.accepted.contains(&finding.rule);
    }
    findings.sort_by(|a, b| {
        (a.severity, a.rule.as_str(), &a.object).cmp(&(b.severity, b.rule.as_str(), &b.object))
    });

    let (gaps, unread) = (gaps::list(&switch, cluster), gaps::unread(cluster));
    let mut not_checked: Vec<String> = gaps.iter().map(Gap::to_string).chain(unread.clone()).collect();
    not_checked.sort();
    let verdict = match findings.iter().any(Finding::holds) {
        true => Verdict::Blocked,
        false if gaps.is_empty() => Verdict::Safe,
        false => Verdict::Incomplete,
    };
    Plan {
        to: request.to,
        verdict,
        not_checked,
        gaps,
        unread,
        custom_resource_groups: custom::groups(cluster),
        findings,
    }
}
