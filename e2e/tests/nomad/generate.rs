//! Seeded clients and jobs.

use std::path::Path;

use anyhow::Result;
use fastrand::Rng;
use serde_json::{Value, json};

use crate::agents::cni_plugins;

pub const CLIENTS: usize = 6;
const VERSIONS: [&str; 10] = [
    "1.9.4",
    "v1.9",
    "1.10.0-beta.1",
    "1.10.0-beta",
    "1.10.0",
    "2.0.0+ent",
    "1.9.4rc1",
    "1.9.4.1",
    "1.10.0-7",
    "latest",
];
const LEVELS: [&str; 7] = ["3", "9", "10", "9.5", "1e1", "-2", "high"];
const LISTS: [&str; 4] = ["ssd", "ssd,nvme", "hdd, ssd", "nvme"];
const PORTS: [u16; 3] = [8080, 8443, 9100];

fn pick<T: Copy>(rng: &mut Rng, items: &[T]) -> T {
    items[rng.usize(..items.len())]
}

/// The settings of one client. The first two share a node class, so that Nomad's cache of verdicts is in play.
pub fn client(rng: &mut Rng, index: usize, folder: &Path) -> Result<Value> {
    let name = format!("{}-{index}", ["web", "web", "web", "db", "gpu", "edge"][index]);
    let mut meta = json!({});
    for (key, values) in [
        ("rack", &["r1", "r2", "r10"][..]),
        ("level", &LEVELS),
        ("app", &VERSIONS),
        ("disks", &LISTS),
    ] {
        if rng.u8(..5) > 0 {
            meta[key] = json!(pick(rng, values));
        }
    }
    let version = if index == 3 { "v0.3.1" } else { "v1.5.1" };
    let mut plugins = ["bridge", "firewall", "host-local", "loopback", "portmap"]
        .map(|plugin| (plugin, version))
        .to_vec();
    plugins.truncate(if index == 5 { 4 } else { 5 });
    let mut client = json!({
        "enabled": true,
        "node_class": name.split('-').next(),
        "node_pool": if index == 4 { "gpu" } else { "default" },
        "meta": meta,
        "cni_path": cni_plugins(folder, &name, &plugins)?,
        "memory_total_mb": pick(rng, &[2048, 4096]),
        "reserved": {"cpu": pick(rng, &[0, 500]), "memory": pick(rng, &[0, 256]), "reserved_ports": pick(rng, &["22", "22,9000-9200"])},
    });
    if rng.bool() {
        client["host_volume"] = json!({"data": {"path": folder, "read_only": rng.bool()}});
    }
    if rng.bool() {
        client["host_network"] = json!({"private": {"cidr": "127.0.0.0/8"}});
    }
    Ok(json!({"name": name, "datacenter": pick(rng, &["east-a", "east-b", "west-a"]), "client": client}))
}

pub fn constraint(left: &str, operand: &str, right: &str) -> Value {
    json!({"LTarget": left, "Operand": operand, "RTarget": right})
}

fn any_constraint(rng: &mut Rng) -> Value {
    match rng.u8(..10) {
        0 => constraint(
            "${meta.rack}",
            pick(rng, &["=", "!=", "<", ">=", "is", "not"]),
            pick(rng, &["r1", "r2", "r10"]),
        ),
        1 => constraint(
            "${meta.level}",
            pick(rng, &["<", "<=", ">", ">="]),
            pick(rng, &LEVELS),
        ),
        2..=4 => {
            let operand = pick(rng, &["version", "semver"]);
            let signs =
                &["", "=", "!=", ">", ">=", "<", "<=", "~>"][..if operand == "version" { 8 } else { 7 }];
            let bounds = [
                "1.9",
                "1.9.4",
                "1.10.0",
                "1.10.0-beta.2",
                "1.10.0-beta",
                "1.10.0-alpha.x",
                "v2",
                "1.9.4.0",
                "1",
            ];
            let count = pick(rng, &[1, 1, 2]);
            let range: Vec<String> = (0..count)
                .map(|_| format!("{} {}", pick(rng, signs), pick(rng, &bounds)))
                .collect();
            constraint("${meta.app}", operand, &range.join(","))
        }
        5 => constraint(
            "${meta.disks}",
            pick(rng, &["set_contains", "set_contains_any"]),
            pick(rng, &LISTS),
        ),
        6 => constraint(
            pick(rng, &["${meta.rack}", "${meta.rak}", "${attr.none}"]),
            pick(rng, &["is_set", "is_not_set"]),
            "",
        ),
        7 => constraint(
            "${node.unique.name}",
            "regexp",
            pick(rng, &["^web", "[0-3]$", "(?i)DB|edge", r"\d"]),
        ),
        8 => constraint(
            pick(rng, &["${node.class}", "${node.pool}"]),
            pick(rng, &["=", "!="]),
            pick(rng, &["web", "gpu"]),
        ),
        _ => constraint(
            "${meta.level}",
            pick(rng, &["=", "!=", ">"]),
            pick(rng, &["${meta.rack}", "${meta.none}"]),
        ),
    }
}

fn constraints(rng: &mut Rng) -> Vec<Value> {
    (0..pick(rng, &[0, 0, 1])).map(|_| any_constraint(rng)).collect()
}

fn task(name: &str, cpu: u32, memory: u32) -> Value {
    json!({
        "Name": name, "Driver": "raw_exec", "Config": {"command": "/bin/sleep", "args": ["3600"]},
        // Room for secrets comes on top of the memory.
        "Resources": {"CPU": cpu, "MemoryMB": memory, "SecretsMB": if memory >= 1024 { memory / 2 } else { 0 }},
    })
}

/// A job that holds some of a node.
pub fn resident(rng: &mut Rng, node: &str) -> Value {
    let network = json!({"ReservedPorts": [{"Label": "http", "Value": pick(rng, &PORTS[..2])}]});
    let task = task("main", pick(rng, &[100, 2000]), pick(rng, &[64, 1024]));
    json!({
        "ID": format!("resident-{node}"), "NodePool": "all",
        "Constraints": [constraint("${node.unique.name}", "=", node)],
        "TaskGroups": [{"Name": "app", "Networks": [network], "Tasks": [task]}],
    })
}

pub fn job(rng: &mut Rng, index: usize) -> Value {
    let mut main = task(
        "main",
        pick(rng, &[100, 100, 1800, 3600]),
        pick(rng, &[64, 64, 900, 1900]),
    );
    main["Constraints"] = json!(constraints(rng));
    match rng.u8(..24) {
        0 => main["Driver"] = json!("docker"),
        1 => main["KillSignal"] = json!("SIGUSR1"),
        2 => main["Resources"] = Value::Null,
        _ => {}
    }
    let mut tasks = vec![main];
    if rng.u8(..4) == 0 {
        let mut helper = task("helper", 300, pick(rng, &[200, 1000]));
        helper["Lifecycle"] =
            json!({"Hook": pick(rng, &["prestart", "poststart", "poststop"]), "Sidecar": rng.bool()});
        tasks.push(helper);
    }
    let mut of_group = constraints(rng);
    match rng.u8(..8) {
        0 => of_group.push(constraint(
            "",
            "distinct_hosts",
            pick(rng, &["", "true", "false"]),
        )),
        1 => of_group.push(constraint(
            pick(rng, &["${meta.rack}", "${node.datacenter}"]),
            "distinct_property",
            pick(rng, &["", "2"]),
        )),
        _ => {}
    }
    let mut group =
        json!({"Name": "app", "Count": pick(rng, &[1, 1, 2, 4, 7]), "Constraints": of_group, "Tasks": tasks});
    if rng.u8(..3) == 0 {
        let port = json!({"Label": "http", "Value": pick(rng, &PORTS), "HostNetwork": pick(rng, &["", "", "private"])});
        let ports = if rng.bool() { json!([port]) } else { Value::Null };
        group["Networks"] = json!([{"Mode": pick(rng, &["host", "host", "bridge", "bridge", "cni/none"]), "ReservedPorts": ports}]);
    }
    match rng.u8(..20) {
        0..=2 => {
            group["Volumes"] =
                json!({"data": {"Name": "data", "Type": "host", "Source": "data", "ReadOnly": rng.bool()}})
        }
        3 | 4 => group["Services"] = json!([{"Name": "app", "Provider": pick(rng, &["nomad", "consul"])}]),
        5 => group["EphemeralDisk"] = json!({"SizeMB": 100_000_000}),
        _ => {}
    }
    json!({
        "ID": format!("job-{index}"), "Type": pick(rng, &["service", "service", "batch"]),
        "NodePool": pick(rng, &["default", "default", "all", "all", "gpu"]),
        "Datacenters": pick(rng, &[&["*"][..], &["*"], &[], &["east-*"], &["*-a"], &["east-b", "west-a"]]),
        "Constraints": constraints(rng), "TaskGroups": [group],
    })
}
