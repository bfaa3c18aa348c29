//! What `explain` is asked about, as people type it.

use anyhow::{Result, bail, ensure};
use zonewise_diagnosis::Subject;
use zonewise_model::{Cluster, Kind, Meta, Str, text};

const FORMS: &str =
    "use POD or KIND/NAME, where KIND is pod, deployment, statefulset, daemonset, replicaset, job or cronjob";

pub struct Name {
    pub kind: Kind,
    pub namespace: Option<String>,
    pub name: String,
}

fn kind_called(word: &str) -> Option<Kind> {
    const SHORT: [(&str, Kind); 6] = [
        ("po", Kind::Pod),
        ("deploy", Kind::Deployment),
        ("sts", Kind::StatefulSet),
        ("ds", Kind::DaemonSet),
        ("rs", Kind::ReplicaSet),
        ("cj", Kind::CronJob),
    ];
    let word = word.split('.').next()?.to_lowercase();
    let in_full = Kind::WORKLOADS
        .into_iter()
        .chain([Kind::Pod])
        .find(|kind| kind.plural() == word || kind.name().eq_ignore_ascii_case(&word));
    in_full.or_else(|| Some(SHORT.iter().find(|(short, _)| *short == word)?.1))
}

/// Where to turn for a kind that `explain` does not take.
fn pointer_for(word: &str) -> Option<&'static str> {
    match word.to_lowercase().as_str() {
        "node" | "nodes" | "no" => {
            Some("explain takes pods and workloads; for a node's zone and labels, run `zonewise nodes`")
        }
        "pvc"
        | "persistentvolumeclaim"
        | "persistentvolumeclaims"
        | "pv"
        | "persistentvolume"
        | "persistentvolumes" => Some(
            "explain takes pods and workloads; name the pod that uses the volume, or run `zonewise segments` to see \
             which nodes can reach it",
        ),
        _ => None,
    }
}

/// As kubectl does, this takes `KIND NAME...` too.
pub fn parse_all(words: &[String]) -> Result<Vec<Name>> {
    match words {
        [kind, names @ ..]
            if !kind.contains(['/', '.']) && (kind_called(kind).is_some() || pointer_for(kind).is_some()) =>
        {
            match (names, kind.as_str()) {
                ([], "pod" | "pods" | "po") => Ok(Vec::new()),
                ([], _) => Ok(vec![Name::parse(kind)?]),
                _ => names
                    .iter()
                    .map(|name| Name::parse(&format!("{kind}/{name}")))
                    .collect(),
            }
        }
        _ => words.iter().map(|word| Name::parse(word)).collect(),
    }
}

impl Name {
    /// `name`, `kind/name`, or as reports print them: `namespace/name` and `Kind/namespace/name`.
    pub fn parse(text: &str) -> Result<Self> {
        let invalid = || anyhow::anyhow!("cannot explain {text:?}: {FORMS}");
        let (kind, namespace, name) = match text.split('/').collect::<Vec<_>>()[..] {
            [name] => (Kind::Pod, None, name),
            [first, ..] if let Some(pointer) = pointer_for(first) => bail!(pointer),
            [first, name] => {
                kind_called(first).map_or((Kind::Pod, Some(first), name), |kind| (kind, None, name))
            }
            [kind, namespace, name] => (kind_called(kind).ok_or_else(invalid)?, Some(namespace), name),
            _ => return Err(invalid()),
        };
        let namespace = namespace
            .map(crate::cli::namespace)
            .transpose()
            .map_err(|_| invalid())?;
        ensure!(!name.is_empty(), invalid());
        Ok(Self {
            kind,
            namespace,
            name: name.to_owned(),
        })
    }

    /// With no `namespace`, the one in `default` goes ahead of its namesakes, as it would for kubectl.
    pub fn find<'a>(&self, cluster: &'a Cluster, namespace: Option<&str>) -> Result<Subject<'a>> {
        self.find_only(cluster, namespace.or(Some("default")))
            .or_else(|_| self.find_only(cluster, namespace))
    }

    /// `namespace` is `None` for all of them.
    pub fn find_only<'a>(&self, cluster: &'a Cluster, namespace: Option<&str>) -> Result<Subject<'a>> {
        let (kind, name, namespace) = (self.kind, &self.name, self.namespace.as_deref().or(namespace));
        let is_it = |metadata: &Meta| {
            metadata.name == name && namespace.is_none_or(|wanted| metadata.namespace == wanted)
        };
        let pods = cluster
            .pods
            .iter()
            .filter(|pod| kind == Kind::Pod && is_it(&pod.metadata))
            .map(|pod| (&pod.metadata.namespace, Subject::Pod(pod)));
        let workloads = cluster
            .workloads_of(kind)
            .iter()
            .filter(|workload| is_it(&workload.metadata));
        let mut found: Vec<(&Str, _)> = pods
            .chain(workloads.map(|one| (&one.metadata.namespace, Subject::Workload(kind, one))))
            .collect();
        ensure!(
            found.len() <= 1,
            "there is a {kind} {name} in each of {}; choose with -n",
            text::list(found.iter().map(|(namespace, _)| namespace), 5)
        );
        match (found.pop(), namespace) {
            (Some((_, subject)), _) => Ok(subject),
            (None, Some(namespace)) => bail!(
                "{kind} {name} not found in the namespace {namespace}; check the name, or choose another with -n"
            ),
            (None, None) => bail!("{kind} {name} not found in any namespace; check the name"),
        }
    }
}
