//! Someone else's admission policy, with a ConfigMap as its parameter.

use anyhow::Result;
use serde_json::json;
use zonewise_e2e::{ControlPlane, eventually};

const POLICY: &str = r"
apiVersion: v1
kind: ConfigMap
metadata: {name: banned, namespace: default}
data: {name: nobody}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: neighbour}
spec:
  paramKind: {apiVersion: v1, kind: ConfigMap}
  matchConstraints:
    resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [secrets]}]
  validations: [{expression: object.metadata.name != params.data.name, message: that name is banned}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: neighbour}
spec:
  policyName: neighbour
  validationActions: [Deny]
  paramRef: {name: banned, namespace: default, parameterNotFoundAction: Deny}
";

pub async fn install(plane: &ControlPlane) -> Result<()> {
    plane.apply(POLICY).await?;
    follows_its_parameter(plane).await
}

pub async fn uninstall(plane: &ControlPlane) -> Result<()> {
    let kinds = "validatingadmissionpolicies,validatingadmissionpolicybindings";
    plane.kubectl(&["delete", kinds, "neighbour"]).await.map(drop)
}

/// Bans a new name, and waits until the policy denies it.
pub async fn follows_its_parameter(plane: &ControlPlane) -> Result<()> {
    let name = format!("name-{}", fastrand::u32(..));
    let parameter = "/api/v1/namespaces/default/configmaps/banned";
    plane
        .api
        .patch(parameter, &json!({"data": {"name": name}}))
        .await?;
    eventually("the neighbour's policy to see its new parameter", async || {
        let secret = json!({"metadata": {"name": name}});
        let created = plane
            .api
            .post("/api/v1/namespaces/default/secrets?dryRun=All", &secret)
            .await;
        Ok(created.is_err_and(|error| format!("{error:#}").contains("that name is banned")))
    })
    .await
}
