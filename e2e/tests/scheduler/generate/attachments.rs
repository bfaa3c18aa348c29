//! Volumes that count against a node's attach limit.

use serde_json::json;
use zonewise_builders::attachment;
use zonewise_builders::read::text;

use super::draft::*;
use super::storage::*;

pub const WANTED: &[Feature] = &[
    ("attach limit: one volume", bound_volume),
    ("attach limit: two volumes", |d| {
        bound_volume(d);
        bound_volume(d);
    }),
    ("attach limit: an unbound claim", waiting_claim),
    ("attach limit: a bound and an unbound claim", |d| {
        bound_volume(d);
        waiting_claim(d);
    }),
    ("attach limit: one claim mounted twice", |d| {
        bound_volume(d);
        let claim = last_companion(d)["metadata"]["name"].clone();
        d.spec(|_| json!({"volumes": [{"name": "again", "persistentVolumeClaim": {"claimName": claim}}]}));
    }),
    ("attach limit: a volume shared with a running pod", |d| {
        bound_volume(d);
        share_volumes(d);
    }),
    ("attach limit: one shared volume and one of its own", |d| {
        bound_volume(d);
        share_volumes(d);
        bound_volume(d);
    }),
    ("attach limit: its own volume is still attached", |d| {
        bound_volume(d);
        let node = d.node();
        attach(d, &node);
    }),
];

pub fn bound_volume(d: &mut Draft) {
    bound(d, |_| json!({"spec": {"csi": {"driver": SCARCE_DRIVER}}}));
}

pub fn waiting_claim(d: &mut Draft) {
    waiting(d, |_| json!({"provisioner": SCARCE_DRIVER}), json!({}));
}

/// For a pod that has a node.
pub fn attached_volume(d: &mut Draft) {
    bound_volume(d);
    let node = d.object["spec"]["nodeName"].as_str().expect("a node").to_owned();
    attach(d, &node);
}

/// Attaches the volume of the claim that is the last companion.
fn attach(d: &mut Draft, node: &str) {
    let volume = last_companion(d)["spec"]["volumeName"].clone();
    let volume = text(&volume);
    d.companions.push(attachment(volume, SCARCE_DRIVER, volume, node));
}
