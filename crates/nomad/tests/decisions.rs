//! Nomad jobs against nodes, allocations and volumes.

use serde_json::{Value, json};
use zonewise_builders::{A, B, ZONES, with};
use zonewise_diagnosis::Detail;
use zonewise_model::keys::EBS_ZONE;
use zonewise_model::state::ControllerState;
use zonewise_model::{Cluster, Zone};
use zonewise_nomad::{Explainer, TaskGroup};
use zonewise_topology::labelling::Survey;
use zonewise_topology::segments;

fn known() -> ControllerState {
    let zones = ZONES.iter().map(|(name, id)| Zone::new(*name, *id)).collect();
    ControllerState { zones, style: None }
}

fn cluster(objects: impl IntoIterator<Item = Value>) -> Cluster {
    serde_json::from_value(Value::from_iter(objects)).unwrap()
}

fn node(name: &str, patch: Value) -> Value {
    let plugins = ["bridge", "firewall", "host-local", "loopback", "portmap"];
    let mut attributes: Value = plugins
        .iter()
        .map(|plugin| (format!("plugins.cni.version.{plugin}"), "v1.5.1"))
        .collect();
    attributes = with(
        attributes,
        json!({"nomad.version": "1.9.7", "consul.version": "1.19.0", "consul.grpc": "8502"}),
    );
    let resources = json!({
        "Cpu": {"CpuShares": 4000}, "Memory": {"MemoryMB": 4096}, "Disk": {"DiskMB": 10_000},
        "Networks": [{"Mode": "host"}, {"Mode": "bridge"}],
    });
    let node = json!({
        "ID": format!("id-{name}"), "Name": name, "Datacenter": "dc1", "Status": "ready", "Meta": {},
        "Attributes": attributes, "Drivers": {"docker": {"Detected": true, "Healthy": true}}, "NodeResources": resources,
    });
    with(node, patch)
}

fn ebs_node(name: &str, zone: &str) -> Value {
    let segments = json!({EBS_ZONE: zone, "topology.kubernetes.io/zone": zone});
    let info = json!({"MaxVolumes": 1, "AccessibleTopology": {"Segments": segments}});
    node(
        name,
        json!({"CSINodePlugins": {"ebs": {"Healthy": true, "NodeInfo": info}}}),
    )
}

fn group(name: &str, patch: Value) -> Value {
    let task = json!({"Name": "main", "Driver": "docker", "Resources": {"CPU": 100, "MemoryMB": 1024}});
    with(json!({"Name": name, "Tasks": [task]}), patch)
}

fn job(patch: Value) -> Value {
    json!({"Job": {"ID": "web", "TaskGroups": [group("app", patch)]}})
}

fn allocation(job: &str, index: usize, node: &str, memory: u32) -> Value {
    json!({
        "ID": format!("{job}-{index}"), "Name": format!("{job}.app[{index}]"), "JobID": job, "TaskGroup": "app",
        "NodeID": format!("id-{node}"), "DesiredStatus": "run", "ClientStatus": "running",
        "AllocatedResources": {"Tasks": {"main": {"Cpu": {"CpuShares": 100}, "Memory": {"MemoryMB": memory}}}},
    })
}

fn volume(id: &str, zone: &str, patch: Value) -> Value {
    let topologies = json!([null, {"Segments": {EBS_ZONE: zone}}]);
    with(
        json!({"ID": id, "PluginID": "ebs", "Schedulable": true, "Topologies": topologies}),
        patch,
    )
}

/// A volume whose writer is this allocation.
fn claimed(id: &str, allocation: &str) -> Value {
    let mut volume = volume(id, A, json!({"AccessMode": "single-node-writer"}));
    volume["WriteAllocs"] = json!({allocation: null});
    volume
}

fn mounting(source: &str, patch: Value) -> Value {
    job(with(
        json!({"Volumes": {"data": {"Type": "csi", "Source": source}}}),
        patch,
    ))
}

fn explain_all(objects: impl IntoIterator<Item = Value>) -> Vec<Value> {
    let cluster = cluster(objects);
    let explainer = Explainer::new(&cluster.nomad, known().zones);
    let groups = cluster.nomad.jobs.values().flat_map(TaskGroup::all_of);
    groups
        .map(|group| json!(explainer.explain(group, Detail::EveryReason)))
        .collect()
}

fn explain(objects: impl IntoIterator<Item = Value>) -> Value {
    explain_all(objects).remove(0)
}

fn cures(verdict: &Value) -> Vec<&str> {
    verdict["cures"]
        .as_array()
        .unwrap()
        .iter()
        .map(|cure| cure["message"].as_str().unwrap())
        .collect()
}

fn segments_of(id: &str, objects: impl IntoIterator<Item = Value>) -> Value {
    let cluster = cluster(objects);
    let report = segments::report(&cluster, &Survey::new(&cluster.nodes, &known())).unwrap();
    json!(report.volumes.iter().find(|volume| volume.volume == id))
}

#[test]
fn nomad_22432_a_missing_cni_plugin_is_named_in_place_of_computed_class_ineligible() {
    let connect = json!({"SidecarService": {"Proxy": {"TransparentProxy": {}}}});
    let job =
        job(json!({"Networks": [{"Mode": "bridge"}], "Services": [{"Name": "web", "Connect": connect}]}));
    let nodes = ["a", "b", "c"].map(|name| node(name, json!({})));
    let verdict = explain(nodes.into_iter().chain([job]));
    assert_eq!(
        verdict["cause"],
        json!({"rules": ["constraint"], "message": "transparent_proxy needs the CNI plugin consul-cni 1.4.2 or later; 3 nodes have none."})
    );
    assert_eq!(verdict["rejected"][0]["nodes"], json!(["a", "b", "c"]));
    assert_eq!(
        cures(&verdict),
        ["give a the CNI plugin consul-cni 1.4.2 or later, and restart Nomad there"]
    );
}

#[test]
fn nomad_20094_a_volume_with_fewer_segments_than_the_node_can_be_mounted() {
    let mut objects = vec![
        ebs_node("a", A),
        ebs_node("b", B),
        volume("db", A, json!({})),
        mounting("db", json!({})),
    ];
    let verdict = explain(objects.clone());
    assert_eq!(
        (
            &verdict["fits"],
            &verdict["cause"],
            &verdict["notJudged"].as_array().unwrap().len()
        ),
        (&json!(["a"]), &Value::Null, &1)
    );

    // Older servers demand equal segments, and an old client leaves open which they are.
    objects[0] = with(
        ebs_node("a", A),
        json!({"Attributes": {"nomad.version": "1.7.7"}}),
    );
    objects.remove(1);
    assert!(explain(objects)["notJudged"].to_string().contains("before 1.9.4"));
}

#[test]
fn a_volume_in_a_zone_with_no_node_needs_a_node_there() {
    let verdict = explain([
        ebs_node("b", B),
        volume("db", A, json!({})),
        mounting("db", json!({})),
    ]);
    assert_eq!(cures(&verdict), ["add a node like b, but in us-east-1a"]);
    assert_eq!(
        (&verdict["zones"], &verdict["grid"]["rows"][0]["ids"]),
        (&json!([A]), &json!(["use1-az6"]))
    );
}

#[test]
fn each_allocation_has_its_own_volume_with_per_alloc() {
    let job = mounting("db", json!({"Count": 3, "Volumes": {"data": {"PerAlloc": true}}}));
    let verdict = explain([
        ebs_node("a", A),
        ebs_node("b", B),
        volume("db[0]", A, json!({})),
        volume("db[1]", B, json!({})),
        job,
    ]);
    assert_eq!(
        (&verdict["replicas"]["reachable"], &verdict["cause"]["rules"]),
        (&json!(2), &json!(["volume-missing"]))
    );
}

#[test]
fn what_keeps_a_volume_from_a_node_stops_both_a_job_and_segments() {
    let db = || volume("db", A, json!({}));
    let a = |patch| with(ebs_node("a", A), patch);
    let ended = with(allocation("old", 0, "a", 64), json!({"ClientStatus": "lost"}));
    for (rule, objects) in [
        ("node-status", vec![a(json!({"Status": "down"})), db()]),
        ("node-status", vec![a(json!({"DrainStrategy": {}})), db()]),
        (
            "node-status",
            vec![a(json!({"SchedulingEligibility": "ineligible"})), db()],
        ),
        (
            "volume-unschedulable",
            vec![a(json!({})), with(db(), json!({"Schedulable": false}))],
        ),
        (
            "max-volumes",
            vec![
                a(json!({})),
                db(),
                claimed("other", "old-0"),
                allocation("old", 0, "a", 64),
            ],
        ),
        ("stale-claim", vec![a(json!({})), claimed("db", "forgotten")]),
        ("stale-claim", vec![a(json!({})), claimed("db", "old-0"), ended]),
    ] {
        let fit = segments_of("db", objects.clone());
        assert_eq!(
            (&fit["fits"], &fit["rejected"][0]["rule"]),
            (&json!([]), &json!(rule))
        );
        assert!(!fit["advice"].to_string().contains("with segments"), "{fit}");
        let verdict = explain(objects.into_iter().chain([mounting("db", json!({}))]));
        assert_eq!(verdict["cause"]["rules"], json!([rule]));
    }
}

#[test]
fn a_volume_in_use_still_fits_its_node_and_its_own_job_but_no_other() {
    let objects = |job: &str| {
        [
            ebs_node("a", A),
            claimed("db", &format!("{job}-0")),
            allocation(job, 0, "a", 1024),
            mounting("db", json!({})),
        ]
    };
    assert_eq!(segments_of("db", objects("web"))["fits"], json!(["a"]));
    assert_eq!(explain(objects("web"))["cause"], Value::Null);
    let verdict = explain(objects("other"));
    assert_eq!(
        verdict["cause"]["message"].as_str().unwrap().split(". ").next(),
        Some("Its volume db has its one writer already: other.app[0]")
    );
}

#[test]
fn missing_allocations_are_placed_together_beside_those_that_run() {
    let distinct = |count| job(json!({"Count": count, "Constraints": [{"Operand": "distinct_hosts"}]}));
    let running = [
        node("a", json!({})),
        node("b", json!({})),
        allocation("web", 0, "a", 1024),
    ];
    let verdict = explain(running.clone().into_iter().chain([distinct(3)]));
    assert_eq!(verdict["fits"], json!(["b"]));
    assert_eq!(
        verdict["replicas"],
        json!({"wanted": 3, "running": 1, "reachable": 2, "outdated": 0})
    );
    assert_eq!(
        cures(&verdict),
        [
            "add a node like a",
            "remove distinct_hosts",
            "lower its count to 2"
        ]
    );

    let healthy = explain(
        running
            .into_iter()
            .chain([allocation("web", 1, "b", 1024), distinct(2)]),
    );
    assert_eq!(
        (&healthy["cause"], &healthy["replaces"]),
        (&Value::Null, &json!("web.app[1]"))
    );
}

#[test]
fn a_job_that_has_grown_is_judged_as_a_replacement_of_its_allocations() {
    let objects = |hog| {
        [
            node("a", json!({})),
            allocation("web", 0, "a", 512),
            allocation("hog", 0, "a", hog),
            job(json!({})),
        ]
    };
    assert_eq!(explain(objects(3072))["cause"], Value::Null);
    let verdict = explain(objects(3300));
    assert_eq!(
        verdict["cause"]["message"],
        "It needs 1024 MB of memory; the only node, a, has 796 MB of memory free. On a, hog.app[0] holds 3300 MB of memory."
    );
    assert_eq!(cures(&verdict).len(), 3);
}

#[test]
fn the_groups_of_a_job_share_the_nodes() {
    let pinned = json!({"Constraints": [{"LTarget": "${node.unique.name}", "Operand": "=", "RTarget": "a"}]});
    let job = |free: u32| {
        let groups = [
            group("free", json!({"Count": free})),
            group("pinned", pinned.clone()),
        ];
        json!({"ID": "web", "Constraints": [{"Operand": "distinct_hosts"}], "TaskGroups": groups})
    };
    let stuck = |free| {
        explain_all([node("a", json!({})), node("b", json!({})), job(free)])
            .iter()
            .filter(|verdict| !verdict["cause"].is_null())
            .count()
    };
    assert_eq!([stuck(1), stuck(2)], [0, 1]);
}

#[test]
fn a_system_job_passes_over_unsuitable_nodes_but_not_over_full_ones() {
    let mut job = job(json!({}));
    job["Job"]["Type"] = json!("system");
    let mut objects = vec![
        node("a", json!({})),
        node("b", json!({})),
        node("bare", json!({"Drivers": null})),
        job,
    ];
    assert_eq!(explain(objects.clone())["cause"], Value::Null);
    objects.push(allocation("hog", 0, "b", 4000));
    let verdict = explain(objects);
    assert_eq!(
        (&verdict["fits"], &verdict["replicas"]["wanted"]),
        (&json!(["a"]), &json!(2))
    );
    assert!(
        verdict["cause"]["message"]
            .as_str()
            .unwrap()
            .contains("hog.app[0] holds"),
        "{}",
        verdict["cause"]
    );
}

#[test]
fn a_misspelt_target_or_value_is_corrected() {
    for (left, right, meant) in [
        ("${meta.rak}", "north", "${meta.rack} = north"),
        ("${attr.rack}", "north", "${meta.rack} = north"),
        ("meta.rack", "north", "${meta.rack} = north"),
        ("${meta.rack}", "nroth", "${meta.rack} = north"),
        ("${node.name}", "a", "${node.unique.name} = a"),
    ] {
        let job = job(json!({"Constraints": [{"LTarget": left, "Operand": "=", "RTarget": right}]}));
        let verdict = explain([node("a", json!({"Meta": {"rack": "north"}})), job]);
        assert_eq!(cures(&verdict), [format!("correct its constraint to {meant}")]);
        assert!(verdict["advice"][1].as_str().unwrap().contains("did you mean"));
    }
}

#[test]
fn implied_constraints_follow_the_version_and_yield_to_the_groups_own() {
    let old_bridge = json!({"Attributes": {"plugins.cni.version.bridge": "v0.3.0"}});
    let bridge = json!({"Networks": [{"Mode": "bridge"}]});
    let own =
        json!({"Constraints": [{"LTarget": "${attr.plugins.cni.version.bridge}", "Operand": "is_set"}]});
    let fits =
        |node_patch, group_patch| explain([node("a", node_patch), job(group_patch)])["cause"].is_null();
    assert!(!fits(old_bridge.clone(), bridge.clone()));
    assert!(fits(old_bridge.clone(), with(bridge.clone(), own)));
    assert!(fits(
        with(old_bridge, json!({"Attributes": {"nomad.version": "1.7.7"}})),
        bridge
    ));
}

#[test]
fn stopping_a_batch_job_or_a_last_allocation_is_a_last_resort() {
    let warning = |others: Vec<Value>| {
        let full = [
            node("a", json!({})),
            job(json!({})),
            allocation("old", 0, "a", 4000),
        ];
        let cluster = cluster(full.into_iter().chain(others));
        let web = cluster.nomad.jobs.values().find(|job| job.id == "web").unwrap();
        let group = TaskGroup::all_of(web).next().unwrap();
        let verdict = Explainer::new(&cluster.nomad, known().zones).explain(group, Detail::Summary);
        let mut cures = verdict.cures.into_iter();
        cures
            .find(|cure| cure.message.starts_with("take old"))
            .unwrap()
            .warning
    };
    let sibling = || allocation("old", 1, "elsewhere", 4000);
    let batch = with(job(json!({})), json!({"Job": {"ID": "old", "Type": "batch"}}));
    assert_eq!(warning(vec![sibling()]), None);
    assert!(warning(Vec::new()).unwrap().contains("last allocation"));
    assert!(warning(vec![sibling(), batch]).unwrap().contains("batch job"));
}

#[test]
fn allocations_that_break_a_new_rule_of_their_job_do_not_count_as_running() {
    let rules = [
        json!({"Constraints": [{"Operand": "distinct_hosts"}]}),
        json!({"Constraints": [{"Operand": "distinct_property", "LTarget": "${node.unique.name}"}]}),
        json!({"Networks": [{"ReservedPorts": [{"Label": "http", "Value": 80}]}]}),
        json!({"Constraints": [{"Operand": "distinct_host"}]}),
    ];
    let verdict = |rule: Value| {
        let crowd = [0, 1, 2].map(|index| allocation("web", index, "a", 1024));
        let others = [
            node("a", json!({})),
            node("b", json!({})),
            job(with(json!({"Count": 3}), rule)),
        ];
        explain(crowd.into_iter().chain(others))["verdict"].take()
    };
    assert_eq!(verdict(json!({})), "pass");
    for rule in rules {
        assert_eq!(verdict(rule.clone()), "fail", "{rule}");
    }
}

#[test]
fn a_batch_job_that_has_completed_is_judged_by_whether_it_could_run_again() {
    let verdicts = ["dc1", "dc2"].map(|datacenter| {
        let batch = with(
            job(json!({})),
            json!({"Job": {"Type": "batch", "Datacenters": [datacenter]}}),
        );
        let done = with(
            allocation("web", 0, "a", 1024),
            json!({"ClientStatus": "complete"}),
        );
        explain([node("a", json!({})), batch, done])["verdict"].take()
    });
    assert_eq!(verdicts, ["pass", "fail"]);
}

#[test]
fn canaries_and_regular_expressions_that_only_go_reads_leave_the_answer_unknown() {
    for (patch, memory, code) in [
        (json!({"Update": {"Canary": 1}}), 512, "canaries"),
        (
            json!({"Constraints": [{"Operand": "regexp", "LTarget": "${node.unique.name}", "RTarget": r"\p{L}"}]}),
            1024,
            "regular-expression",
        ),
    ] {
        let verdict = explain([
            node("a", json!({})),
            job(patch),
            allocation("web", 0, "a", memory),
        ]);
        assert_eq!(
            (&verdict["verdict"], &verdict["gaps"][0]["code"]),
            (&json!("unknown"), &json!(code))
        );
    }
}
