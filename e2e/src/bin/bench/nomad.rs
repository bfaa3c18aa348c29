//! `explain` on Nomad's JSON, beside `segments`, which only reads it.

use anyhow::Result;
use serde_json::{Value, json};
use zonewise_e2e::Zonewise;

use crate::measure::{self, REPORT_CODES};
use crate::table::{self, Unit};

const ALLOCATIONS_PER_NODE: usize = 10;

pub async fn measure(nodes: usize, runs: usize) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let file = folder.path().join("nomad.json");
    let objects = (0..nodes)
        .map(node)
        .chain((0..nodes * ALLOCATIONS_PER_NODE).map(|index| allocation(index, nodes)));
    let volume = json!({"ID": "data", "PluginID": "ebs"});
    let jobs = [job("stuck", 3, "2.0.0"), job("large", nodes, "1.0.0")];
    std::fs::write(
        &file,
        Value::from_iter(objects.chain(jobs).chain([volume])).to_string(),
    )?;

    table::heading(&format!(
        "Nomad: {nodes} nodes, {} allocations",
        nodes * ALLOCATIONS_PER_NODE
    ));
    let run = async |arguments: &str| {
        measure::command(
            measure::report(&Zonewise::offline(), arguments)?
                .arg("-f")
                .arg(&file),
            REPORT_CODES,
            runs,
        )
        .await
    };
    let reading = run("segments").await?;
    table::cost("Reading the file", reading);
    for arguments in ["explain stuck", "explain stuck -o json", "explain large"] {
        let cost = run(arguments).await?;
        table::cost(&format!("`{arguments}`"), cost);
        table::figure(
            "↳ beyond reading",
            (cost.wall - reading.wall).max(0.0),
            Unit::Seconds,
            Some(1.0),
        );
    }
    Ok(())
}

fn node(index: usize) -> Value {
    let mut attributes: Value = (0..70)
        .map(|key| {
            (
                format!("fingerprint.key-{key}"),
                format!("value-{}", index % (key + 1)),
            )
        })
        .collect();
    for plugin in ["bridge", "firewall", "host-local", "loopback", "portmap"] {
        attributes[format!("plugins.cni.version.{plugin}")] = json!("v1.5.1");
    }
    attributes["platform.aws.placement.availability-zone"] =
        json!(["us-east-1a", "us-east-1b", "us-east-1c"][index % 3]);
    json!({
        "ID": format!("node-{index}"), "Name": format!("client-{index}"), "Datacenter": "dc1", "Status": "ready",
        "Attributes": attributes, "Meta": {"rack": format!("r{}", index % 200), "app": format!("1.{}.0", index % 9)},
        "Drivers": {"docker": {"Detected": true, "Healthy": !index.is_multiple_of(50)}}, "CSINodePlugins": {"ebs": {"Healthy": true}},
        "NodeResources": {"Cpu": {"CpuShares": 16_000}, "Memory": {"MemoryMB": 16_384}, "Disk": {"DiskMB": 100_000},
                          "Networks": [{"Mode": "host"}, {"Mode": "bridge"}]},
    })
}

fn allocation(index: usize, nodes: usize) -> Value {
    let task = json!({"Cpu": {"CpuShares": 500}, "Memory": {"MemoryMB": 256 + index % 7 * 256}});
    json!({
        "ID": format!("alloc-{index}"), "JobID": format!("job-{}", index % 500), "TaskGroup": "app",
        "NodeID": format!("node-{}", index % nodes), "ClientStatus": "running",
        "AllocatedResources": {"Tasks": {"main": task}, "Shared": {"DiskMB": 300, "Ports": [{"Value": 20_000 + index / nodes}]}},
    })
}

/// Both jobs are stuck: one on its version, and the other as some nodes lack the driver.
fn job(id: &str, count: usize, least_version: &str) -> Value {
    let constraints = json!([
        {"LTarget": "${meta.app}", "Operand": "semver", "RTarget": format!(">= {least_version}")},
        {"LTarget": "${meta.rack}", "Operand": "regexp", "RTarget": "^r[0-9]+$"},
        {"Operand": "distinct_hosts"},
    ]);
    let task = json!({"Name": "main", "Driver": "docker", "Resources": {"CPU": 1000, "MemoryMB": 2048}});
    let group = json!({"Name": "app", "Count": count, "Networks": [{"Mode": "bridge"}], "Tasks": [task]});
    json!({"ID": id, "Constraints": constraints, "TaskGroups": [group]})
}
