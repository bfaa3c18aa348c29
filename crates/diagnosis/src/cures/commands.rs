//! The commands that edit a stuck pod's workload.

use itertools::Itertools;
use serde_json::{Value, json};
use zonewise_model::{Kind, Owner};
use zonewise_simulator::controllers::{self, Editing};
use zonewise_simulator::state::State;
use zonewise_topology::kubectl::{self, Editable, OffLimits};

use super::CureSearch;
use super::change::patched;

impl CureSearch<'_> {
    pub(super) fn editing(&self) -> Option<Editing> {
        Some(controllers::of(self.goal.owner.as_ref()?.kind).editing())
    }

    /// The workload whose template can be edited.
    pub(super) fn editable_owner(&self) -> Option<&Owner> {
        self.goal
            .owner
            .as_ref()
            .filter(|_| self.editing() != Some(Editing::Immutable))
    }

    /// That workload, where a command may edit it.
    pub(super) fn editable(&self, state: &State<'_>) -> Option<Editable> {
        editable(state, self.editable_owner()?).ok()
    }

    /// Why no command may edit what makes the pod.
    pub(super) fn why_off_limits(&self, state: &State<'_>) -> Option<OffLimits> {
        match &self.goal.owner {
            Some(_) => editable(state, self.editable_owner()?).err(),
            None => Editable::new(Kind::Pod, &self.goal.first.pod.metadata).err(),
        }
    }

    /// Applies a patch for the pod's spec to its workload's template.
    pub(super) fn patch_template(&self, state: &State<'_>, patch: &[Value]) -> Option<String> {
        let owner = self.editable_owner()?;
        let template = &owner.workload(state.cluster)?.template().spec;
        let is_toleration = |operation: &Value| {
            operation["path"]
                .as_str()
                .is_some_and(|path| path.starts_with("/tolerations"))
        };
        let mut patch = patch.to_vec();
        // Admission gives every pod tolerations, so it may have the list where its template has none.
        if patch.iter().any(is_toleration) {
            patch.retain(|operation| operation["path"] != "/tolerations");
            patch.splice(
                ..0,
                template
                    .tolerations
                    .is_empty()
                    .then(|| json!({"op": "add", "path": "/tolerations", "value": []})),
            );
        }
        patched(&**template, &patch)?;
        let (of_pod, of_template) = (json!(self.goal.first.spec()), json!(&**template));
        let mut paths = patch
            .iter()
            .filter(|operation| !is_toleration(operation))
            .filter_map(|operation| operation["path"].as_str());
        if !paths.all(|path| leads_to_the_same(path, &of_pod, &of_template)) {
            return None;
        }
        let spec = if self.editing() == Some(Editing::FromNextRun) {
            "/spec/jobTemplate/spec/template/spec"
        } else {
            "/spec/template/spec"
        };
        for operation in &mut patch {
            operation["path"] = format!("{spec}{}", operation["path"].as_str()?).into();
        }
        Some(self.then_replace(state, self.editable(state)?.json_patch(&json!(patch))))
    }

    /// StatefulSets and ReplicaSets leave a waiting pod as it is when their template changes. So does a CronJob,
    /// but its Job would count the deletion as a failure, and make the same pod again.
    pub(super) fn then_replace(&self, state: &State<'_>, command: String) -> String {
        if self.editing() != Some(Editing::KeepsWaitingPods) {
            return command;
        }
        let pods = self.goal.first.id.iter().chain(&self.goal.leaving);
        let deletes = pods.filter_map(|pod| kubectl::delete_if_unscheduled(state.pod(*pod)));
        [command].into_iter().chain(deletes).join(" && ")
    }
}

/// A patch goes by position in the pod's lists, and the template may have changed since.
fn leads_to_the_same(path: &str, pod: &Value, template: &Value) -> bool {
    let ends = path.match_indices('/').map(|(end, _)| end).chain([path.len()]);
    ends.filter_map(|end| pod.pointer(&path[..end]).zip(template.pointer(&path[..end])))
        .all(|(own, other)| {
            ["topologyKey", "key"]
                .iter()
                .all(|field| own[field] == other[field])
        })
}

pub(super) fn editable(state: &State<'_>, owner: &Owner) -> Result<Editable, OffLimits> {
    let workload = owner.workload(state.cluster);
    let workload = workload.ok_or_else(|| OffLimits::not_read(owner.kind, &owner.name))?;
    Editable::new(owner.kind, &workload.metadata)
}
