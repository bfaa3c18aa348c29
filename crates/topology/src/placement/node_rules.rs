//! Filters that look at the node alone: cordons, taints, its name and its labels.

use super::trial::{Outcome, Site, Trial};
use crate::matcher::{NAME_FIELD, Requirement, Selector};
use crate::model::Taint;
use crate::rejection::Reason;
use crate::text;

pub(super) fn outcomes<'t>(trial: &'t Trial<'_, '_>) -> Vec<Outcome<'t>> {
    let spec = &trial.subject.spec;
    let mut outcomes = vec![cordon(trial), taints(trial)];
    if !spec.node_name.is_empty() {
        let named = Selector::all_of([Requirement::one_of(NAME_FIELD, [spec.node_name.clone()])]);
        outcomes.push(trial.check_labels("node-name", "nodeName", &named));
    }
    if !spec.node_selector.is_empty() {
        outcomes.push(trial.check_labels(
            "node-selector",
            "nodeSelector",
            &Selector::equal_to(&spec.node_selector),
        ));
    }
    if let Some(required) = spec.required_node_affinity() {
        outcomes.push(trial.check_labels("node-affinity", "node affinity", &required.selector()));
    }
    outcomes
}

fn cordon<'t>(trial: &Trial<'_, '_>) -> Outcome<'t> {
    let taint = Taint {
        key: "node.kubernetes.io/unschedulable".into(),
        effect: "NoSchedule".into(),
        ..Default::default()
    };
    let tolerated = trial.subject.spec.tolerates(&taint);
    let judge = |site: Site<'_>| {
        (trial.index.cluster.nodes[site.node?].spec.unschedulable && !tolerated).then_some(())
    };
    let describe = |(): &()| {
        Reason::new("cordon", "the pod needs a node that is not cordoned", "spec.unschedulable=true")
    };
    trial
        .check("not cordoned", judge, describe)
        .cured_by(|nodes| Some(format!("uncordon {}", text::list(nodes.iter(), 3))))
}

fn taints<'t>(trial: &'t Trial<'_, '_>) -> Outcome<'t> {
    let repelling = |node: usize| -> Vec<&Taint> {
        trial.subject.spec.repelled_by(&trial.index.cluster.nodes[node].spec.taints).collect()
    };
    let judge = |site: Site<'_>| Some(repelling(site.node?)).filter(|taints| !taints.is_empty());
    let describe = |taints: &Vec<&Taint>| {
        Reason::new("taint", "the pod needs a toleration for each taint", text::list(taints, usize::MAX))
    };
    trial.check("taints", judge, describe).cured_by(move |nodes| {
        let node = nodes.indices().min_by_key(|node| repelling(*node).len())?;
        Some(format!(
            "tolerating {} would let it run on {}",
            text::list(repelling(node), 3),
            trial.index.names[node]
        ))
    })
}
