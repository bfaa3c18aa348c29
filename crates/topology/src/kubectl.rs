//! `kubectl` commands. Every name in them is quoted, as it may come from a hand-made file.

use std::fmt;

use serde_json::{Value, json};
use zonewise_model::text::shell_word;
use zonewise_model::{Cluster, Kind, Meta, Pod};

/// More owners than this, one above the other, can only be a loop.
const LONGEST_CHAIN: usize = 4;

/// An object that a person may edit. A patch can be had for no other.
pub struct Editable(String);

/// Why an object gets no command. Objects are named by kind and name.
#[derive(Debug, thiserror::Error)]
pub enum OffLimits {
    #[error("{owner} owns {object} and would undo a patch, so make the change there.")]
    Owned { object: String, owner: String },
    #[error("No command is given, as {object} was not read: an operator may own it.")]
    NotRead { object: String },
}

impl Editable {
    pub fn new(kind: Kind, metadata: &Meta) -> Result<Self, OffLimits> {
        match metadata.owner() {
            None => Ok(Self::named(kind, metadata)),
            Some(owner) => Err(OffLimits::Owned {
                object: format!("{kind} {}", metadata.name),
                owner: format!("{} {}", owner.kind, owner.name),
            }),
        }
    }

    /// For a pod or a claim. Kubernetes' own controllers never rewrite one, so only an operator above them counts.
    pub fn unless_operated(cluster: &Cluster, kind: Kind, metadata: &Meta) -> Result<Self, OffLimits> {
        let (mut top_kind, mut top) = (kind, metadata);
        for _ in 0..LONGEST_CHAIN {
            let Some(owner) = top.owner() else { break };
            let (owner_kind, read) = match owner.workload_kind() {
                Some(kind) => {
                    let workload = cluster.workload(kind, &metadata.namespace, &owner.name);
                    (kind, workload.map(|workload| &workload.metadata))
                }
                None if owner.kind == Kind::Pod.name() => {
                    let pod = cluster.pod(&metadata.namespace, &owner.name);
                    (Kind::Pod, pod.map(|pod| &pod.metadata))
                }
                None => break,
            };
            top = read.ok_or_else(|| OffLimits::not_read(owner_kind, &owner.name))?;
            top_kind = owner_kind;
        }
        Self::new(top_kind, top).map(|_| Self::named(kind, metadata))
    }

    fn named(kind: Kind, metadata: &Meta) -> Self {
        Self(target(kind, &metadata.namespace, &metadata.name))
    }

    pub fn merge_patch(&self, patch: &Value) -> String {
        self.patch("merge", patch)
    }

    pub fn json_patch(&self, patch: &Value) -> String {
        self.patch("json", patch)
    }

    fn patch(&self, style: &str, patch: &Value) -> String {
        format!(
            "kubectl patch {self} --type {style} -p {}",
            shell_word(&patch.to_string())
        )
    }
}

impl fmt::Display for Editable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl OffLimits {
    pub fn not_read(kind: Kind, name: &str) -> Self {
        Self::NotRead {
            object: format!("{kind} {name}"),
        }
    }
}

/// `deployment web -n shop`.
pub fn target(kind: Kind, namespace: &str, name: &str) -> String {
    let kind = match kind {
        Kind::PersistentVolumeClaim => "pvc".to_owned(),
        _ => kind.name().to_lowercase(),
    };
    let scope = if namespace.is_empty() {
        String::new()
    } else {
        format!(" -n {}", shell_word(namespace))
    };
    // Joined to its kind, a name cannot pass for a flag.
    match name.starts_with('-') {
        true => format!("{}{scope}", shell_word(&format!("{kind}/{name}"))),
        false => format!("{kind} {}{scope}", shell_word(name)),
    }
}

/// Deletion asks no disruption budget, so it is only for a pod that has no node.
pub fn delete_if_unscheduled(pod: &Pod) -> Option<String> {
    let Meta { namespace, name, .. } = &pod.metadata;
    pod.is_unscheduled()
        .then(|| format!("kubectl delete {}", target(Kind::Pod, namespace, name)))
}

/// Asks the eviction API, which refuses what a budget forbids. `kubectl drain` cannot be given one pod by name.
///
/// `None` for a name that no API server accepts, as it could lead to another URL.
pub fn evict(pod: &Pod) -> Option<String> {
    let Meta { namespace, name, .. } = &pod.metadata;
    let is_valid = |name: &str| {
        name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-.".contains(c))
    };
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}});
    (is_valid(namespace) && is_valid(name)).then(|| {
        format!(
            "echo {} | kubectl create -f - --raw /api/v1/namespaces/{namespace}/pods/{name}/eviction",
            shell_word(&eviction.to_string())
        )
    })
}

/// Goes by the node too, as a StatefulSet's replacement has the same name.
pub fn wait_until_gone(pod: &Pod) -> String {
    let fields = format!("metadata.name={},spec.nodeName={}", pod.metadata.name, pod.node);
    format!(
        "kubectl wait pod -n {} --for=delete --timeout=2m --field-selector {}",
        shell_word(&pod.metadata.namespace),
        shell_word(&fields)
    )
}

/// `cordon` or `uncordon`, which take no kind.
pub fn on_node(verb: &str, node: &str) -> String {
    let node = if node.starts_with('-') {
        format!("node/{node}")
    } else {
        node.to_owned()
    };
    format!("kubectl {verb} {}", shell_word(&node))
}
