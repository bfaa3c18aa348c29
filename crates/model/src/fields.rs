//! Every field of a pod's spec, of a workload's and of a budget's: modelled, of no effect, or a gap.
//!
//! A test holds this table against the API server's schema. A field that it lacks, as one from a later
//! Kubernetes, counts as a gap.

use serde::{Deserialize, Deserializer};
use serde_ignored::Path;

use crate::Str;
use Class::{Gap, Modelled, NoEffect, Within};

/// What a field, and all that is in it, means for an answer.
#[derive(Clone, Copy, Debug)]
pub enum Class {
    Modelled,
    /// Its own fields are classed one by one.
    Within(Fields),
    /// With the reason.
    NoEffect(&'static str),
    /// An answer that it could change is withheld.
    Gap,
}

pub type Fields = &'static [(Class, &'static [&'static str])];

const RUNS: Class =
    NoEffect("it says how a pod runs, and not where. What goes wrong there shows in its status");
const PACE: Class = NoEffect("it changes how long a step takes, and not where it ends");
const HISTORY: Class = NoEffect("it is about what has ended");

pub const POD_SPEC: Fields = &[
    (
        Modelled,
        &[
            "activeDeadlineSeconds",
            "hostNetwork",
            "hostUsers",
            "nodeName",
            "nodeSelector",
            "os",
            "overhead",
            "preemptionPolicy",
            "priority",
            "priorityClassName",
            "runtimeClassName",
            "schedulerName",
            "schedulingGates",
        ],
    ),
    (Within(AFFINITY), &["affinity"]),
    (Within(CONTAINER), &["containers", "initContainers"]),
    (Within(RESOURCES), &["resources"]),
    (Within(SPREAD), &["topologySpreadConstraints"]),
    (Within(TOLERATION), &["tolerations"]),
    (Within(VOLUME), &["volumes"]),
    (
        RUNS,
        &[
            "automountServiceAccountToken",
            "dnsConfig",
            "dnsPolicy",
            "enableServiceLinks",
            "hostAliases",
            "hostIPC",
            "hostPID",
            "hostname",
            "hostnameOverride",
            "imagePullSecrets",
            "readinessGates",
            "restartPolicy",
            "securityContext",
            "serviceAccount",
            "serviceAccountName",
            "setHostnameAsFQDN",
            "shareProcessNamespace",
            "subdomain",
        ],
    ),
    (PACE, &["terminationGracePeriodSeconds"]),
    (
        NoEffect("they have no resources and no ports"),
        &["ephemeralContainers"],
    ),
    (Gap, &["resourceClaims", "schedulingGroup"]),
];

const CONTAINER: Fields = &[
    (Modelled, &["name", "restartPolicy", "restartPolicyRules"]),
    (Within(PORT), &["ports"]),
    (Within(RESOURCES), &["resources"]),
    (
        RUNS,
        &[
            "args",
            "command",
            "env",
            "envFrom",
            "image",
            "imagePullPolicy",
            "lifecycle",
            "livenessProbe",
            "readinessProbe",
            "resizePolicy",
            "securityContext",
            "startupProbe",
            "stdin",
            "stdinOnce",
            "terminationMessagePath",
            "terminationMessagePolicy",
            "tty",
            "volumeDevices",
            "volumeMounts",
            "workingDir",
        ],
    ),
];

const PORT: Fields = &[
    (Modelled, &["containerPort", "hostIP", "hostPort", "protocol"]),
    (RUNS, &["name"]),
];

const RESOURCES: Fields = &[
    (Modelled, &["limits", "requests"]),
    (
        NoEffect("it only picks among the pod's resourceClaims"),
        &["claims"],
    ),
];

const TOLERATION: Fields = &[(
    Modelled,
    &["effect", "key", "operator", "tolerationSeconds", "value"],
)];

const SPREAD: Fields = &[
    (
        Modelled,
        &[
            "matchLabelKeys",
            "maxSkew",
            "minDomains",
            "nodeAffinityPolicy",
            "nodeTaintsPolicy",
            "topologyKey",
            "whenUnsatisfiable",
        ],
    ),
    (Within(LABEL_SELECTOR), &["labelSelector"]),
];

const LABEL_SELECTOR: Fields = &[
    (Modelled, &["matchLabels"]),
    (Within(REQUIREMENT), &["matchExpressions"]),
];
const REQUIREMENT: Fields = &[(Modelled, &["key", "operator", "values"])];

const REQUIRED: &[&str] = &["requiredDuringSchedulingIgnoredDuringExecution"];
const PREFERRED: &[&str] = &["preferredDuringSchedulingIgnoredDuringExecution"];

const AFFINITY: Fields = &[
    (Within(NODE_AFFINITY), &["nodeAffinity"]),
    (Within(POD_AFFINITY), &["podAffinity", "podAntiAffinity"]),
];
const NODE_AFFINITY: Fields = &[
    (Within(&[(Within(NODE_TERM), &["nodeSelectorTerms"])]), REQUIRED),
    (Modelled, PREFERRED),
];
const NODE_TERM: Fields = &[(Within(REQUIREMENT), &["matchExpressions", "matchFields"])];
const POD_AFFINITY: Fields = &[(Within(POD_TERM), REQUIRED), (Modelled, PREFERRED)];
const POD_TERM: Fields = &[
    (
        Modelled,
        &["matchLabelKeys", "mismatchLabelKeys", "namespaces", "topologyKey"],
    ),
    (Within(LABEL_SELECTOR), &["labelSelector", "namespaceSelector"]),
];

const VOLUME: Fields = &[
    (Modelled, &["emptyDir", "name", "persistentVolumeClaim"]),
    (
        Within(&[(Within(CLAIM_TEMPLATE), &["volumeClaimTemplate"])]),
        &["ephemeral"],
    ),
    (
        NoEffect("the scheduler takes any node to be able to mount it"),
        &[
            "azureFile",
            "cephfs",
            "configMap",
            "csi",
            "downwardAPI",
            "fc",
            "flexVolume",
            "flocker",
            "gitRepo",
            "glusterfs",
            "hostPath",
            "image",
            "nfs",
            "photonPersistentDisk",
            "projected",
            "quobyte",
            "scaleIO",
            "secret",
            "storageos",
        ],
    ),
    // Disks that are named in the pod conflict with each other, or count against attach limits.
    (
        Gap,
        &[
            "awsElasticBlockStore",
            "azureDisk",
            "cinder",
            "gcePersistentDisk",
            "iscsi",
            "portworxVolume",
            "rbd",
            "vsphereVolume",
        ],
    ),
];

const CLAIM_TEMPLATE: Fields = &[
    (Modelled, &["metadata"]),
    (Within(CLAIM_SPEC), &["spec"]),
    (
        NoEffect("the controller does not copy it"),
        &["apiVersion", "kind", "status"],
    ),
];

const CLAIM_SPEC: Fields = &[
    (
        Modelled,
        &[
            "accessModes",
            "resources",
            "selector",
            "storageClassName",
            "volumeAttributesClassName",
            "volumeMode",
            "volumeName",
        ],
    ),
    (
        NoEffect("it says what a volume holds, and not where it is"),
        &["dataSource", "dataSourceRef"],
    ),
];

/// No two kinds of workload give one name different meanings, so they share a table.
pub const WORKLOAD_SPEC: Fields = &[
    (
        Modelled,
        &[
            "completions",
            "ordinals",
            "parallelism",
            "paused",
            "podManagementPolicy",
            "replicas",
            "selector",
            "suspend",
        ],
    ),
    (Within(TEMPLATE), &["template"]),
    (
        Within(&[(Modelled, &["metadata"]), (Within(&[]), &["spec"])]),
        &[JOB_TEMPLATE],
    ),
    (Within(STRATEGY), &["strategy", "updateStrategy"]),
    (Within(CLAIM_TEMPLATE), &["volumeClaimTemplates"]),
    (PACE, &["minReadySeconds", "progressDeadlineSeconds"]),
    (
        HISTORY,
        &[
            "failedJobsHistoryLimit",
            "persistentVolumeClaimRetentionPolicy",
            "revisionHistoryLimit",
            "successfulJobsHistoryLimit",
            "ttlSecondsAfterFinished",
        ],
    ),
    (
        NoEffect("a Job counts as failed once one of its indexes is"),
        &["maxFailedIndexes"],
    ),
    (
        NoEffect("it says when a Job starts or is done, and one run is judged"),
        &[
            "activeDeadlineSeconds",
            "concurrencyPolicy",
            "schedule",
            "startingDeadlineSeconds",
            "successPolicy",
            "timeZone",
        ],
    ),
    (
        Modelled,
        &[
            "backoffLimit",
            "backoffLimitPerIndex",
            "podFailurePolicy",
            "podReplacementPolicy",
        ],
    ),
    (
        NoEffect("it only names pods"),
        &["completionMode", "manualSelector", "serviceName"],
    ),
    (Gap, &["managedBy"]),
];

pub const TEMPLATE: Fields = &[(Modelled, &["metadata"]), (Within(POD_SPEC), &["spec"])];

/// Its spec is a workload's again, which a constant cannot say of itself.
pub const JOB_TEMPLATE: &str = "jobTemplate";

const STRATEGY: Fields = &[
    (Modelled, &["type"]),
    (
        Within(&[(Modelled, &["maxSurge", "maxUnavailable", "partition"])]),
        &["rollingUpdate"],
    ),
];

pub const BUDGET_SPEC: Fields = &[
    (
        Modelled,
        &["maxUnavailable", "minAvailable", "unhealthyPodEvictionPolicy"],
    ),
    (Within(LABEL_SELECTOR), &["selector"]),
];

/// The class of the field at `path`, which names no list's index. `None` where the table lacks it.
///
/// ```
/// use zonewise_model::fields::{Class, POD_SPEC, class_of};
/// assert!(matches!(class_of(POD_SPEC, &["containers", "livenessProbe", "exec"]), Some(Class::NoEffect(_))));
/// assert!(class_of(POD_SPEC, &["containers", "affinity"]).is_none());
/// ```
pub fn class_of(fields: Fields, path: &[&str]) -> Option<Class> {
    let (name, rest) = path.split_first()?;
    let (class, _) = fields.iter().find(|(_, names)| names.contains(name))?;
    match (class, rest) {
        (_, ["spec", rest @ ..]) if *name == JOB_TEMPLATE && !rest.is_empty() => {
            class_of(WORKLOAD_SPEC, rest)
        }
        (Within(fields), [_, ..]) => class_of(fields, rest),
        _ => Some(*class),
    }
}

/// A spec, and the paths of the gaps that its type passes over.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, serde::Serialize)]
#[serde(transparent)]
pub(crate) struct Accounted<T> {
    pub spec: T,
    #[serde(skip)]
    pub unmodelled: Vec<Str>,
}

pub(crate) trait Spec {
    const FIELDS: Fields;
}

/// More would not be read, and would cost memory for each pod.
const MOST_UNMODELLED: usize = 8;

impl<'de, T: Spec + Deserialize<'de>> Deserialize<'de> for Accounted<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut unmodelled = Vec::new();
        let spec = serde_ignored::deserialize(deserializer, |path| {
            let mut names = Vec::new();
            push_names(&path, &mut names);
            if matches!(class_of(T::FIELDS, &names), None | Some(Gap)) && unmodelled.len() < MOST_UNMODELLED {
                let path = Str::from(names.join("."));
                unmodelled.extend((!unmodelled.contains(&path)).then_some(path));
            }
        })?;
        Ok(Self { spec, unmodelled })
    }
}

fn push_names<'p>(path: &'p Path<'_>, names: &mut Vec<&'p str>) {
    match path {
        Path::Root => {}
        Path::Map { parent, key } => {
            push_names(parent, names);
            names.push(key);
        }
        Path::Seq { parent, .. }
        | Path::Some { parent }
        | Path::NewtypeStruct { parent }
        | Path::NewtypeVariant { parent } => push_names(parent, names),
    }
}
