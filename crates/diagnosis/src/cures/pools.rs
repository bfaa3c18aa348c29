//! Cures that get Karpenter to launch a node: changes to a pool, or to what the pod asks of one.

use serde_json::{Value, json};
use zonewise_model::keys::{KARPENTER_POOL, ZONE};
use zonewise_model::matcher::{Operator, Requirement};
use zonewise_model::{Kind, Node, NodePool, Quantity, Str, text};
use zonewise_simulator::autoscalers::karpenter::{self, Fault, Pool, PoolVerdict, standard_key};
use zonewise_simulator::candidate::Candidate;
use zonewise_simulator::state::{State, Zones};
use zonewise_topology::kubectl::Editable;

use super::change::patched;
use super::{Change, CureSearch, Proposal, Remedy, Step, labels, placement_rules};

const REQUIREMENTS: &str = "/spec/template/spec/requirements";
const MOST_POOLS: usize = 4;
/// One change can bring the next reason to light.
const MOST_STEPS: usize = 4;

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Pool,
    Pod,
}

pub fn proposals(
    search: &CureSearch<'_>,
    state: &mut State<'_>,
    pod: &Candidate,
    verdicts: &[PoolVerdict],
    missing: usize,
) -> Vec<Proposal> {
    let helps = |verdict: &&PoolVerdict| verdict.may_launch && verdict.warning.is_none();
    let mut proposals = Vec::from_iter(verdicts.iter().find(helps).map(|verdict| {
        let message = format!(
            "wait for Karpenter: {}, if EC2 has an instance that suits",
            may_launch(verdict)
        );
        Proposal(vec![Step::new(Remedy::Launch, message, [Change::Launch])])
    }));
    let mut nearest: Vec<&PoolVerdict> = verdicts.iter().filter(|verdict| !verdict.may_launch).collect();
    nearest.sort_by_key(|verdict| verdict.rejected.len());
    for verdict in nearest
        .into_iter()
        .take(MOST_POOLS)
        .filter(|_| !verdicts.iter().any(|verdict| helps(&verdict)))
    {
        for side in [Side::Pool, Side::Pod] {
            proposals
                .extend(state.trial(|state| open_pool(search, state, pod, &verdict.pool, side, missing)));
        }
    }
    proposals
}

fn may_launch(verdict: &PoolVerdict) -> String {
    format!("the pool {} {}", verdict.pool, verdict.outcome())
}

/// Removes one reason after another, on the `preferred` side where there is a choice.
fn open_pool(
    search: &CureSearch<'_>,
    state: &mut State<'_>,
    pod: &Candidate,
    name: &Str,
    preferred: Side,
    missing: usize,
) -> Option<Proposal> {
    let mut goal = search.goal.clone();
    goal.first = pod.clone();
    let mut steps: Vec<Step> = Vec::new();
    for _ in 0..=MOST_STEPS {
        let verdict = karpenter::judge(state, &goal.first)
            .into_iter()
            .find(|verdict| verdict.pool == *name)?;
        if verdict.may_launch {
            let last = &mut steps.last_mut()?.cure;
            last.message += &format!("; then {}", may_launch(&verdict));
            last.changes.push(Change::Launch);
            return Some(Proposal(steps));
        }
        let pools = Pool::all(state);
        let pool = pools.iter().find(|pool| pool.name() == name)?;
        let step = verdict.rejected.iter().find_map(|rejection| {
            let in_pool = || change_pool(state, &pools, pool, &rejection.fault, missing);
            let in_pod = || change_pod(search, state, &goal.first, pool, &rejection.fault);
            if preferred == Side::Pool {
                in_pool().or_else(in_pod)
            } else {
                in_pod().or_else(in_pool)
            }
        })?;
        for change in &step.cure.changes {
            change.apply(state, &mut goal)?;
        }
        steps.push(step);
    }
    None
}

pub(super) fn patch(
    state: &State<'_>,
    remedy: Remedy,
    message: String,
    pool: &NodePool,
    patch: Vec<Value>,
) -> Step {
    let command = Editable::new(Kind::NodePool, &pool.metadata).map(|pool| pool.json_patch(&json!(patch)));
    let drifted = patched(pool, &patch).map_or(0, |after| drifted_nodes(state, pool, &after));
    let pool = pool.metadata.name.clone();
    let step = Step::new(remedy, message, [Change::PatchPool { pool, patch }]).edit(command);
    match drifted {
        0 => step,
        _ => step.last_resort(&format!(
            "Karpenter then drains and replaces {} of the pool, as drifted",
            text::count(drifted, "node")
        )),
    }
}

/// How many of the pool's nodes meet its requirements only as they were `before`.
fn drifted_nodes(state: &State<'_>, before: &NodePool, after: &NodePool) -> usize {
    let old = &before.spec.template.spec.requirements;
    let mut changed = after.spec.template.spec.requirements.clone();
    changed.retain(|wanted| !old.contains(wanted));
    let drifts = |node: &&Node| {
        node.label(KARPENTER_POOL) == Some(&before.metadata.name)
            && changed
                .iter()
                .any(|wanted| !wanted.accepts(node.label(&standard_key(&wanted.key)).map(Str::as_str)))
    };
    state.cluster.nodes.iter().filter(drifts).count()
}

fn change_pool(
    state: &State<'_>,
    pools: &[Pool<'_>],
    pool: &Pool<'_>,
    fault: &Fault,
    missing: usize,
) -> Option<Step> {
    match fault {
        Fault::Limit {
            resource,
            used,
            needed,
        } => Some(raise_limit(state, pool, resource, *used + *needed * missing)),
        Fault::Label { wanted, .. } if pool.declares(&wanted.key) => widen(state, pool, wanted),
        Fault::Label { wanted, .. } => declare(state, pool, wanted),
        Fault::Subnet { zones, is_asked_for } => add_subnet(state, pool, zones, *is_asked_for),
        Fault::Spread { phantoms, .. } => {
            let (zone, name) = phantoms.first()?;
            drop_phantom(state, pools.iter().find(|pool| pool.name() == name)?, zone)
        }
        Fault::Taints(_) | Fault::Launch(_) | Fault::Other => None,
    }
}

fn change_pod(
    search: &CureSearch<'_>,
    state: &State<'_>,
    pod: &Candidate,
    pool: &Pool<'_>,
    fault: &Fault,
) -> Option<Step> {
    match fault {
        Fault::Taints(taints) => placement_rules::add_tolerations(
            search,
            state,
            pod,
            &Vec::from_iter(taints),
            &format!("the pool {}", pool.name()),
        ),
        Fault::Label {
            wanted,
            is_the_pods_own: true,
        } => labels::drop_key(search, state, pod, &wanted.key),
        Fault::Spread { position, .. } => Some(placement_rules::spread_anyway(search, state, pod, *position)),
        _ => None,
    }
}

fn raise_limit(state: &State<'_>, pool: &Pool<'_>, resource: &Str, least: Quantity) -> Step {
    let least = least.rounded_up(resource);
    let path = format!("/spec/limits/{}", labels::escaped(resource));
    let message = format!(
        "raise the {resource} limit of the pool {} to {least} or more, as a whole instance has to fit",
        pool.name()
    );
    let mut step = patch(
        state,
        Remedy::RaisePoolLimit,
        message,
        pool.object,
        vec![json!({"op": "replace", "path": path, "value": least})],
    );
    // The least that could do is not what anyone should set.
    step.cure.command = None;
    step
}

fn widen(state: &State<'_>, pool: &Pool<'_>, wanted: &Requirement) -> Option<Step> {
    let is_possible = |value: &&Str| {
        wanted.key != ZONE || !(state.zones.is_in_another_region(value) || state.is_closed(value))
    };
    let has_subnet = |value: &&Str| {
        pool.subnets(&pool.labels)
            .iter()
            .any(|subnet| subnet.under(&wanted.key) == Some(value))
    };
    let values = || {
        wanted
            .values
            .iter()
            .filter(|_| wanted.operator == Operator::In)
            .filter(is_possible)
    };
    let value = values().find(has_subnet).or_else(|| values().next())?;
    let mut operations = Vec::new();
    // From the end, as a removal moves those after it.
    for (position, written) in pool
        .object
        .spec
        .template
        .spec
        .requirements
        .iter()
        .enumerate()
        .rev()
    {
        if standard_key(&written.key) != wanted.key || written.accepts(Some(value)) {
            continue;
        }
        let path = format!("{REQUIREMENTS}/{position}");
        let others: Vec<&Str> = written.values.iter().filter(|other| *other != value).collect();
        operations.push(match written.operator {
            Operator::In => json!({"op": "add", "path": format!("{path}/values/-"), "value": value}),
            Operator::NotIn if others.is_empty() => json!({"op": "remove", "path": path}),
            Operator::NotIn => json!({"op": "replace", "path": format!("{path}/values"), "value": others}),
            _ => return None,
        });
    }
    let message = format!(
        "allow {}={value} in the requirements of the pool {}",
        wanted.key,
        pool.name()
    );
    let warning =
        (wanted.key != ZONE).then(|| "Other pods that do not rule it out may get such nodes too.".to_owned());
    (!operations.is_empty())
        .then(|| patch(state, Remedy::WidenPool, message, pool.object, operations).warning(warning))
}

fn declare(state: &State<'_>, pool: &Pool<'_>, wanted: &Requirement) -> Option<Step> {
    if !labels::is_free_to_set(&wanted.key) {
        return None;
    }
    let operation = match pool.object.spec.template.spec.requirements.is_empty() {
        true => json!({"op": "add", "path": REQUIREMENTS, "value": [wanted]}),
        false => json!({"op": "add", "path": format!("{REQUIREMENTS}/-"), "value": wanted}),
    };
    let message = format!("declare {wanted} in the requirements of the pool {}", pool.name());
    Some(patch(
        state,
        Remedy::DeclarePoolLabel,
        message,
        pool.object,
        vec![operation],
    ))
}

fn add_subnet(state: &State<'_>, pool: &Pool<'_>, wanted: &[Str], is_asked_for: bool) -> Option<Step> {
    let zones = &state.zones;
    let may_exist = |zone: &&Str| {
        let is_known = zones.regions.contains_key(*zone);
        // A zone that only the pool names may be a slip.
        let is_plausible = is_asked_for
            && !zones.table_is_complete
            && zonewise_model::Style::by_shape(zone) == Some(zonewise_model::Style::Name)
            && !zones.is_in_another_region(zone);
        (is_known || is_plausible)
            && !state.is_closed(zone)
            && (!Zones::is_at_the_edge(zone) || zones.occupied.contains(*zone))
    };
    let zone = wanted.iter().find(may_exist).filter(|_| pool.knows_subnets())?;
    let message = format!(
        "give {} a subnet in {}, through its subnetSelectorTerms",
        pool.class_title(),
        zones.spell(zone)
    );
    Some(Step::new(
        Remedy::AddSubnet,
        message,
        [Change::AddSubnet {
            pool: pool.name().clone(),
            zone: zone.clone(),
        }],
    ))
}

fn drop_phantom(state: &State<'_>, pool: &Pool<'_>, zone: &Str) -> Option<Step> {
    let requirements = &pool.object.spec.template.spec.requirements;
    let position = requirements
        .iter()
        .position(|written| written.operator == Operator::In && written.values.contains(zone))?;
    let others: Vec<&Str> = requirements[position]
        .values
        .iter()
        .filter(|other| *other != zone)
        .collect();
    let path = format!("{REQUIREMENTS}/{position}");
    let (operation, warning) = match others.is_empty() {
        true => (
            json!({"op": "remove", "path": path}),
            Some(format!(
                "That is its only zone, so {} may then launch in any: delete it if it is not needed.",
                pool.name()
            )),
        ),
        false => (
            json!({"op": "replace", "path": format!("{path}/values"), "value": others}),
            None,
        ),
    };
    let message = format!(
        "remove {zone}, which has no subnet, from the requirements of the pool {}",
        pool.name()
    );
    Some(
        patch(
            state,
            Remedy::DropPhantomZone,
            message,
            pool.object,
            vec![operation],
        )
        .warning(warning),
    )
}

/// For a pool whose limits leave no room for more nodes like its own.
pub fn raise_limits(state: &State<'_>, name: &Str) -> Vec<Proposal> {
    let Some(pool) = state.node_pool(name) else {
        return Vec::new();
    };
    let times = |factor: usize| {
        let limits = Vec::from_iter(pool.spec.limits.iter().map(|(resource, limit)| {
            (
                resource,
                pool.status.resources.amount(resource).max(*limit) * factor,
            )
        }));
        let amounts = text::and(
            limits
                .iter()
                .map(|(resource, limit)| format!("{resource}={limit}")),
        );
        let replace = |(resource, limit): &(&Str, Quantity)| json!({"op": "replace", "path": format!("/spec/limits/{}", labels::escaped(resource)), "value": limit});
        let message = format!("raise the limits of the pool {name} to {amounts}");
        Proposal(vec![patch(
            state,
            Remedy::RaisePoolLimit,
            message,
            pool,
            limits.iter().map(replace).collect(),
        )])
    };
    [2, 4].map(times).into()
}
