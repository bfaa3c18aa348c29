//! A tour of zonewise on a real Kubernetes control plane, with a stand-in for EC2.

mod gate;
mod zone_failure;

use std::io::IsTerminal;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use zonewise_e2e::{
    ControlPlane, Node, OTHER, Rig, ZONE, ZONE_ID, Zonewise, ec2, eventually, eventually_some, path_of,
    pod_zones,
};

const SHOP: &str = include_str!("shop.yaml");
const POOLS: &str = include_str!("pools.yaml");
const LOCAL_ZONE: &str = "us-east-1-bos-1a";
const TO_IDS: &str = "--zone-id-in-standard-key";
const AGENT_PODS: &str = "/api/v1/namespaces/default/pods?labelSelector=app%3Dagent";

#[tokio::main]
async fn main() -> Result<()> {
    println!(
        "Starting etcd, kube-apiserver, the scheduler and the controller manager. The first run installs them."
    );
    let plane = ControlPlane::start_with(&pod_zones::GATES).await?;
    let rig = pod_zones::install(plane, &json!({"zoneIdInStandardKey": true})).await?;
    let _scheduler = rig.plane.start_scheduler(json!({})).await?;
    let controllers = ["daemonset-controller", "persistentvolume-binder-controller"];
    let _manager = rig.plane.start_controller_manager(&controllers).await?;

    let demo = Demo {
        rig,
        role: ec2::role_arn(OTHER),
    };
    demo.label_nodes().await?;
    demo.explain_a_stuck_pod().await?;
    demo.explain_karpenter().await?;
    demo.switch_to_ids().await?;
    zone_failure::show_the_spread_trap().await
}

struct Demo {
    rig: Rig,
    role: String,
}

impl Demo {
    async fn label_nodes(&self) -> Result<()> {
        let nodes = [
            Node::ec2("fresh", "us-east-1a"),
            Node::ec2("old", "us-east-1d").label(ZONE, "us-east-1d"),
            Node::ec2("wrong-id", "us-east-1c")
                .label(ZONE, "us-east-1c")
                .label(ZONE_ID, "use1-az6"),
            Node::ec2("local-zone", LOCAL_ZONE),
            Node::ec2("other-account", "us-east-1a").account(OTHER),
            Node::ec2("k3s", LOCAL_ZONE)
                .provider_id("k3s://k3s")
                .label(ZONE, LOCAL_ZONE),
        ];
        self.rig.join(&nodes).await?;
        self.rig
            .join(&[Node::bare("on-premises").provider_id("eks-hybrid:///us-east-1/shop/rack-1")])
            .await?;

        say("1. Nodes come with their zone labels missing or wrong.");
        self.show_nodes().await?;
        say("The controller sets them right.");
        prompt(&format!(
            "zonewise run --assume-role {} {} &",
            self.role,
            pod_zones::PUBLISH
        ));
        let mut controller = self
            .rig
            .zonewise
            .start(&["--assume-role", &self.role, pod_zones::PUBLISH])
            .await?;
        self.rig.wait_until_labelled(&nodes).await?;
        self.show_nodes().await?;
        say("Note that us-east-1a is a different place in the other account. Only the ID shows it.");
        self.show_report(&["zones"], 0).await?;
        self.show_ids_on_pods(&[&nodes[0], &nodes[4]]).await?;
        controller.terminate().await.map(drop)
    }

    async fn show_ids_on_pods(&self, nodes: &[&Node]) -> Result<()> {
        let api = &self.rig.api;
        for (index, node) in nodes.iter().enumerate() {
            pod_zones::wait_for_id(api, node.name(), Some(node.zone_id())).await?;
            let mut pod = pod_zones::pod(&format!("consumer-{index}"), None);
            pod["spec"]["nodeSelector"] = json!({"kubernetes.io/hostname": node.name()});
            let path = path_of(&api.create(&pod).await?);
            eventually("the pod to be bound", async || {
                Ok(api.get(&path).await?["spec"]["nodeName"].is_string())
            })
            .await?;
        }
        say("With the chart's podZoneId, a pod has that ID from the moment that it is scheduled.");
        let id = r"ZONE-ID:metadata.annotations.topology\.k8s\.aws/zone-id";
        self.show(&format!(
            "kubectl get pods -o 'custom-columns=POD:metadata.name,NODE:spec.nodeName,{id}'"
        ))
        .await?;
        self.rig
            .plane
            .kubectl(&["delete", "pods", "--all", "--force"])
            .await
            .map(drop)
    }

    async fn explain_a_stuck_pod(&self) -> Result<()> {
        self.rig.plane.kubectl(&["cordon", "old"]).await?;
        self.rig.plane.apply(SHOP).await?;
        let message = eventually_some("the scheduler to refuse db-0", async || {
            let pod = self.rig.api.get("/api/v1/namespaces/default/pods/db-0").await?;
            let message = pod["status"]["conditions"][0]["message"]
                .as_str()
                .unwrap_or_default();
            Ok(message.contains("node affinity").then(|| message.to_owned()))
        })
        .await?;

        say("2. A pod is stuck. The scheduler names no key and no value:");
        println!("{}", message.split(". ").next().unwrap_or_default());
        self.show_report(&["explain", "db-0"], 1).await?;
        self.show("kubectl uncordon old").await
    }

    async fn explain_karpenter(&self) -> Result<()> {
        self.rig.api.serve("karpenter.sh", "v1", "NodePool").await?;
        self.rig
            .api
            .serve("karpenter.k8s.aws", "v1", "EC2NodeClass")
            .await?;
        self.rig.plane.apply(POOLS).await?;
        say(
            "3. No NodePool will take this pod. Karpenter itself does not run here: these are only its objects.",
        );
        self.show_report(&["explain", "trainer"], 1).await?;
        // A NodePool would hold the switch that comes later.
        self.rig
            .plane
            .kubectl(&["delete", "nodepool/general", "nodepool/gpu", "pod/trainer"])
            .await
            .map(drop)
    }

    async fn switch_to_ids(&self) -> Result<()> {
        let selects_by_name = self.agent_pod(None).await?;
        say(
            "4. Zone IDs can go in the standard label too. Asked to switch, the controller checks first, and holds.",
        );
        prompt(&format!("zonewise run --assume-role {} {TO_IDS} &", self.role));
        let flags = ["--assume-role", &self.role, TO_IDS, "--check-interval", "1"];
        let mut controller = self.rig.zonewise.start(&flags).await?;
        self.show_event("SwitchHeld").await?;
        self.show_report(&["plan"], 1).await?;

        say("Apply the cure that it printed, and the controller switches by itself.");
        let plan = self.rig.admin().output(&["plan", "-o", "json"]).await?.json()?;
        let findings = plan["findings"].as_array().context("the plan has no findings")?;
        let blockers = findings.iter().filter(|finding| finding["severity"] == "blocker");
        for cure in blockers.filter_map(|finding| finding["command"].as_str()) {
            self.show(cure).await?;
        }
        self.show_event("SwitchFinished").await?;
        self.show_nodes().await?;

        self.agent_pod(Some(&selects_by_name)).await?;
        say("The agent is still on its node.");
        self.show("kubectl get pods -l app=agent -o custom-columns=POD:metadata.name,NODE:spec.nodeName")
            .await?;
        controller.terminate().await.map(drop)
    }

    /// Waits for the agent to have one pod, on the node in its zone, and returns that pod's uid.
    async fn agent_pod(&self, other_than: Option<&Value>) -> Result<Value> {
        eventually_some("the agent's pod", async || {
            let pods = self.rig.api.list(AGENT_PODS).await?;
            let [pod] = pods.as_slice() else { return Ok(None) };
            let uid = &pod["metadata"]["uid"];
            Ok((pod["spec"]["nodeName"] == "old" && other_than != Some(uid)).then(|| uid.clone()))
        })
        .await
    }

    async fn show_nodes(&self) -> Result<()> {
        self.show(&format!("kubectl get nodes -L {ZONE},{ZONE_ID}")).await
    }

    async fn show_event(&self, reason: &str) -> Result<()> {
        let event = self.rig.api.wait_for_event(reason, "zonewise").await?;
        println!("Event {reason}: {}", event["note"].as_str().unwrap_or_default());
        Ok(())
    }

    async fn show(&self, line: &str) -> Result<()> {
        show(&self.rig.plane, line).await
    }

    async fn show_report(&self, args: &[&str], exit_code: i32) -> Result<()> {
        show_report(&self.rig.admin(), args, exit_code).await
    }
}

/// Runs a line of shell, which may use kubectl.
async fn show(plane: &ControlPlane, line: &str) -> Result<()> {
    prompt(line);
    print!("{}", plane.shell(line).await?);
    Ok(())
}

/// The report writes to the terminal itself, so that it finds its width and colours.
async fn show_report(zonewise: &Zonewise, args: &[&str], exit_code: i32) -> Result<()> {
    prompt(&format!("zonewise {}", args.join(" ")));
    let mut command = zonewise.command(args)?;
    command.envs(std::env::vars_os().filter(|(name, _)| name == "TERM" || name == "NO_COLOR"));
    let status = command.status().await?;
    ensure!(
        status.code() == Some(exit_code),
        "zonewise {args:?} ended with {status}"
    );
    Ok(())
}

fn say(text: &str) {
    println!("\n{}", styled("1", text));
}

fn prompt(command: &str) {
    println!("\n{}", styled("36", &format!("$ {command}")));
}

fn styled(code: &str, text: &str) -> String {
    let has_colour = std::io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    if has_colour {
        format!("\x1b[{code}m{text}\x1b[0m")
    } else {
        text.to_owned()
    }
}
