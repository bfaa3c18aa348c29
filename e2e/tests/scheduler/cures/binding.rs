//! Lets kube-scheduler bind a pod.

use anyhow::{Result, anyhow};
use serde_json::{Value, json};
use zonewise_e2e::{Api, ControlPlane, eventually_some};

use crate::objects::{
    STORAGE, claim_path, is_being_deleted, items, name, namespace, node_of, pod_path, remove,
    why_unschedulable,
};
use crate::provisioner;

/// The node of each of the pods at `paths`, which all name `scheduler`.
///
/// A new scheduler reads the whole cluster before it judges a pod, so its first refusal is final.
pub async fn schedule(plane: &ControlPlane, scheduler: &str, paths: &[String]) -> Result<Vec<String>> {
    let api = &plane.api;
    let start = async || {
        plane
            .start_scheduler(json!({"profiles": [{"schedulerName": scheduler}]}))
            .await
    };
    let mut process = start().await?;
    eventually_some("the scheduler to bind or refuse", async || {
        let mut nodes = Vec::new();
        for path in paths {
            let pod = api.get(path).await?;
            match (
                node_of(&pod),
                why_unschedulable(&pod),
                pod["status"]["nominatedNodeName"].as_str(),
            ) {
                (Some(node), ..) => nodes.push(node.to_owned()),
                (None, Some(why), None) => return Ok(Some(Err(anyhow!("{path} stays Pending: {why}")))),
                // A scheduler can miss the end of a victim that goes while it is still preempting.
                (None, Some(_), Some(node)) if end_terminating_pods(api, node).await? => {
                    process.kill().await?;
                    process = start().await?;
                }
                _ => provisioner::serve(api, &claims_of(api, &pod).await?).await?,
            }
        }
        Ok((nodes.len() == paths.len()).then_some(Ok(nodes)))
    })
    .await?
}

/// As the kubelet does with the victims of a preemption. Says whether there were any.
async fn end_terminating_pods(api: &Api, node: &str) -> Result<bool> {
    let mut pods = api
        .list(&format!("/api/v1/pods?fieldSelector=spec.nodeName%3D{node}"))
        .await?;
    pods.retain(is_being_deleted);
    for pod in &pods {
        evict(api, &pod_path(namespace(pod), name(pod))).await?;
    }
    Ok(!pods.is_empty())
}

/// Ends a pod and detaches its volumes. A generated VolumeAttachment has the name of its volume.
pub async fn evict(api: &Api, path: &str) -> Result<()> {
    let claims = claims_of(api, &api.get(path).await?).await?;
    for volume in claims
        .iter()
        .filter_map(|claim| claim["spec"]["volumeName"].as_str())
    {
        remove(api, &format!("/apis/{STORAGE}/volumeattachments/{volume}")).await?;
    }
    remove(api, path).await
}

async fn claims_of(api: &Api, pod: &Value) -> Result<Vec<Value>> {
    let mut claims = Vec::new();
    for claim in items(&pod["spec"]["volumes"]).filter_map(|volume| claim_name(pod, volume)) {
        claims.extend(api.find(&claim_path(namespace(pod), &claim)).await?);
    }
    Ok(claims)
}

pub fn claim_name(pod: &Value, volume: &Value) -> Option<String> {
    match volume["ephemeral"].is_object() {
        true => Some(format!("{}-{}", name(pod), volume["name"].as_str()?)),
        false => volume["persistentVolumeClaim"]["claimName"]
            .as_str()
            .map(str::to_owned),
    }
}
