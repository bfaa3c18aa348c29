//! Reads a live Nomad cluster.

mod connection;

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use futures::{StreamExt, TryStreamExt, stream};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use zonewise_model::Str;
use zonewise_model::nomad::{Allocation, DEFAULT, Job, Node, Nomad, Volume};

use connection::{Connection, Reply, escaped, variable};

/// Well under the 100 connections that an agent allows one client.
const REQUESTS_AT_ONCE: usize = 16;
const ALL_NAMESPACES: &str = "*";

const READ_NODES: &str = r#"node { policy = "read" }"#;
const LIST_JOBS: &str = "the namespace capability list-jobs";
const READ_JOB: &str = "the namespace capability read-job";
const LIST_VOLUMES: &str = "the namespace capability csi-list-volume";
const READ_VOLUME: &str = "the namespace capability csi-read-volume";

pub struct Reader {
    connection: Connection,
    /// [`ALL_NAMESPACES`] too.
    namespace: String,
}

/// A line of any of Nomad's lists.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Listed {
    #[serde(rename = "ID")]
    id: Str,
    #[serde(default)]
    namespace: Str,
    #[serde(default)]
    status: Str,
}

fn path_of(collection: &str, namespace: &str, id: &str) -> String {
    format!("{collection}/{}?namespace={}", escaped(id), escaped(namespace))
}

impl Reader {
    pub fn connect(namespace: Option<&str>, all_namespaces: bool) -> Result<Self> {
        let namespace = if all_namespaces {
            Some(ALL_NAMESPACES)
        } else {
            namespace
        };
        let namespace = namespace
            .map(str::to_owned)
            .or_else(|| variable("NOMAD_NAMESPACE"));
        Ok(Self {
            connection: Connection::from_environment()?,
            namespace: namespace.unwrap_or(DEFAULT.into()),
        })
    }

    /// As `nomad job run` would, it puts a job that names no other namespace in ours.
    pub fn in_its_namespace(&self, mut job: Job) -> Job {
        if job.namespace() == DEFAULT && self.namespace != ALL_NAMESPACES {
            job.namespace = self.namespace.as_str().into();
        }
        job
    }

    /// The jobs with these IDs, or with none given all that are pending or running.
    pub async fn jobs(&self, ids: &[String]) -> Result<Vec<Job>> {
        let paths: Vec<String> = if ids.is_empty() || self.namespace == ALL_NAMESPACES {
            let list = format!("jobs?namespace={}", escaped(&self.namespace));
            let listed: Vec<Listed> = self.list(&list, LIST_JOBS).await?;
            let wanted = listed.iter().filter(|job| match ids {
                [] => job.status != "dead",
                _ => ids.iter().any(|id| *id == job.id),
            });
            wanted
                .map(|job| path_of("job", &job.namespace, &job.id))
                .collect()
        } else {
            ids.iter().map(|id| path_of("job", &self.namespace, id)).collect()
        };
        let jobs: Vec<Job> = self.each("jobs", paths.into_iter(), READ_JOB).await?;
        if let Some(id) = ids.iter().find(|id| !jobs.iter().any(|job| job.id == **id)) {
            bail!("Nomad has no job {id} in the namespace {}", self.namespace);
        }
        if jobs.is_empty() {
            self.require_namespace().await?;
        }
        Ok(jobs)
    }

    /// All that a verdict on `jobs` needs.
    pub async fn cluster_for(&self, jobs: Vec<Job>) -> Result<Nomad> {
        if jobs.is_empty() {
            return Ok(live(Vec::new(), Vec::new()));
        }
        let mounts_csi = |job: &Job| {
            job.task_groups
                .iter()
                .flat_map(|group| group.volumes.values())
                .any(|volume| volume.is_csi())
        };
        let csi_namespaces: BTreeSet<&str> = jobs
            .iter()
            .filter(|job| mounts_csi(job))
            .map(Job::namespace)
            .collect();
        let volumes = async {
            // A list of all namespaces leaves out, in silence, those that the token may not see.
            for namespace in &csi_namespaces {
                self.list_volumes(namespace).await?;
            }
            if csi_namespaces.is_empty() {
                Ok(Vec::new())
            } else {
                self.volumes(ALL_NAMESPACES).await
            }
        };
        let allocations = self
            .connection
            .get::<Vec<Allocation>>("allocations?namespace=*&resources=true&task_states=false");
        let (nodes, volumes, allocations, sees_all) =
            tokio::try_join!(self.nodes(), volumes, allocations, self.sees_all())?;
        let mut nomad = live(nodes, volumes);
        match allocations {
            Reply::Found(allocations) => {
                nomad.allocations.extend(
                    allocations
                        .into_iter()
                        .map(|allocation| (allocation.id.clone(), allocation)),
                );
                nomad.withheld.extend(
                    (!sees_all).then(|| "allocations in any namespace where the token lacks read-job".into()),
                );
            }
            _ => nomad
                .withheld
                .push(format!("what other allocations hold: the token lacks {READ_JOB}")),
        }
        for job in jobs {
            nomad.add_job(job);
        }
        Ok(nomad)
    }

    pub async fn nodes_and_volumes(&self) -> Result<Nomad> {
        let (nodes, volumes) = tokio::try_join!(self.nodes(), self.volumes(&self.namespace))?;
        if volumes.is_empty() {
            self.require_namespace().await?;
        }
        Ok(live(nodes, volumes))
    }

    /// The list lacks attributes and meta, so each node takes a request.
    async fn nodes(&self) -> Result<Vec<Node>> {
        let listed: Vec<Listed> = self.list("nodes?", READ_NODES).await?;
        self.each(
            "nodes",
            listed.iter().map(|node| format!("node/{}?", escaped(&node.id))),
            READ_NODES,
        )
        .await
    }

    async fn list_volumes(&self, namespace: &str) -> Result<Vec<Volume>> {
        self.list(
            &format!("volumes?type=csi&namespace={}", escaped(namespace)),
            LIST_VOLUMES,
        )
        .await
    }

    /// The list has only the number of claims, so each volume that has any takes a request.
    async fn volumes(&self, namespace: &str) -> Result<Vec<Volume>> {
        let (mut volumes, claimed): (Vec<_>, Vec<_>) = self
            .list_volumes(namespace)
            .await?
            .into_iter()
            .partition(Volume::has_claims);
        let path = |volume: &Volume| path_of("volume/csi", volume.namespace(), &volume.id);
        volumes.extend(
            self.each("volumes", claimed.iter().map(path), READ_VOLUME)
                .await?,
        );
        Ok(volumes)
    }

    /// Whether no ACL hides anything.
    async fn sees_all(&self) -> Result<bool> {
        #[derive(Deserialize)]
        struct Token {
            #[serde(rename = "Type", default)]
            kind: Str,
            #[serde(rename = "AccessorID", default)]
            accessor: Str,
        }
        Ok(match self.connection.get::<Token>("acl/token/self?").await {
            Ok(Reply::Found(token)) => token.kind == "management" || token.accessor == "acls-disabled",
            Ok(_) => false,
            Err(error) => error.to_string().contains("ACL support disabled"),
        })
    }

    /// A misspelt namespace has nothing stuck either, and must not pass for a healthy one.
    async fn require_namespace(&self) -> Result<()> {
        if [DEFAULT, ALL_NAMESPACES].contains(&self.namespace.as_str()) {
            return Ok(());
        }
        match self
            .connection
            .get::<serde::de::IgnoredAny>(&format!("namespace/{}?", escaped(&self.namespace)))
            .await?
        {
            Reply::NotFound => bail!(
                "Nomad has no namespace {}; check the name, or use -A",
                self.namespace
            ),
            _ => Ok(()),
        }
    }

    async fn list<T: DeserializeOwned>(&self, path: &str, right: &str) -> Result<Vec<T>> {
        match self.get(path, right).await? {
            Some(list) => Ok(list),
            None => bail!(
                "NOMAD_ADDR answers 404 for /v1/{}: is that a Nomad agent?",
                resource_of(path)
            ),
        }
    }

    /// Fetches side by side. What has gone since it was listed is left out.
    async fn each<T: DeserializeOwned>(
        &self,
        what: &'static str,
        paths: impl ExactSizeIterator<Item = String>,
        right: &str,
    ) -> Result<Vec<T>> {
        let style = ProgressStyle::with_template("reading {msg} {bar:30} {pos}/{len}")?;
        let progress = ProgressBar::new(paths.len() as u64)
            .with_style(style)
            .with_message(what)
            .with_finish(ProgressFinish::AndClear);
        let replies = stream::iter(paths)
            .map(async |path| self.get(&path, right).await)
            .buffer_unordered(REQUESTS_AT_ONCE);
        let found: Vec<Option<T>> = replies.inspect(|_| progress.inc(1)).try_collect().await?;
        Ok(found.into_iter().flatten().collect())
    }

    async fn get<T: DeserializeOwned>(&self, path: &str, right: &str) -> Result<Option<T>> {
        match self.connection.get(path).await? {
            Reply::Found(found) => Ok(Some(found)),
            Reply::NotFound => Ok(None),
            Reply::Denied(words) => {
                let token = if variable("NOMAD_TOKEN").is_some() {
                    "NOMAD_TOKEN needs"
                } else {
                    "set NOMAD_TOKEN to a token with"
                };
                bail!(
                    "Nomad refuses to show {} ({words}); {token} {right}",
                    resource_of(path)
                )
            }
        }
    }
}

fn resource_of(path: &str) -> &str {
    path.split(['?', '/']).next().unwrap_or(path)
}

fn live(nodes: Vec<Node>, volumes: Vec<Volume>) -> Nomad {
    let mut nomad = Nomad {
        is_live: true,
        ..Nomad::default()
    };
    for node in nodes {
        nomad.add_node(Node {
            is_described: true,
            has_all_plugins: true,
            ..node
        });
    }
    for volume in volumes {
        nomad.add_volume(volume);
    }
    nomad
}
