//! Generated jobs, planned by a real server for real clients.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use fastrand::Rng;
use serde_json::{Value, json};
use zonewise_builders::read::text;
use zonewise_e2e::{Zonewise, eventually, eventually_some, setting};

use crate::agents::{Agent, Api};
use crate::generate::{self, CLIENTS};
use crate::sandbox;

struct Cluster {
    api: Api,
    zonewise: Zonewise,
    /// Lines of the list of nodes.
    nodes: Vec<Value>,
    agents: Vec<Agent>,
    folder: tempfile::TempDir,
}

impl Cluster {
    async fn start(rng: &mut Rng) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let mut agents = vec![Agent::start(&Agent::server()).await?];
        let api = Api::new(&agents[0])?;
        let has_leader = eventually("a leader", async || {
            Ok(!text(&api.get("status/leader").await?).is_empty())
        })
        .await;
        has_leader.with_context(|| agents[0].process.log_tail())?;
        for index in 0..CLIENTS {
            let mut settings = generate::client(rng, index, folder.path())?;
            settings["client"]["servers"] = json!([agents[0].rpc.address()]);
            agents.push(Agent::start(&settings).await?);
        }
        let all_ready = eventually_some("the clients to be ready", async || {
            let nodes: Vec<Value> = serde_json::from_value(api.get("nodes").await?)?;
            let is_ready =
                |node: &&Value| node["Status"] == "ready" && node["Drivers"]["raw_exec"]["Healthy"] == true;
            Ok((nodes.iter().filter(is_ready).count() == CLIENTS).then_some(nodes))
        });
        let mut nodes = all_ready.await.with_context(|| agents[1].process.log_tail())?;
        nodes.sort_by_key(|node| text(&node["Name"]).to_owned());

        for node in &nodes[..3] {
            api.post(
                "jobs",
                &json!({"Job": generate::resident(rng, text(&node["Name"]))}),
            )
            .await?;
        }
        eventually("the residents to run", async || {
            let allocations: Vec<Value> = serde_json::from_value(api.get("allocations").await?)?;
            Ok(allocations
                .iter()
                .filter(|allocation| allocation["ClientStatus"] == "running")
                .count()
                == 3)
        })
        .await?;
        api.post(
            &format!("node/{}/eligibility", text(&nodes[5]["ID"])),
            &json!({"Eligibility": "ineligible"}),
        )
        .await?;
        let zonewise = Zonewise::offline().env("NOMAD_ADDR", agents[0].http.http_url());
        Ok(Self {
            api,
            zonewise,
            nodes,
            agents,
            folder,
        })
    }

    /// How many allocations the server would place.
    async fn plan(&self, job: &Value) -> Result<u64> {
        let plan = self
            .api
            .post(&format!("job/{}/plan", text(&job["ID"])), &json!({"Job": job}))
            .await?;
        let failed = &plan["FailedTGAllocs"]["app"];
        let unplaced = failed["CoalescedFailures"]
            .as_u64()
            .map_or(0, |others| others + 1);
        Ok(job["TaskGroups"][0]["Count"].as_u64().unwrap_or(1) - unplaced)
    }

    /// The nodes on which the server would place one allocation, each asked about in turn.
    async fn feasible(&self, job: &Value) -> Result<Vec<&str>> {
        let mut names = Vec::new();
        for node in &self.nodes {
            let mut pinned = job.clone();
            pinned["TaskGroups"][0]["Count"] = json!(1);
            let pin = generate::constraint("${node.unique.id}", "=", text(&node["ID"]));
            pinned["Constraints"]
                .as_array_mut()
                .context("a job has constraints")?
                .push(pin);
            if self.plan(&pinned).await? == 1 {
                names.push(text(&node["Name"]));
            }
        }
        Ok(names)
    }

    async fn explain(&self, jobs: &[Value]) -> Result<Vec<Value>> {
        let file = self.folder.path().join("jobs.json");
        std::fs::write(&file, json!(jobs).to_string())?;
        let report = self
            .zonewise
            .output(&["explain", "--nomad", "-o", "json", "-f", &file.to_string_lossy()])
            .await?;
        Ok(serde_json::from_value(report.json()?["pods"].take())?)
    }
}

#[tokio::test]
async fn explain_finds_the_nodes_and_the_counts_that_the_server_does() -> Result<()> {
    sandbox::run_inside(async || {
        let mut rng = Rng::with_seed(setting("ZONEWISE_NOMAD_SEED", 1)?);
        let cluster = Cluster::start(&mut rng).await?;
        let count = setting("ZONEWISE_NOMAD_JOBS", 150)? as usize;
        let jobs: Vec<Value> = (0..count).map(|index| generate::job(&mut rng, index)).collect();
        let verdicts = cluster.explain(&jobs).await?;
        let (mut wrong, mut rules, mut stuck, mut uncured) = (Vec::new(), BTreeSet::new(), 0, 0);
        for job in &jobs {
            let title = format!("default/{}/app", text(&job["ID"]));
            let verdict = verdicts
                .iter()
                .find(|verdict| verdict["pod"] == title)
                .context("a job has no verdict")?;
            let (feasible, placed) = (cluster.feasible(job).await?, cluster.plan(job).await?);
            let is_stuck = !verdict["cause"].is_null();
            let reachable = verdict["replicas"]["reachable"]
                .as_u64()
                .unwrap_or((!is_stuck).into());
            if verdict["fits"] != json!(feasible)
                || reachable != placed
                || is_stuck != (job["TaskGroups"][0]["Count"] != placed)
            {
                wrong.push(format!(
                    "Nomad: {placed} on {feasible:?}; zonewise: {reachable} on {}\n{job}",
                    verdict["fits"]
                ));
            }
            rules.extend(
                verdict["rejected"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .map(|rejection| text(&rejection["rule"])),
            );
            stuck += usize::from(is_stuck);
            uncured += usize::from(is_stuck && verdict["cures"] == json!([]));
        }
        println!(
            "{} of {count} jobs agree. {stuck} are stuck, {uncured} of them with no cure",
            count - wrong.len()
        );
        assert!(wrong.is_empty(), "{}", wrong.join("\n"));
        let met = [
            "constraint",
            "datacenter",
            "driver",
            "host-port",
            "host-volume",
            "network",
            "node-pool",
            "node-status",
            "resources",
        ];
        assert!(
            met.iter().all(|rule| rules.contains(rule)),
            "the jobs met only {rules:?}"
        );
        Ok(())
    })
    .await
}

#[tokio::test]
async fn the_printed_commands_let_registered_jobs_place() -> Result<()> {
    sandbox::run_inside(async || {
        let cluster = Cluster::start(&mut Rng::with_seed(1)).await?;
        let nomad = zonewise_e2e::Tool::Nomad.path().await?;
        let folder = nomad.parent().context("a program is in a folder")?;
        let url = cluster.agents[0].http.http_url();
        let on_ineligible_node =
            generate::constraint("${node.unique.id}", "=", text(&cluster.nodes[5]["ID"]));
        for (id, constraint) in [
            ("pinned", on_ineligible_node),
            ("billing/eu", generate::constraint("${meta.team}", "=", "a b")),
        ] {
            let mut job = generate::resident(&mut Rng::with_seed(1), "none");
            json_patch::merge(&mut job, &json!({"ID": id, "Constraints": [constraint]}));
            job["TaskGroups"][0]["Networks"] = Value::Null;
            cluster.api.post("jobs", &json!({"Job": job})).await?;
            let explain = async || {
                cluster
                    .zonewise
                    .output(&["explain", "--nomad", id, "-o", "json"])
                    .await
            };

            let stuck = explain().await?;
            assert_eq!(stuck.code, Some(1), "{stuck:?}");
            let report = stuck.json()?;
            let mut shell = zonewise_e2e::Command::new("/bin/sh");
            shell
                .args(["-c", text(&report["pods"][0]["cures"][0]["command"])])
                .env("PATH", folder)
                .env("NOMAD_ADDR", &url);
            zonewise_e2e::run(&mut shell).await?.success()?;
            eventually("the job to have its allocation", async || {
                let output = explain().await?;
                Ok(output.code == Some(0) && output.json()?["pods"][0]["replaces"] == format!("{id}.app[0]"))
            })
            .await?;
        }
        Ok(())
    })
    .await
}
