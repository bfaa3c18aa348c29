//! Programs that read or write the standard zone key themselves.
//!
//! A blocker here may read only nodes and what [`super::Sieve`] keeps whole.

use std::collections::{BTreeMap, BTreeSet};

use zonewise_model::keys::{COMPUTE_TYPE, KARPENTER_POOL, SWITCHED, ZONE, ZONE_ID};
use zonewise_model::{
    AUTO_MODE_DRIVER, Cluster, EBS_DRIVER, EFS_DRIVER, Kind, Node, Str, Style, Workload, setting, text,
};

use super::shift::Switch;
use super::{Finding, Rule, When};

/// Their current releases report the zone's name under the standard key.
const NAME_REPORTING_DRIVERS: [&str; 3] = [EBS_DRIVER, EFS_DRIVER, AUTO_MODE_DRIVER];

const VPC_CNI: &str = "aws-node";

fn no_cure() -> String {
    format!(
        "There is no known cure. Keep names in {ZONE}: for the same benefit, use {ZONE_ID} in selectors and as the \
         topologyKey. zonewise keeps that label right without the switch."
    )
}

pub(super) fn findings(switch: &Switch<'_>, cluster: &Cluster) -> Vec<Finding> {
    let mut findings = csi_drivers(switch, cluster);
    findings.extend(vpc_cni(switch, cluster));
    findings.extend(kubelet_labels(switch, cluster));
    if switch.to == Style::Id {
        findings.extend(karpenter(switch, cluster));
        findings.extend(autoscalers(cluster));
    }
    findings
}

fn csi_drivers(switch: &Switch<'_>, cluster: &Cluster) -> Vec<Finding> {
    let holds_new_style = |node: &Node| {
        node.label(ZONE)
            .is_some_and(|zone| switch.survey.table.style_of(zone) == Some(switch.to))
    };
    let settled: BTreeSet<&Str> = switch
        .survey
        .nodes
        .iter()
        .filter(|(node, _)| holds_new_style(node))
        .map(|(node, _)| node.name())
        .collect();
    // For each driver, the nodes where it reports the key. Empty where CSINodes show that it does not.
    let mut reporting: BTreeMap<&str, Vec<&Str>> = BTreeMap::new();
    for csi_node in &cluster.csi_nodes {
        for driver in &csi_node.spec.drivers {
            let reports_key = driver
                .topology_keys
                .iter()
                .any(|key| SWITCHED.contains(&key.as_str()));
            reporting
                .entry(&driver.name)
                .or_default()
                .extend(reports_key.then_some(&csi_node.metadata.name));
        }
    }
    let installed = cluster
        .csi_drivers
        .iter()
        .map(|driver| driver.metadata.name.as_str());
    let drivers: BTreeSet<&str> = installed.chain(reporting.keys().copied()).collect();

    let finding = |driver: &str| {
        let (object, reports_names) = (
            format!("CSIDriver/{driver}"),
            NAME_REPORTING_DRIVERS.contains(&driver),
        );
        let evidence = match reporting.get(driver).map(Vec::as_slice) {
            _ if reports_names && switch.to == Style::Name => return None,
            None | Some([]) if !reports_names => return None,
            None => format!("its current releases report the zone's name under {ZONE}"),
            Some([]) => {
                let message = format!(
                    "it does not report {ZONE} today, but its current releases do, and would collide with IDs there"
                );
                return Some(Finding::new(
                    Rule::CsiUpgrade,
                    object,
                    When::Restart,
                    message,
                    format!("Switch back to names before you upgrade it. {}", no_cure()),
                ));
            }
            // It registered against the value that those nodes hold, and they keep that value.
            Some(nodes)
                if !reports_names
                    && !switch.audit
                    && (switch.is_done || nodes.iter().all(|node| settled.contains(node))) =>
            {
                return None;
            }
            Some(nodes) => format!(
                "it reports the standard zone key itself, on {}",
                text::list(nodes, 3)
            ),
        };
        let message = format!(
            "{evidence}. Once the label differs, the kubelet refuses it with \"topology value collision\" when it next \
             starts, and on new nodes at once: none of its volumes mounts there"
        );
        let fix = match reports_names {
            true => no_cure(),
            false => format!(
                "Make the driver report a key of its own, or accept this rule if it takes the value from the node's label. Otherwise: {}",
                no_cure()
            ),
        };
        Some(Finding::new(
            Rule::CsiCollision,
            object,
            When::Restart,
            message,
            fix,
        ))
    };
    drivers.into_iter().filter_map(finding).collect()
}

fn karpenter(switch: &Switch<'_>, cluster: &Cluster) -> Vec<Finding> {
    let nodes = || switch.survey.nodes.iter().map(|(node, _)| *node);
    let pools = cluster
        .node_pools
        .iter()
        .map(|pool| &pool.metadata.name)
        .chain(nodes().filter_map(|node| node.label(KARPENTER_POOL)));
    let auto_mode = nodes().find(|node| {
        node.label(COMPUTE_TYPE).is_some_and(|kind| kind == "auto") && node.label(KARPENTER_POOL).is_none()
    });
    let objects: BTreeSet<String> = pools
        .map(|pool| format!("NodePool/{pool}"))
        .chain(auto_mode.map(|node| format!("Node/{}", node.name())))
        .collect();
    let message = "Karpenter and EKS Auto Mode know offerings and prices by zone name: with IDs on their nodes, expect \
                   phantom spread domains, stalled consolidation and launch loops";
    objects
        .into_iter()
        .map(|object| Finding::new(Rule::Karpenter, object, When::Now, message, no_cure()))
        .collect()
}

/// Whether the VPC CNI picks its ENIConfig by the standard key.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum GoesByZone {
    No,
    /// A setting comes from another object, which may be a Secret.
    Unknown,
    Yes,
}

pub(super) fn is_vpc_cni(kind: Kind, workload: &Workload) -> bool {
    kind == Kind::DaemonSet
        && workload.metadata.namespace == "kube-system"
        && workload.metadata.name == VPC_CNI
}

pub(super) fn cni_goes_by_zone(cluster: &Cluster) -> GoesByZone {
    let Some(cni) = cluster.workload(Kind::DaemonSet, "kube-system", VPC_CNI) else {
        return GoesByZone::No;
    };
    let all = &cni.template().spec.containers;
    let containers = all
        .iter()
        .find(|container| container.name == VPC_CNI)
        .map_or(&all[..], std::slice::from_ref);
    let is = |name: &str, wanted: fn(&str) -> bool| {
        let mut variables = containers.iter().flat_map(|container| &container.env);
        let mut sources = containers.iter().flat_map(|container| &container.env_from);
        // `env` wins over `envFrom`.
        match variables.rfind(|variable| variable.name == name) {
            Some(variable) if variable.value_from.is_some() || variable.value.contains("$(") => {
                GoesByZone::Unknown
            }
            Some(variable) if wanted(&variable.value) => GoesByZone::Yes,
            None if sources.any(|source| name.starts_with(source.prefix.as_str())) => GoesByZone::Unknown,
            _ => GoesByZone::No,
        }
    };
    let is_true = |value: &str| ["true", "t", "1"].contains(&value.to_lowercase().as_str());
    is(setting::CNI_CUSTOM_NETWORK, is_true).min(is(setting::CNI_LABEL, |key| SWITCHED.contains(&key)))
}

fn vpc_cni(switch: &Switch<'_>, cluster: &Cluster) -> Option<Finding> {
    if cni_goes_by_zone(cluster) != GoesByZone::Yes {
        return None;
    }
    let (table, configs) = (&switch.survey.table, cluster.named_of(Kind::ENIConfig));
    let exists = |name: &Str| cluster.named(Kind::ENIConfig, name).is_some();
    let has_node = |id: &Str| {
        switch
            .survey
            .nodes
            .iter()
            .any(|(_, at)| at.id.as_ref() == Some(id))
    };
    let missing = table.iter().filter(|zone| {
        !exists(zone.written(switch.to)) && (exists(zone.written(switch.from())) || has_node(&zone.id))
    });
    let paired = missing.map(|zone| {
        format!(
            "{} (now {})",
            zone.written(switch.to),
            zone.written(switch.from())
        )
    });
    let names = configs.iter().map(|config| &config.metadata.name);
    let unpaired = names.filter(|name| {
        !switch.survey.table_is_complete && !table.knows(name) && Style::by_shape(name) == Some(switch.from())
    });
    let missing: Vec<String> = paired
        .chain(unpaired.map(|name| format!("the zone {name}")))
        .collect();
    if missing.is_empty() && !configs.is_empty() {
        return None;
    }
    let message = format!(
        "custom networking picks each node's ENIConfig by its zone label, and none was found for {}: pods there get no addresses",
        if missing.is_empty() {
            "any zone".to_owned()
        } else {
            text::list(missing, 6)
        },
    );
    let fix = format!(
        "First copy each ENIConfig under its zone's {}, and keep both.",
        if switch.to == Style::Id { "ID" } else { "name" }
    );
    Some(Finding::new(
        Rule::VpcCni,
        "DaemonSet/kube-system/aws-node",
        When::NewNode,
        message,
        fix,
    ))
}

fn kubelet_labels(switch: &Switch<'_>, cluster: &Cluster) -> Option<Finding> {
    // The kubelet also writes the key for a CSI driver, which is another finding.
    let for_a_driver = |node: &Node| {
        let drivers = cluster
            .csi_node(node.name())
            .into_iter()
            .flat_map(|csi_node| &csi_node.spec.drivers);
        drivers
            .flat_map(|driver| &driver.topology_keys)
            .any(|key| key == ZONE)
    };
    let by_kubelet = |node: &&Node| {
        node.writers_of(ZONE)
            .any(|writer| ["kubelet", "k3s", "rke2"].contains(&writer.as_str()))
            && !for_a_driver(node)
    };
    let nodes: Vec<&Str> = switch
        .survey
        .nodes
        .iter()
        .map(|(node, _)| *node)
        .filter(by_kubelet)
        .map(Node::name)
        .collect();
    let object = format!("Node/{}", nodes.first().filter(|_| !switch.is_done)?);
    let message = format!(
        "the kubelet sets {ZONE} itself on {}, and puts its value back each time it starts",
        text::list(nodes, 3)
    );
    Some(Finding::new(
        Rule::KubeletLabels,
        object,
        When::Restart,
        message,
        "Remove the key from the kubelet's --node-labels.",
    ))
}

fn autoscalers(cluster: &Cluster) -> Vec<Finding> {
    let finding = |deployment: &Workload| {
        let containers = &deployment.template().spec.containers;
        let container = containers
            .iter()
            .find(|container| container.image.contains(setting::AUTOSCALER));
        if container.is_none() && !deployment.metadata.name.contains(setting::AUTOSCALER) {
            return None;
        }
        let has =
            |flag: &dyn Fn(&Str) -> bool| container.is_some_and(|container| container.args.iter().any(flag));
        let balances = has(&|arg| arg.starts_with(setting::BALANCE) && !arg.ends_with("=false"));
        let message = "the Cluster Autoscaler imagines an empty group's nodes with zone names, so pods that select an ID cannot scale it from zero";
        let balancing = format!(
            " Before 1.32.6, 1.33.4, 1.34.3 and 1.35, {ZONE_ID} alone defeats {}: pass {}.",
            setting::BALANCE,
            setting::IGNORE_ZONE_ID,
        );
        let also = if balances && has(&|arg| arg == setting::IGNORE_ZONE_ID) {
            ""
        } else {
            &balancing
        };
        let fix = format!("List both name and ID in selectors.{also}");
        Some(Finding::new(
            Rule::Autoscaler,
            format!("Deployment/{}", deployment.metadata.path()),
            When::NewNode,
            message,
            fix,
        ))
    };
    cluster
        .workloads_of(Kind::Deployment)
        .iter()
        .filter_map(finding)
        .collect()
}
