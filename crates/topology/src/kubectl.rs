//! `kubectl` commands. Every name in them is quoted, as it may come from a hand-made file.

use serde_json::Value;

use crate::model::Kind;
use crate::text::shell_word;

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

pub fn merge_patch(kind: Kind, namespace: &str, name: &str, patch: &Value) -> String {
    format!(
        "kubectl patch {} --type merge -p {}",
        target(kind, namespace, name),
        shell_word(&patch.to_string())
    )
}

pub fn json_patch(kind: Kind, namespace: &str, name: &str, patch: &Value) -> String {
    format!(
        "kubectl patch {} --type json -p {}",
        target(kind, namespace, name),
        shell_word(&patch.to_string())
    )
}

pub fn delete(kind: Kind, namespace: &str, name: &str) -> String {
    format!("kubectl delete {}", target(kind, namespace, name))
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
