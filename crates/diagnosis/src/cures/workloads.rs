//! Cures that edit a workload ahead of a scenario.

use serde_json::{Value, json};
use zonewise_model::annotation::DO_NOT_DISRUPT;
use zonewise_model::{Kind, Owner, Pod, PodSpec, Taint, Toleration, text};
use zonewise_simulator::scenario::PodSet;
use zonewise_simulator::state::State;
use zonewise_topology::kubectl::{Editable, OffLimits};

use super::{Change, Proposal, Remedy, Step, commands, review, toleration_of};

const MORE_RETRIES: u32 = 6;

/// `None` for the pods of an operator, or of a Rollout.
fn owner_of(set: &PodSet) -> Option<&Owner> {
    set.owner.as_ref().filter(|owner| owner.kind.name() == set.kind)
}

fn with_command(
    state: &State<'_>,
    set: &PodSet,
    step: Step,
    command: impl FnOnce(Editable) -> String,
) -> Step {
    let editable: Option<Result<Editable, OffLimits>> =
        owner_of(set).map(|owner| commands::editable(state, owner));
    match editable {
        Some(editable) => step.edit(editable.map(command)),
        None => step,
    }
}

/// The spec as its owner wrote it or, where that was not read, as `pod` has it.
pub fn template_of<'a>(state: &'a State<'_>, set: &PodSet, pod: &'a Pod) -> &'a PodSpec {
    let workload = owner_of(set).and_then(|owner| owner.workload(state.cluster));
    workload.map_or(&pod.spec, |workload| &workload.template().spec)
}

/// Sets one field of the pods' spec.
pub fn edit_template(state: &State<'_>, set: &PodSet, step: Step, field: &str, value: &Value) -> Step {
    let patch = json!([{"op": "add", "path": format!("/spec/template/spec/{field}"), "value": value}]);
    match owner_of(set).filter(|owner| matches!(owner.kind, Kind::Deployment | Kind::StatefulSet)) {
        Some(owner) => review::with_restart(
            state,
            owner,
            with_command(state, set, step, |workload| workload.json_patch(&patch)),
        ),
        None => step,
    }
}

pub fn add_replica(state: &State<'_>, set: &PodSet) -> Step {
    let replicas = set.wanted + 1;
    // Nothing shows that the program can share its work.
    let proviso = if set.wanted == 1 {
        ", if two may run at once"
    } else {
        ""
    };
    let step = |message: String| Step::new(Remedy::AddReplica, message + proviso, [Change::AddReplica]);
    let step = match state
        .cluster
        .pod_autoscaler_of(&set.kind, &set.metadata.namespace, &set.metadata.name)
    {
        Some(autoscaler) => {
            let most = autoscaler
                .spec
                .max_replicas
                .map_or(replicas, |most| replicas.max(most as usize));
            let patch = json!({"spec": {"minReplicas": replicas, "maxReplicas": most}});
            let command = Editable::new(Kind::HorizontalPodAutoscaler, &autoscaler.metadata)
                .map(|one| one.merge_patch(&patch));
            step(format!(
                "set minReplicas: {replicas} in its HorizontalPodAutoscaler"
            ))
            .edit(command)
        }
        None => with_command(
            state,
            set,
            step(format!("run {}", text::count(replicas, "replica"))),
            |workload| format!("kubectl scale {workload} --replicas={replicas}"),
        ),
    };
    match set.has_identities() {
        true => step
            .warning("The application may have to be told of its new member.".to_owned())
            .command(None),

        false => step,
    }
}

pub fn allow_retries(state: &State<'_>, set: &PodSet, limit: u32) -> Proposal {
    let more = MORE_RETRIES.max(set.wanted as u32);
    let limit = limit.saturating_add(more);
    let step = Step::new(
        Remedy::AllowRetries,
        format!("set backoffLimit: {limit} in the Job"),
        [Change::AllowRetries { more }],
    );
    let step = step.warning("Its pods then run again after a failure of their own too.".to_owned());
    // A CronJob's template has no say over the Job that runs.
    Proposal(vec![match set.kind == Kind::Job.name() {
        true => with_command(state, set, step, |job| {
            job.merge_patch(&json!({"spec": {"backoffLimit": limit}}))
        }),
        false => step,
    }])
}

pub fn recreate(state: &State<'_>, set: &PodSet) -> Proposal {
    let change = Change::SetMaxUnavailable { count: set.wanted };
    let step = Step::new(Remedy::Recreate, "set its strategy to Recreate", [change]);
    let step = step.warning("Each rollout then stops the old pod before it starts the new one.".to_owned());
    let patch = json!({"spec": {"strategy": {"type": "Recreate", "rollingUpdate": null}}});
    Proposal(vec![with_command(state, set, step, |workload| {
        workload.merge_patch(&patch)
    })])
}

pub fn await_job() -> Proposal {
    Proposal(vec![Step::new(
        Remedy::AwaitJob,
        "wait for the Job to finish",
        [Change::AwaitJob],
    )])
}

/// It has no command, as only its owner knows when the pod may go.
pub fn allow_disruption(pod: &Pod) -> Proposal {
    let message = format!(
        "remove the annotation {DO_NOT_DISRUPT} from its template, or from {} once that may be evicted",
        pod.metadata.name
    );
    Proposal(vec![Step::new(
        Remedy::AllowDisruption,
        message,
        [Change::AllowDisruption],
    )])
}

pub fn delete_bare_pod(pod: &Pod) -> Proposal {
    let message = format!(
        "delete the pod {}, as kubectl drain --force does",
        pod.metadata.path()
    );
    let step = Step::new(
        Remedy::StopOthers,
        message,
        [Change::DeletePod { pod: pod.into() }],
    );
    Proposal(vec![step.last_resort("nothing brings it back")])
}

/// It goes on tolerating the taints that reserve the node of `pod`.
pub fn heed_cordons(state: &State<'_>, set: &PodSet, pod: &Pod) -> Proposal {
    let cordon = Taint::of(Taint::UNSCHEDULABLE, "NoSchedule");
    let (wide, narrow): (Vec<&Toleration>, Vec<_>) = template_of(state, set, pod)
        .tolerations
        .iter()
        .partition(|one| one.tolerates(&cordon));
    let taints = state
        .node_named(&pod.node)
        .into_iter()
        .flat_map(|node| &state.node(node).spec.taints);
    let needed = Vec::from_iter(
        taints.filter(|taint| taint.reserves_the_node() && wide.iter().any(|one| one.tolerates(taint))),
    );
    let tolerations: Value = narrow
        .iter()
        .map(|one| json!(one))
        .chain(needed.iter().map(|taint| toleration_of(taint)))
        .collect();
    let message = match needed.is_empty() {
        true => "remove the toleration that covers cordoned nodes".to_owned(),
        false => format!(
            "narrow the toleration that covers cordoned nodes to {}",
            text::and(needed)
        ),
    };
    let patch = vec![json!({"op": "add", "path": "/tolerations", "value": tolerations})];
    let step = Step::new(Remedy::HeedCordons, message, [Change::PatchPod { patch }]);
    Proposal(vec![edit_template(state, set, step, "tolerations", &tolerations)])
}
