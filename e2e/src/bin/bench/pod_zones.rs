//! What zone IDs on pods cost: a bind, the table, and the wait for it.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::json;
use zonewise_builders::runnable_pod;
use zonewise_e2e::pod_zones::{self, GATES, PODS, PUBLISH, TABLE};
use zonewise_e2e::{ControlPlane, Node, OTHER, Rig, ZONE, eventually_some, eventually_within};

use crate::measure::median;
use crate::patching::EC2_DELAY;
use crate::table::{self, Unit};

const ZONES: [&str; 3] = ["us-east-1a", "us-east-1b", "us-east-1c"];
const BINDS: usize = 300;
const JOINS: usize = 300;
const POLL: Duration = Duration::from_millis(5);

/// A node with a name as long as EC2's longest.
fn node(index: usize) -> Node {
    let name = format!(
        "ip-172-131-{}-{}.ap-southeast-2.compute.internal",
        100 + index / 100,
        100 + index % 100
    );
    Node::ec2(&name, ZONES[index % 3])
}

pub async fn measure(size: usize) -> Result<()> {
    let rig = pod_zones::install(ControlPlane::start_with(&GATES).await?, &json!({})).await?;
    rig.ec2.set_lag(EC2_DELAY);
    let nodes: Vec<Node> = (0..size).map(|index| node(index).labelled()).collect();
    rig.join(&nodes).await?;
    let mut controller = rig.zonewise.start(&[PUBLISH]).await?;
    pod_zones::wait_for_id(&rig.api, nodes[0].name(), Some(nodes[0].zone_id())).await?;

    rig.ec2.set_lag(Duration::from_secs(3));
    let mut scheduler = rig.plane.start_scheduler(json!({})).await?;
    let scheduled = first_pods(&rig, size, Binder::Scheduler).await?;
    scheduler.kill().await?;
    let bound_at_once = first_pods(&rig, size + JOINS, Binder::NextRequest).await?;
    rig.ec2.set_lag(EC2_DELAY);
    let joined = node(size + 2 * JOINS - 1);
    rig.wait_until_labelled(&[joined]).await?;
    let by_name = bind(&rig, "by-name", &nodes, true).await?;

    let mut slowest: f64 = 0.0;
    for zone in ZONES {
        slowest = slowest.max(seconds_to_withdraw(&rig, zone).await?);
    }
    let bytes = table_bytes(&rig, size + 2 * JOINS + ZONES.len()).await?;
    controller.terminate().await?;
    let by_node = bind(&rig, "by-node", &nodes, true).await?;

    rig.plane.helm(&["uninstall", "zonewise"], &json!({})).await?;
    pod_zones::wait_for_id(&rig.api, nodes[0].name(), None).await?;
    let without = bind(&rig, "without", &nodes, false).await?;

    table::heading(&format!("Zone IDs on pods: {size} nodes"));
    let count = |what: &str, value, target| table::figure(what, value, Unit::Count, target);
    count("A bind without the policies, median, in ms", without * 1e3, None);
    count("↳ more with them, by name", (by_name - without) * 1e3, Some(2.0));
    count("↳ more with them, by node", (by_node - without) * 1e3, Some(2.0));
    for (how, (without_id, without_zone)) in [
        ("by the scheduler", scheduled),
        ("in the very next request", bound_at_once),
    ] {
        let what = format!("Of {JOINS} new nodes' first pods, bound {how}, those with no ID");
        count(&what, without_id as f64, Some(0.02 * JOINS as f64));
        count("↳ with no zone label from Kubernetes", without_zone as f64, None);
    }
    count(
        "The table with every node in it, in KiB",
        (bytes / 1024) as f64,
        None,
    );
    table::figure(
        "From a stranger's joining to its name's withdrawal, at worst",
        slowest,
        Unit::Seconds,
        Some(1.0),
    );
    Ok(())
}

#[derive(Clone, Copy, PartialEq)]
enum Binder {
    Scheduler,
    /// That can be before the API server's own cache has the node.
    NextRequest,
}

/// Each node joins with the standard zone label alone, while EC2 is slow, and a pod waits for it.
/// Returns how many of those pods get no ID, and how many no zone label.
async fn first_pods(rig: &Rig, first_index: usize, binder: Binder) -> Result<(usize, usize)> {
    let (mut without_id, mut without_zone) = (0, 0);
    for index in first_index..first_index + JOINS {
        let name = format!("first-{index}");
        let node = node(index)
            .label(ZONE, ZONES[index % 3])
            .label("meant-for", &name);
        let spec = json!({"nodeSelector": {"meant-for": name}, "tolerations": [{"operator": "Exists"}]});
        rig.api
            .create(&runnable_pod(&format!("default/{name}"), spec))
            .await?;
        rig.join(std::slice::from_ref(&node)).await?;
        if binder == Binder::NextRequest {
            pod_zones::bind(&rig.api, &name, node.name()).await?;
        }
        let pod = eventually_some("the pod to be bound", async || {
            let pod = rig.api.get(&format!("{PODS}/{name}")).await?;
            Ok(pod["spec"]["nodeName"].is_string().then_some(pod))
        })
        .await?;
        match pod_zones::id_of(&pod) {
            Some(id) => ensure!(id == node.zone_id(), "{name} has a wrong ID"),
            None => without_id += 1,
        }
        without_zone += usize::from(pod["metadata"]["labels"][ZONE].is_null());
    }
    Ok((without_id, without_zone))
}

/// Strangers follow each other at once, so each but the first meets the pause after a write.
async fn seconds_to_withdraw(rig: &Rig, zone: &str) -> Result<f64> {
    let stranger = Node::ec2(&format!("stranger-{zone}"), zone)
        .account(OTHER)
        .labelled();
    rig.join(std::slice::from_ref(&stranger)).await?;
    let joined = Instant::now();
    while pod_zones::id_on(&rig.api, stranger.name()).await?.as_deref() != Some(stranger.zone_id()) {
        tokio::time::sleep(POLL).await;
    }
    Ok(joined.elapsed().as_secs_f64())
}

/// Waits until the table has this many nodes, and returns its size.
async fn table_bytes(rig: &Rig, nodes: usize) -> Result<usize> {
    let has_all = async || {
        let table = rig.api.get(TABLE).await?;
        Ok(table["spec"]["nodes"]
            .as_object()
            .is_some_and(|listed| listed.len() == nodes))
    };
    eventually_within(Duration::from_secs(120), "every node to be published", has_all).await?;
    Ok(rig.api.get(TABLE).await?.to_string().len())
}

/// The median seconds for one bind, on nodes from all over the list.
async fn bind(rig: &Rig, prefix: &str, nodes: &[Node], gets_id: bool) -> Result<f64> {
    let name = |index| format!("{prefix}-{index}");
    rig.api
        .create_all((0..BINDS).map(|index| pod_zones::pod(&name(index), None)))
        .await?;
    let mut seconds = Vec::new();
    for index in 0..BINDS {
        let node = &nodes[index * nodes.len() / BINDS];
        let started = Instant::now();
        pod_zones::bind(&rig.api, &name(index), node.name()).await?;
        seconds.push(started.elapsed().as_secs_f64());
        let pod = rig.api.get(&format!("{PODS}/{}", name(index))).await?;
        ensure!(
            pod_zones::id_of(&pod) == gets_id.then(|| node.zone_id()),
            "{} has a wrong ID",
            name(index)
        );
    }
    Ok(median(seconds))
}
