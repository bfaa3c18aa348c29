//! EndpointSlices copy each node's zone, and Kubernetes does not rewrite them when it changes.

use std::collections::BTreeSet;

use serde_json::json;
use zonewise_model::keys::REFRESHED_AT;
use zonewise_model::{Cluster, EndpointSlice, Kind, Str, Style, ZoneTable};

use super::shift::Switch;
use super::{Finding, Rule, When};
use crate::kubectl::Editable;

/// The Services, by namespace and name, whose EndpointSlices still carry zones that are not in `style`.
pub fn stale_services<'a>(
    slices: &'a [EndpointSlice],
    table: &ZoneTable,
    style: Style,
) -> BTreeSet<(&'a Str, &'a Str)> {
    let is_old = |zone: &Str| table.named(style.other(), zone).next().is_some();
    let stale = slices
        .iter()
        .filter(|slice| slice.endpoints.iter().any(|endpoint| is_old(&endpoint.zone)));
    stale
        .filter_map(|slice| Some((&slice.metadata.namespace, slice.service()?)))
        .collect()
}

pub(super) fn findings(switch: &Switch<'_>, cluster: &Cluster) -> Vec<Finding> {
    let stale = stale_services(&cluster.slices, &switch.survey.table, switch.to);
    let finding = |service: &zonewise_model::Service| {
        let (namespace, name) = (&service.metadata.namespace, &service.metadata.name);
        let object = format!("Service/{namespace}/{name}");
        if !switch.is_done {
            let message = "its EndpointSlices keep the old zones, and kube-proxy routes to all zones until they are refreshed";
            return Some(Finding::new(
                Rule::EndpointSlices,
                object,
                When::Now,
                message,
                "None needed: the controller refreshes them after the switch.",
            ));
        }
        let message = "its EndpointSlices still carry the old zones, so kube-proxy routes to all zones";
        let patch = json!({"metadata": {"annotations": {REFRESHED_AT: format!("by-hand-for-{}", switch.to.as_str())}}});
        stale.contains(&(namespace, name)).then(|| {
            let command =
                Editable::new(Kind::Service, &service.metadata).map(|service| service.merge_patch(&patch));
            let fix = "Change any annotation of the Service.";
            Finding::new(Rule::EndpointSlices, object, When::Now, message, fix).edit(Some(command))
        })
    };
    cluster
        .services
        .iter()
        .filter(|service| service.routes_by_zone())
        .filter_map(finding)
        .collect()
}
