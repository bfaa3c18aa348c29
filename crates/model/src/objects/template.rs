//! A workload's pod template, and a digest of all that is dropped from it.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use crate::fields::{self, Accounted, Fields, Spec};
use crate::keys::{ROLLOUT_HASH, TEMPLATE_HASH};
use crate::wire::wire;
use crate::{Labels, PodSpec, Quantity, Str};

wire! {
    #[serde(try_from = "Value")]
    pub struct PodTemplate {
        pub metadata: TemplateMeta,
        pub spec: Arc<PodSpec>,
        /// Of the whole template, as any change to that is rolled out. A snapshot before format 4 has none.
        pub digest: Str,
    }

    struct SavedTemplate {
        metadata: TemplateMeta,
        spec: PodSpec,
        digest: Str,
    }

    pub struct TemplateMeta {
        pub labels: Labels,
    }
}

impl Spec for SavedTemplate {
    const FIELDS: Fields = fields::TEMPLATE;
}

impl TryFrom<Value> for PodTemplate {
    type Error = String;

    fn try_from(whole: Value) -> Result<Self, String> {
        let Accounted::<SavedTemplate> {
            spec: mut saved,
            unmodelled,
        } = serde_path_to_error::deserialize(&whole).map_err(|error| format!("template.{error}"))?;
        saved.spec.unmodelled_fields.extend(unmodelled);
        // A snapshot has no images, and what is left of a template is not the whole.
        let is_whole = saved
            .spec
            .containers
            .iter()
            .any(|container| !container.image.is_empty());
        Ok(Self {
            digest: if saved.digest.is_empty() && is_whole {
                digest(whole)
            } else {
                saved.digest
            },
            metadata: saved.metadata,
            spec: Arc::new(saved.spec),
        })
    }
}

impl PodTemplate {
    /// Whether the two make the same pods, as far as can be told.
    pub fn is_like(&self, other: &Self) -> bool {
        if !self.digest.is_empty() && !other.digest.is_empty() {
            return self.digest == other.digest;
        }
        let essence = |template: &Self| {
            let mut labels = template.metadata.labels.clone();
            labels.retain(|key| key != TEMPLATE_HASH);
            // A manifest lacks the default that the API server fills in.
            let scheduler_name = template
                .spec
                .scheduler_name
                .trim_end_matches("default-scheduler")
                .into();
            (
                labels,
                PodSpec {
                    scheduler_name,
                    ..PodSpec::clone(&template.spec)
                },
            )
        };
        essence(self) == essence(other)
    }
}

fn digest(mut template: Value) -> Str {
    normalise("", &mut template);
    template.sort_all_objects();
    let hash = Sha256::digest(template.to_string());
    hash[..8].iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Takes out what the API server and controllers add, so that a manifest equals what was made of it.
fn normalise(name: &str, value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| normalise(name, item)),
        Value::Object(fields) if name == "labels" || name == "annotations" => {
            // Applying a manifest leaves the mark of a restart in place.
            let added = [TEMPLATE_HASH, ROLLOUT_HASH, "kubectl.kubernetes.io/restartedAt"];
            fields.retain(|key, _| !added.contains(&key.as_str()));
        }
        Value::Object(fields) => {
            drop_what_follows_from_others(fields);
            fields.retain(|key, value| {
                let is_quantity = ["requests", "limits", "overhead"].contains(&name) || key == "sizeLimit";
                match Quantity::deserialize(&*value) {
                    Ok(quantity) if is_quantity => *value = json!(quantity),
                    _ => normalise(key, value),
                }
                !is_default(name, key, value)
            });
        }
        _ => {}
    }
}

fn drop_what_follows_from_others(fields: &mut Map<String, Value>) {
    if let Some(alias) = fields.remove("serviceAccount") {
        fields.entry("serviceAccountName").or_insert(alias);
    }
    if let Some(image) = fields.get("image").and_then(Value::as_str) {
        let (name, pinned) = image.split_once('@').unwrap_or((image, ""));
        let tag = name
            .rsplit('/')
            .next()
            .and_then(|last| last.split_once(':'))
            .map(|(_, tag)| tag);
        let is_latest = tag.map_or(pinned.is_empty(), |tag| tag == "latest");
        let usual = if is_latest { "Always" } else { "IfNotPresent" };
        if fields
            .get("imagePullPolicy")
            .is_some_and(|policy| policy == usual)
        {
            fields.remove("imagePullPolicy");
        }
    }
}

fn is_default(parent: &str, key: &str, value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Array(items) => items.is_empty(),
        // An empty selector selects everything, and an absent one nothing.
        Value::Object(fields) => fields.is_empty() && !["labelSelector", "namespaceSelector"].contains(&key),
        Value::Bool(is_set) => {
            !is_set
                && [
                    "hostIPC",
                    "hostNetwork",
                    "hostPID",
                    "readOnly",
                    "stdin",
                    "stdinOnce",
                    "tty",
                ]
                .contains(&key)
        }
        Value::Number(number) => matches!(
            (key, number.as_u64()),
            ("initialDelaySeconds" | "hostPort", Some(0))
                | ("timeoutSeconds" | "successThreshold", Some(1))
                | ("failureThreshold", Some(3))
                | ("periodSeconds", Some(10))
                | ("terminationGracePeriodSeconds", Some(30))
                | ("defaultMode", Some(0o644))
                | ("expirationSeconds", Some(3600))
        ),
        Value::String(text) if text.is_empty() => parent != "nodeSelector" && parent != "matchLabels",
        Value::String(text) => matches!(
            (parent, key, text.as_str()),
            ("spec", "restartPolicy", "Always")
                | ("spec", "dnsPolicy", "ClusterFirst")
                | ("spec", "schedulerName", "default-scheduler")
                | ("spec", "volumeMode", "Filesystem")
                | ("ports", "protocol", "TCP")
                | ("httpGet", "scheme", "HTTP")
                | ("httpGet", "path", "/")
                | ("fieldRef", "apiVersion", "v1")
                | ("resourceFieldRef", "divisor", "0")
                | (_, "terminationMessagePath", "/dev/termination-log")
                | (_, "terminationMessagePolicy", "File")
        ),
    }
}
