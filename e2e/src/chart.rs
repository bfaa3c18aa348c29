//! Gives a control plane the chart's service account, rights and admission policy.

use std::path::PathBuf;

use anyhow::{Context, Result};
use http::Request;
use http::header::CONTENT_TYPE;
use serde_json::{Value, json};
use zonewise_builders::namespace;

use crate::api::MERGE_PATCH;
use crate::{Api, ControlPlane, Node, Tool, eventually, path_of, project_root, run, run_with_input};

/// The name of the release, its namespace and its service account.
pub(crate) const RELEASE: &str = "zonewise";
const ACCOUNT: &str = "system:serviceaccount:zonewise:zonewise";

/// The chart's objects, as `helm template` gives them with these further arguments.
pub async fn render_chart(args: &[&str]) -> Result<Vec<Value>> {
    let mut helm = Tool::Helm.command().await?;
    helm.args(["template", RELEASE, "manifests/chart", "--namespace", RELEASE])
        .args(args);
    let yaml = run(helm.current_dir(project_root()))
        .await?
        .success()
        .context("helm template")?;
    let documents: Vec<Value> = serde_saphyr::from_multiple(&yaml)?;
    Ok(documents.into_iter().filter(Value::is_object).collect())
}

impl ControlPlane {
    /// Runs Helm on the release's namespace as the administrator. `--values=-` reads `values`.
    pub async fn helm(&self, args: &[&str], values: &Value) -> Result<()> {
        let mut helm = Tool::Helm.command().await?;
        helm.args(args)
            .args(["--namespace", RELEASE])
            .current_dir(project_root());
        // HELM_KUBEAPISERVER and its like would win over the kubeconfig.
        helm.env_clear()
            .env("KUBECONFIG", self.kubeconfig())
            .env("HOME", self.dir());
        let output = run_with_input(&mut helm, &values.to_string()).await?;
        output
            .success()
            .map(drop)
            .with_context(|| format!("helm {}", args.join(" ")))
    }

    /// Applies all of the chart but its Deployment, and returns a kubeconfig for its service account.
    pub async fn install_chart(&self, zone_id_in_standard_key: Option<bool>) -> Result<PathBuf> {
        let setting = zone_id_in_standard_key.map(|value| format!("--set=zoneIdInStandardKey={value}"));
        let objects = render_chart(setting.as_deref().as_slice()).await?;

        let namespace = namespace(RELEASE);
        let is_upgrade = self
            .api
            .find(&format!("/api/v1/namespaces/{RELEASE}/serviceaccounts/{RELEASE}"))
            .await?
            .is_some();
        for object in [&namespace]
            .into_iter()
            .chain(objects.iter().filter(|object| object["kind"] != "Deployment"))
        {
            self.api.apply(object).await?;
        }

        wait_for_right_to_list(&self.api, if setting.is_some() { "pods" } else { "nodes" }).await?;
        // On an upgrade the policy is in force already, and a running controller would see the probe.
        if !is_upgrade {
            wait_for_admission_policy(&self.api).await?;
        }
        self.kubeconfig_for(RELEASE, RELEASE).await
    }
}

async fn wait_for_right_to_list(api: &Api, resource: &str) -> Result<()> {
    let review = json!({
        "apiVersion": "authorization.k8s.io/v1",
        "kind": "SubjectAccessReview",
        "spec": {"user": ACCOUNT, "resourceAttributes": {"verb": "list", "resource": resource}},
    });
    let allowed = async || Ok(api.create(&review).await?["status"]["allowed"] == true);
    eventually(&format!("the chart's right to list {resource}"), allowed).await
}

/// The API server compiles policies in the background, and lets everything through until then.
async fn wait_for_admission_policy(api: &Api) -> Result<()> {
    let probe = path_of(&api.create(&Node::bare("policy-probe").json()).await?);
    eventually("the admission policy to refuse a foreign label", async || {
        // Impersonation keeps the probe out of the account's audit trail.
        let request = Request::patch(format!("{probe}?dryRun=All"))
            .header("Impersonate-User", ACCOUNT)
            .header(CONTENT_TYPE, MERGE_PATCH);
        match api
            .send(
                request,
                Some(&json!({"metadata": {"labels": {"foreign": "label"}}})),
            )
            .await
        {
            Err(error) if format!("{error:#}").contains("ValidatingAdmissionPolicy") => Ok(true),
            other => other.map(|_| false),
        }
    })
    .await?;
    api.delete(&probe).await
}
