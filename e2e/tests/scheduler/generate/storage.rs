//! Builds the claims, volumes and classes of a pod. Each builder takes additions to a plain object.

use serde_json::{Value, json};
use zonewise_builders::{csi_volume, owned, sized_claim, storage_class};

use super::draft::*;
use super::residents;

pub fn with(mut object: Value, addition: Value) -> Value {
    merge(&mut object, addition);
    object
}

pub fn labelled(labels: Value) -> Value {
    json!({"metadata": {"labels": labels}})
}

pub fn annotated(annotations: Value) -> Value {
    json!({"metadata": {"annotations": annotations}})
}

pub fn being_deleted() -> Value {
    json!({"metadata": {"deletionTimestamp": "2030-01-01T00:00:00Z"}})
}

pub fn of_class(class: &str) -> Value {
    json!({"spec": {"storageClassName": class}})
}

pub fn sized(size: &str) -> Value {
    json!({"spec": {"resources": {"requests": {"storage": size}}}})
}

pub fn pinned(terms: &[Value]) -> Value {
    json!({"spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": terms}}}})
}

pub fn pinned_to_zone(d: &mut Draft, key: &str) -> Value {
    pinned(&[term(&[requirement(key, "In", &[d.zone()])])])
}

pub fn pinned_to_host(d: &mut Draft) -> Value {
    pinned(&[term(&[requirement(HOSTNAME, "In", &[&d.node()])])])
}

pub fn claimed_by(d: &Draft, claim: &str) -> Value {
    json!({"spec": {"claimRef": {"namespace": d.object["metadata"]["namespace"], "name": claim}}})
}

pub fn allowed_zones(d: &mut Draft) -> Value {
    json!({"allowedTopologies": [{"matchLabelExpressions": [{"key": ZONE, "values": d.zones()}]}]})
}

pub fn last_companion(d: &mut Draft) -> &mut Value {
    d.companions.last_mut().expect("a companion")
}

/// Adds a WaitForFirstConsumer class and returns its name.
pub fn class(d: &mut Draft, addition: impl FnOnce(&mut Draft) -> Value) -> String {
    let name = fresh_name(d);
    let class = with(storage_class(&name, EBS), addition(d));
    d.companions.push(class);
    name
}

/// Adds an unbound claim, mounts it, and returns its name.
pub fn mount(d: &mut Draft, addition: Value) -> String {
    let name = fresh_name(d);
    d.spec(|_| json!({"volumes": [{"name": name, "persistentVolumeClaim": {"claimName": name}}]}));
    d.companions.push(with(claim(d, &name), addition));
    name
}

/// Mounts a claim that waits for its first consumer, in a class of its own.
pub fn waiting(d: &mut Draft, class_addition: impl FnOnce(&mut Draft) -> Value, claim_addition: Value) {
    let class = class(d, class_addition);
    mount(d, with(of_class(&class), claim_addition));
}

/// Mounts a bound claim, which becomes the last companion.
pub fn bound(d: &mut Draft, volume_addition: impl FnOnce(&mut Draft) -> Value) {
    mount(d, json!({}));
    let (claim, addition) = (d.companions.pop().expect("the claim"), volume_addition(d));
    bind(d, claim, addition);
}

pub fn in_tree(d: &mut Draft, volume_addition: impl FnOnce(&mut Draft) -> Value) {
    let source = json!({"spec": {"csi": null, "awsElasticBlockStore": {"volumeID": format!("vol-{:017x}", d.rng.u32(..))}}});
    bound(d, |d| with(source, volume_addition(d)));
}

pub fn bind(d: &mut Draft, claim: Value, volume_addition: Value) {
    let name = claim["metadata"]["name"].as_str().expect("a name");
    let phase = json!({"status": {"phase": "Bound"}});
    let volume = with(
        with(volume(d), claimed_by(d, name)),
        with(phase.clone(), volume_addition),
    );
    let binding = json!({
        "metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}},
        "spec": {"volumeName": volume["metadata"]["name"]},
    });
    d.companions.extend([volume, with(with(claim, binding), phase)]);
}

/// Adds an available volume on one node.
pub fn free_volume(d: &mut Draft, class: &str, addition: Value) {
    let free = with(
        volume(d),
        json!({"spec": {"storageClassName": class}, "status": {"phase": "Available"}}),
    );
    let volume = with(with(free, pinned_to_host(d)), addition);
    d.companions.push(volume);
}

/// Adds a class without a provisioner and its volumes, of which every second one gets the addition.
pub fn local_pool(d: &mut Draft, addition: &Value) -> String {
    let class = class(d, |_| json!({"provisioner": "kubernetes.io/no-provisioner"}));
    for _ in 0..3 {
        free_volume(d, &class, json!({}));
        free_volume(d, &class, addition.clone());
    }
    class
}

/// Mounts a claim on a [`local_pool`].
pub fn local(d: &mut Draft, claim_addition: Value, volume_addition: Value) {
    let class = local_pool(d, &volume_addition);
    mount(d, with(of_class(&class), claim_addition));
}

/// Mounts a generic ephemeral volume, and returns the claim that Kubernetes would make for it.
pub fn ephemeral(d: &mut Draft) -> Value {
    let class = class(d, allowed_zones);
    let volume = format!("scratch{}", d.companions.len());
    let claim = with(claim(d, &format!("{}-{volume}", d.name())), of_class(&class));
    d.spec(|_| json!({"volumes": [{"name": volume, "ephemeral": {"volumeClaimTemplate": {"spec": claim["spec"]}}}]}));
    owned(claim, "Pod", &d.name())
}

/// Adds a running pod that mounts all the claims that this one names. It becomes the last companion.
pub fn share_volumes(d: &mut Draft) {
    let mut other = residents::plain(&fresh_name(d), d.world, d.rng.fork()).object;
    let volumes = d.object["spec"]["volumes"].as_array().into_iter().flatten();
    other["metadata"]["namespace"] = d.object["metadata"]["namespace"].clone();
    other["spec"]["volumes"] = volumes
        .filter(|volume| volume["ephemeral"].is_null())
        .cloned()
        .collect();
    d.companions.push(other);
}

fn fresh_name(d: &mut Draft) -> String {
    format!("{}-{:06x}", d.name(), d.rng.u32(..1 << 24))
}

fn claim(d: &Draft, name: &str) -> Value {
    sized_claim(&d.beside(name), "10Gi")
}

fn volume(d: &mut Draft) -> Value {
    csi_volume(&fresh_name(d), EBS, "10Gi")
}
