//! Admission refuses the patches of some nodes, or is slow with them.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::json;
use zonewise_builders::manifest;
use zonewise_e2e::drill::Recovery;
use zonewise_e2e::{Node, Proxy, Rig, Seen, eventually};

use crate::show;

const BINDING: &str = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings/frozen";
/// The start of the names of [`Node::numbered`].
const NUMBERED: &str = "node-";

/// Has a policy refuse every update of a numbered node, of which the first must be there.
async fn freeze_numbered_nodes(rig: &Rig) -> Result<()> {
    let object = |kind, spec| manifest(kind, "frozen", spec);
    let rule =
        json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["nodes"]});
    let policy = json!({
        "matchConstraints": {"resourceRules": [rule]},
        "validations": [{"expression": format!("!object.metadata.name.startsWith('{NUMBERED}')")}],
    });
    let binding = json!({"policyName": "frozen", "validationActions": ["Deny"]});
    rig.api
        .create_all([
            object("ValidatingAdmissionPolicy", policy),
            object("ValidatingAdmissionPolicyBinding", binding),
        ])
        .await?;
    eventually("the policy to take effect", async || {
        let patched = rig.api.set_labels("node-00000", json!({"probe": "x"})).await;
        Ok(patched.is_err_and(|error| format!("{error:#}").contains("frozen")))
    })
    .await
}

async fn label_a_new_node(rig: &Rig, name: &str, behind: &str) -> Result<()> {
    let started = Instant::now();
    let node = Node::ec2(name, "us-east-1a");
    rig.join(std::slice::from_ref(&node)).await?;
    eventually("the new node to be labelled", async || {
        Ok(node.is_labelled_in(&rig.api.labels(name).await?))
    })
    .await?;
    show(&Recovery {
        fault: format!("a new node behind {behind}"),
        took: started.elapsed(),
        target: Duration::from_secs(1),
    });
    Ok(())
}

#[tokio::test]
async fn refused_nodes_draw_a_patch_a_second_and_hold_up_no_other() -> Result<()> {
    let rig = Rig::start().await?;
    let refused: Vec<Node> = (0..600).map(Node::numbered).collect();
    rig.join(&refused).await?;
    freeze_numbered_nodes(&rig).await?;
    let proxy = Proxy::start(&rig.kubeconfig).await?;
    let _controller = proxy.front(&rig.zonewise).start(&[]).await?;
    let patches = || proxy.seen(Seen::is_node_patch).len();

    proxy.wait_for(Seen::is_node_patch).await?;
    label_a_new_node(&rig, "early", "600 first patches that are refused").await?;
    eventually("each node to be tried", async || {
        let patches = proxy.seen(Seen::is_node_patch).into_iter();
        let nodes: BTreeSet<String> = patches.map(|seen| seen.uri.path().to_owned()).collect();
        Ok(nodes.len() > refused.len())
    })
    .await?;

    let (started, before) = (Instant::now(), patches());
    tokio::time::sleep(Duration::from_secs(10)).await;
    let (retries, seconds) = (patches() - before, started.elapsed().as_secs());
    eprintln!("{retries} patches in {seconds} s");
    assert!(retries as u64 <= seconds + 2, "{retries} patches in {seconds} s");
    let before = patches();
    label_a_new_node(&rig, "late", "600 refused nodes").await?;
    assert!(
        patches() - before < 60,
        "the new node waited for the retries of others"
    );

    rig.api.delete(BINDING).await?;
    rig.wait_until_labelled(&refused).await
}

#[tokio::test]
async fn a_new_node_is_labelled_while_the_first_patches_of_others_hang() -> Result<()> {
    let rig = Rig::start().await?;
    let proxy = Proxy::start(&rig.kubeconfig).await?;
    proxy.hold_patches_to(NUMBERED);
    let controller = proxy.front(&rig.zonewise).start(&[]).await?;
    let slow: Vec<Node> = (0..300).map(Node::numbered).collect();

    rig.join(&slow[..40]).await?;
    label_a_new_node(&rig, "first", "40 slow patches").await?;
    rig.join(&slow[40..]).await?;
    label_a_new_node(&rig, "second", "300 slow patches").await?;

    let failed = controller.metric("zonewise_node_patches_total", &[("result", "error")]);
    assert_eq!(failed.await?, 0.0, "no slow patch has timed out to make room");
    proxy.restore();
    rig.wait_until_labelled(&slow).await?;
    assert_eq!(proxy.seen(Seen::is_node_patch).len(), slow.len() + 2);
    Ok(())
}
