//! What a pod uses that the verdict does not cover.

use std::collections::BTreeSet;

use super::index::Index;
use super::volumes::Resolved;
use super::{Subject, capacity};
use crate::model::{Coverage, Kind};
use crate::text;

pub(super) fn list(index: &Index<'_>, subject: &Subject<'_>, claims: &[Resolved<'_>]) -> Vec<String> {
    let (cluster, spec) = (index.cluster, &subject.spec);
    let counts_other_pods = !subject.pod_selectors().is_empty();
    let mut notes = BTreeSet::new();
    let mut note_if = |applies: bool, note: &dyn Fn() -> String| notes.extend(applies.then(note));

    note_if(!matches!(spec.scheduler_name.as_str(), "" | "default-scheduler"), &|| {
        format!("the scheduler {}: this is the verdict of the default one", spec.scheduler_name)
    });
    note_if(!spec.scheduling_gates.is_empty(), &|| {
        format!(
            "scheduling gates ({}): the pod waits until they are removed",
            text::list(spec.scheduling_gates.iter().map(|gate| &gate.name), 5)
        )
    });
    note_if(!spec.resource_claims.is_empty(), &|| {
        format!(
            "device claims in resourceClaims ({})",
            text::list(spec.resource_claims.iter().map(|claim| &claim.name), 5)
        )
    });
    note_if(subject.pod.is_none() && !spec.runtime_class_name.is_empty(), &|| {
        format!(
            "the overhead, selector and tolerations that the runtime class {} adds to a new pod",
            spec.runtime_class_name
        )
    });
    note_if(
        spec.tolerations.iter().any(|toleration| matches!(toleration.operator.as_str(), "Gt" | "Lt")),
        &|| "tolerations with Gt or Lt: they count as tolerating nothing".into(),
    );
    for volume in spec.volumes.iter().filter(|volume| volume.is_inline_disk()) {
        note_if(true, &|| format!("conflicts and attach limits of the inline disk {}", volume.name));
    }

    for claim in claims {
        if let Resolved::Unknown(note) = claim {
            note_if(true, &|| note.clone());
        }
        let Some(driver) = claim.driver() else { continue };
        let mut registrations = cluster.csi_nodes.iter().filter_map(|csi_node| csi_node.driver(driver));
        note_if(registrations.any(|known| known.allocatable.count.is_some()), &|| {
            format!("the attach limits of {driver}")
        });
        let tracks_capacity = cluster.csi_driver(driver).is_some_and(|known| known.spec.storage_capacity);
        note_if(tracks_capacity && matches!(claim, Resolved::Unbound(_)), &|| {
            format!("the storage capacity that {driver} reports")
        });
    }

    let reads_namespaces = spec
        .required_pod_terms()
        .filter_map(|term| term.namespace_selector.as_ref())
        .any(|selector| !selector.selector().is_anything());
    note_if(reads_namespaces && !cluster.has_read(Kind::Namespace), &|| {
        "namespaceSelector: the labels of Namespaces were not read".into()
    });
    note_if(counts_other_pods && !capacity::ahead(&index.nominated, subject).is_empty(), &|| {
        "how pods that preemption has nominated change spread and affinity".into()
    });
    note_if(!cluster.has_read(Kind::Pod), &|| "what other pods use: the input has no Pods".into());
    note_if(!cluster.has_read(Kind::Node), &|| "existing nodes: the input has no Nodes".into());
    let may_lack_nodes = cluster.coverage.get(&Kind::Node) == Some(&Coverage::Some);
    note_if(may_lack_nodes && index.strays > 0 && counts_other_pods, &|| {
        format!("{} on nodes that the input lacks, for spread and affinity", text::count(index.strays, "pod"))
    });
    let unread = index.names.len() - index.fully_read.len();
    note_if(unread > 0, &|| {
        format!(
            "the room on, and the anti-affinity of pods on, {} already ruled out; --all-reasons reads them too",
            text::count(unread, "node")
        )
    });
    notes.into_iter().collect()
}
