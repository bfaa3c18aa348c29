//! The commands that edit a stuck pod's workload.

use serde_json::{Value, json};

use super::Search;
use super::change::patched;
use crate::model::{Kind, Pod};
use crate::placement::state::State;
use crate::placement::workloads::owners::Owner;
use crate::{kubectl, text};

pub fn delete(pod: &Pod) -> String {
    kubectl::delete(Kind::Pod, &pod.metadata.namespace, &pod.metadata.name)
}

impl Search<'_> {
    /// The workload whose template can be edited. A Job's cannot.
    pub(super) fn editable_owner(&self) -> Option<&Owner> {
        self.goal.owner.as_ref().filter(|owner| owner.kind != Kind::Job)
    }

    /// Applies a patch for the pod's spec to its workload's template.
    pub(super) fn patch_template(&self, state: &State<'_>, patch: &[Value]) -> Option<String> {
        let owner = self.editable_owner()?;
        let is_toleration = |operation: &Value| {
            operation["path"]
                .as_str()
                .is_some_and(|path| path.starts_with("/tolerations"))
        };
        let mut patch = patch.to_vec();
        match owner
            .workload(state.cluster)
            .map(|workload| &workload.template().spec)
        {
            Some(template) => {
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
            }
            None if patch.iter().any(is_toleration) => return None,
            None => {}
        }
        let spec = if owner.kind == Kind::CronJob {
            "/spec/jobTemplate/spec/template/spec"
        } else {
            "/spec/template/spec"
        };
        for operation in &mut patch {
            operation["path"] = format!("{spec}{}", operation["path"].as_str()?).into();
        }
        Some(self.then_replace(
            state,
            kubectl::json_patch(owner.kind, &owner.namespace, &owner.name, &json!(patch)),
        ))
    }

    /// A changed template is rolled out to the pods that run, too.
    pub(super) fn restart_warning(&self, state: &State<'_>) -> Option<String> {
        let rolls =
            |owner: &&Owner| matches!(owner.kind, Kind::Deployment | Kind::StatefulSet | Kind::DaemonSet);
        let owner = self
            .goal
            .owner
            .as_ref()
            .filter(rolls)
            .filter(|_| self.goal.rollout.is_none())?;
        let running = owner
            .pods(state)
            .into_iter()
            .filter(|pod| {
                state.is_real(*pod)
                    && state
                        .node_of(*pod)
                        .is_some_and(|node| !state.out_of_use.contains(node))
            })
            .count();
        (running > 0).then(|| {
            format!(
                "The {} then restarts its {}.",
                owner.kind,
                text::count(running, "running pod")
            )
        })
    }

    /// Only Deployments and DaemonSets replace a waiting pod by themselves when its template changes.
    pub(super) fn then_replace(&self, state: &State<'_>, command: String) -> String {
        let rolls = |owner: &Owner| matches!(owner.kind, Kind::Deployment | Kind::DaemonSet);
        if self.goal.owner.as_ref().is_some_and(rolls) {
            return command;
        }
        let pods = self
            .goal
            .first
            .id
            .iter()
            .chain(&self.goal.leaving)
            .map(|pod| state.pod(*pod));
        let deletes = pods.filter(|pod| pod.is_unscheduled()).map(delete);
        [command]
            .into_iter()
            .chain(deletes)
            .collect::<Vec<_>>()
            .join(" && ")
    }
}
