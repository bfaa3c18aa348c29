//! Asks the API server which custom resources it serves.

use std::collections::BTreeMap;

use futures::{StreamExt, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIGroup;
use kube::Client;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use zonewise_model::{CustomKind, GroupCoverage, Kind, Str};

/// All groups in one reply. A server before Kubernetes 1.30 falls back to naming them.
const AGGREGATED: &str =
    "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,application/json";
const PLAIN: &str = "application/json";
const REQUESTS_AT_ONCE: usize = 16;

pub struct Resource {
    pub kind: CustomKind,
    /// Of its list.
    pub path: String,
}

#[derive(Default)]
pub struct Served {
    /// By group and plural. All versions of a resource show the same objects, so one is enough.
    pub resources: BTreeMap<(Str, String), Resource>,
    /// `Read`, unless the group could not say what it serves.
    pub groups: BTreeMap<Str, GroupCoverage>,
}

#[derive(Deserialize)]
struct Groups {
    #[serde(alias = "items")]
    groups: Vec<Group>,
}

/// These types read both the aggregated form and the older one. kube's read one form each, and fail
/// the whole reply on one resource whose `verbs` are null.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Group {
    name: Str,
    metadata: Metadata,
    versions: Vec<Version>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    name: Str,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Version {
    version: String,
    /// Only in the older form, where the resources take another request.
    group_version: String,
    freshness: String,
    resources: Vec<Entry>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Entry {
    #[serde(alias = "name")]
    resource: String,
    kind: String,
    response_kind: Option<ResponseKind>,
    verbs: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct ResponseKind {
    kind: String,
}

async fn get<T: DeserializeOwned>(client: &Client, path: &str, accept: &str) -> kube::Result<T> {
    let request = http::Request::get(path)
        .header(http::header::ACCEPT, accept)
        .body(Vec::new());
    client.request(request.map_err(kube::Error::HttpError)?).await
}

/// The API version in which to list an add-on's kind. Discovery is open to all, so this also tells a
/// group that is not served (404) from a list that is forbidden.
pub async fn version_of(client: &Client, kind: Kind) -> kube::Result<String> {
    let group: APIGroup = get(client, &format!("/apis/{}", kind.group()), PLAIN).await?;
    let ours = kind.api_version();
    let is_served = group.versions.iter().any(|one| one.group_version == ours);
    let other = group.preferred_version.filter(|_| !is_served);
    Ok(other.map_or_else(|| ours.to_owned(), |version| version.group_version))
}

pub async fn served(client: &Client) -> kube::Result<Served> {
    let mut versions = Vec::new();
    for group in get::<Groups>(client, "/apis", AGGREGATED).await?.groups {
        let name = if group.name.is_empty() {
            group.metadata.name
        } else {
            group.name
        };
        if CustomKind::searches_group(&name) {
            versions.extend(
                group
                    .versions
                    .into_iter()
                    .map(|version| entries(client, name.clone(), version)),
            );
        }
    }
    let mut served = Served::default();
    let mut versions = stream::iter(versions).buffered(REQUESTS_AT_ONCE);
    while let Some((group, api_version, entries)) = versions.next().await {
        match entries {
            Some(entries) => served.add(&group, &api_version, entries),
            None => drop(served.groups.insert(group, GroupCoverage::Unavailable)),
        }
    }
    Ok(served)
}

/// The group, its API version, and what that serves, unless its server is down.
async fn entries(client: &Client, group: Str, version: Version) -> (Str, String, Option<Vec<Entry>>) {
    let api_version = format!("{group}/{}", version.version);
    let entries = if version.group_version.is_empty() {
        (version.freshness != "Stale").then_some(version.resources)
    } else {
        let listed = get::<Version>(client, &format!("/apis/{api_version}"), PLAIN).await;
        listed.ok().map(|version| version.resources)
    };
    (group, api_version, entries)
}

impl Served {
    fn add(&mut self, group: &Str, api_version: &str, entries: Vec<Entry>) {
        for entry in entries {
            // What cannot be written is computed, and what has a slash is a subresource.
            let allows = |verb: &str| entry.verbs.iter().flatten().any(|allowed| allowed == verb);
            let is_stored = allows("list") && ["create", "update", "patch"].into_iter().any(allows);
            let name = entry.response_kind.map_or(entry.kind, |response| response.kind);
            let kind = CustomKind::searched(api_version, &name);
            if let Some(kind) = kind.filter(|_| is_stored && !entry.resource.contains('/')) {
                self.groups.entry(group.clone()).or_insert(GroupCoverage::Read);
                let path = format!("/apis/{api_version}/{}", entry.resource);
                let known = self.resources.entry((group.clone(), entry.resource));
                known.or_insert(Resource { kind, path });
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use kube::client::Body;
    use serde_json::json;

    use super::*;

    #[tokio::test]
    async fn a_resource_with_null_verbs_does_not_hide_the_others() {
        let resources = json!([
            {"resource": "consoles", "responseKind": {"kind": ""}, "verbs": null},
            {"resource": "widgets", "responseKind": {"kind": "Widget"}, "verbs": ["list", "create"]},
        ]);
        let versions = json!([{"version": "v1", "resources": resources}]);
        let reply = json!({"items": [{"metadata": {"name": "example.com"}, "versions": versions}]});
        let server = tower::service_fn(move |_: http::Request<Body>| {
            let body = Body::from(reply.to_string().into_bytes());
            async { Ok::<_, std::convert::Infallible>(http::Response::new(body)) }
        });
        let served = served(&Client::new(server, "default")).await.unwrap();
        let paths = Vec::from_iter(served.resources.into_values().map(|one| one.path));
        assert_eq!(paths, ["/apis/example.com/v1/widgets"]);
    }
}
