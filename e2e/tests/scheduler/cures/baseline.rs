//! Puts a cluster back as it was, so that no cure profits from another.

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::Value;
use zonewise_e2e::{Api, path_of};

use crate::generate::{PendingPod, Scenario};
use crate::objects::{STORAGE, node_of, place, remove};

/// What a cure can touch: the API version, the kind and its plural.
const KINDS: [(&str, &str, &str); 8] = [
    ("v1", "Node", "nodes"),
    ("v1", "Pod", "pods"),
    ("v1", "PersistentVolume", "persistentvolumes"),
    ("v1", "PersistentVolumeClaim", "persistentvolumeclaims"),
    (STORAGE, "StorageClass", "storageclasses"),
    (STORAGE, "CSINode", "csinodes"),
    (STORAGE, "VolumeAttachment", "volumeattachments"),
    ("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses"),
];

pub struct Baseline<'a> {
    api: &'a Api,
    scenario: &'a Scenario,
    /// Each object's resourceVersion, by path.
    versions: BTreeMap<String, Value>,
}

impl<'a> Baseline<'a> {
    /// Takes out the pods that wait, and the claims that they own. They hold nothing that another pod needs.
    pub async fn without_pending_pods(api: &'a Api, scenario: &'a Scenario) -> Result<Self> {
        for object in &scenario.objects {
            if (object["kind"] == "Pod" && node_of(object).is_none()) || owner(object).is_some() {
                api.delete(&path_of(object)).await?;
            }
        }
        Ok(Self {
            api,
            scenario,
            versions: versions(api).await?,
        })
    }

    /// Brings one of them back, until the next restore.
    pub async fn add(&self, pod: &PendingPod) -> Result<()> {
        place(self.api, pod.object.clone()).await?;
        for claim in self
            .scenario
            .objects
            .iter()
            .filter(|object| owner(object) == Some(pod.name()))
        {
            place(self.api, claim.clone()).await?;
        }
        Ok(())
    }

    pub async fn restore(&mut self) -> Result<()> {
        let now = versions(self.api).await?;
        let has_changed = |path: &String| now.get(path) != self.versions.get(path);
        for path in now.keys().filter(|path| has_changed(path)) {
            remove(self.api, path).await?;
        }
        let mut placed = Vec::new();
        for object in &self.scenario.objects {
            let path = path_of(object);
            if self.versions.contains_key(&path) && has_changed(&path) {
                place(self.api, object.clone()).await?;
                let version = self.api.get(&path).await?["metadata"]["resourceVersion"].take();
                placed.push((path, version));
            }
        }
        self.versions.extend(placed);
        Ok(())
    }
}

fn owner(object: &Value) -> Option<&str> {
    object["metadata"]["ownerReferences"][0]["name"].as_str()
}

async fn versions(api: &Api) -> Result<BTreeMap<String, Value>> {
    let mut versions = BTreeMap::new();
    for (api_version, kind, plural) in KINDS {
        let root = if api_version == "v1" { "api" } else { "apis" };
        for mut object in api.list(&format!("/{root}/{api_version}/{plural}")).await? {
            // The items of a list state neither.
            object["apiVersion"] = api_version.into();
            object["kind"] = kind.into();
            versions.insert(path_of(&object), object["metadata"]["resourceVersion"].take());
        }
    }
    Ok(versions)
}
