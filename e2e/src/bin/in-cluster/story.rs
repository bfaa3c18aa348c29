//! What is checked, in the order in which an operator would meet it.

use std::fs;
use std::os::unix::fs::MetadataExt;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use zonewise_builders::{csi_volume, reachable_from, runnable_pod, sized_claim, with_spec};
use zonewise_e2e::{
    ControlPlane, Ec2, LabelRecorder, Node, ZONE, ZONE_ID, Zonewise, eventually, eventually_some, pod_zones,
};

use crate::csi::{DRIVER, Plugin};
use crate::kubelet::Kubelet;
use crate::release::Release;
use crate::{exec, image};

const NODE: &str = "worker";
const ZONE_NAME: &str = "us-east-1a";
const CONTROLLERS: [&str; 7] = [
    "persistentvolume-binder-controller",
    "serviceaccount-controller",
    "deployment-controller",
    "replicaset-controller",
    "garbage-collector-controller",
    "disruption-controller",
    "root-ca-certificate-publisher-controller",
];

pub async fn tell() -> Result<()> {
    let images = image::build().await?;
    println!(
        "ok   the Dockerfile builds an image of {:.1} MB",
        fs::metadata(&images[0])?.len() as f64 / 1e6
    );

    // Naming the plugins to disable leaves on the one that mounts a pod's token.
    let flags = [
        &["--disable-admission-plugins=TaintNodesByCondition"][..],
        &pod_zones::GATES,
    ]
    .concat();
    let plane = ControlPlane::start_with(&flags).await?;
    let _scheduler = plane.start_scheduler(json!({})).await?;
    let _manager = plane.start_controller_manager(&CONTROLLERS).await?;
    let ec2 = Ec2::start().await?;
    let node = Node::ec2(NODE, ZONE_NAME);
    ec2.launch(node.instance().context("an EC2 node has an instance")?.clone());
    let kubelet = Kubelet::start(&plane, &node, &images).await?;

    let story = Story {
        release: Release::new(&plane, &ec2),
        plane: &plane,
        ec2: &ec2,
        zone_id: node.zone_id(),
    };
    let outcome = story.run().await;
    if outcome.is_err() {
        eprintln!(
            "{}\n{}",
            kubelet.logs().await,
            plane.kubectl(&["get", "events", "--all-namespaces"]).await?
        );
    }
    outcome
}

struct Story<'a> {
    plane: &'a ControlPlane,
    ec2: &'a Ec2,
    release: Release<'a>,
    zone_id: &'a str,
}

impl Story<'_> {
    async fn run(&self) -> Result<()> {
        let api = &self.plane.api;
        eventually("the node to register", async || {
            Ok(!api.labels(NODE).await?.contains_key(ZONE))
        })
        .await?;

        self.the_pod_labels_its_node().await?;
        let plugin = self.the_kubelet_registers_the_plugin().await?;
        self.the_switch_holds().await?;
        self.a_forced_switch_breaks_the_plugin(plugin).await?;
        self.the_way_back_mends_it().await?;
        self.a_zone_map_replaces_aws().await?;
        self.a_container_sees_its_zone_id().await?;
        self.a_volume_that_cannot_be_mounted_is_explained().await?;

        let labels = api.labels(NODE).await?;
        self.release.uninstall().await?;
        ensure!(
            api.labels(NODE).await? == labels,
            "uninstalling changed the labels"
        );
        println!("ok   uninstalling leaves the labels");
        Ok(())
    }

    async fn the_pod_labels_its_node(&self) -> Result<()> {
        self.release.deploy(&[]).await?;
        self.plane.api.wait_for_label(NODE, ZONE_ID, self.zone_id).await?;
        self.plane.api.wait_for_label(NODE, ZONE, ZONE_NAME).await?;
        eventually("a patch by the chart's account in the audit log", async || {
            Ok(self.plane.requests()?.iter().any(|request| {
                request.user == "system:serviceaccount:zonewise:zonewise"
                    && (request.verb.as_str(), request.name.as_str(), request.code) == ("patch", NODE, 200)
            }))
        })
        .await?;
        println!("ok   the pod labels its node with its in-cluster token");

        // The sandbox has its own processes, so this finds only the container's.
        let process = format!("/proc/{}", exec("pidof", &["-s", "zonewise"]).await?.trim());
        ensure!(
            fs::metadata(&process)?.uid() == 65532,
            "the controller runs as another user"
        );
        let bundle = fs::read_to_string(format!("{process}/root{}", image::CA_BUNDLE))?;
        ensure!(
            bundle.contains("BEGIN CERTIFICATE"),
            "the image's CA bundle is empty"
        );
        println!("ok   it runs as user 65532, with a CA bundle");
        Ok(())
    }

    async fn the_kubelet_registers_the_plugin(&self) -> Result<Plugin> {
        let plugin = Plugin::start(NODE, ZONE_NAME).await?;
        ensure!(
            plugin.status.registered,
            "the kubelet refused the plugin: {}",
            plugin.status.error
        );
        let driver = self.registered_driver().await?;
        ensure!(
            driver["name"] == DRIVER && driver["topologyKeys"] == json!([ZONE]),
            "CSINode has {driver}"
        );
        println!("ok   the kubelet registers a CSI plugin that reports the zone's name");
        Ok(plugin)
    }

    async fn the_switch_holds(&self) -> Result<()> {
        let recorder = LabelRecorder::start(&self.plane.api).await?;
        let pod = self
            .release
            .deploy(&["--values=config/values/zone-id-mode.yaml"])
            .await?;
        let event = self.plane.api.wait_for_event("SwitchHeld", "zonewise").await?;
        ensure!(
            event["note"].to_string().contains("csi-collision"),
            "held for {}",
            event["note"]
        );
        eventually("the metrics to show the hold", async || {
            let metrics = self.release.metrics(&pod).await?;
            let samples = [
                "zonewise_switch_held 1",
                r#"zonewise_switch_blockers{rule="csi-collision"} 1"#,
            ];
            Ok(samples.iter().all(|sample| metrics.contains(sample)))
        })
        .await?;
        recorder.catch_up().await?;
        ensure!(
            recorder.values(NODE, ZONE) == [ZONE_NAME],
            "the zone label changed"
        );
        println!("ok   zone-ID mode holds with csi-collision");
        Ok(())
    }

    async fn a_forced_switch_breaks_the_plugin(&self, plugin: Plugin) -> Result<()> {
        self.release
            .deploy(&["--set=zoneIdInStandardKey=true,accept={csi-collision}"])
            .await?;
        self.plane.api.wait_for_label(NODE, ZONE, self.zone_id).await?;
        drop(plugin);
        eventually("the plugin to leave CSINode", async || {
            Ok(self.registered_driver().await?.is_null())
        })
        .await?;
        let status = &Plugin::start(NODE, ZONE_NAME).await?.status;
        ensure!(
            status.error.contains("topology value collision"),
            "the kubelet said {status:?}"
        );
        println!("ok   with the blocker accepted, the kubelet refuses the restarted plugin, as predicted");
        Ok(())
    }

    async fn the_way_back_mends_it(&self) -> Result<()> {
        self.release.deploy(&["--set=zoneIdInStandardKey=false"]).await?;
        self.plane.api.wait_for_label(NODE, ZONE, ZONE_NAME).await?;
        println!("ok   zoneIdInStandardKey=false brings the name back");
        self.the_kubelet_registers_the_plugin().await.map(drop)
    }

    async fn a_zone_map_replaces_aws(&self) -> Result<()> {
        self.release
            .deploy(&["--values=config/values/no-aws-access.yaml"])
            .await?;
        let calls = self.ec2.total_calls();
        self.plane.api.set_labels(NODE, json!({ZONE_ID: null})).await?;
        self.plane.api.wait_for_label(NODE, ZONE_ID, self.zone_id).await?;
        ensure!(self.ec2.total_calls() == calls, "EC2 was called");
        println!("ok   with a mounted zone map, a deleted label is restored without AWS");
        Ok(())
    }

    /// The manual's recipe, with `echo` in place of Kafka's client.
    async fn a_container_sees_its_zone_id(&self) -> Result<()> {
        let api = &self.plane.api;
        self.release.deploy(&["--set=podZoneId=true"]).await?;
        pod_zones::wait_for_id(api, NODE, Some(self.zone_id)).await?;
        let mut pod: Value = serde_saphyr::from_str(include_str!("../../../../config/client-rack.yaml"))?;
        pod["spec"]["hostNetwork"] = json!(true);
        pod["spec"]["restartPolicy"] = json!("Never");
        let container = &mut pod["spec"]["containers"][0];
        container["image"] = json!(image::PAUSE);
        container["imagePullPolicy"] = json!("Never");
        container["command"] = json!([image::ECHO]);
        api.post(pod_zones::PODS, &pod).await?;
        let printed = eventually_some("the container to print its arguments", async || {
            let files = exec(
                "sh",
                &["-c", "cat /var/log/pods/default_consumer_*/consumer/*.log"],
            )
            .await?;
            Ok(files.split_whitespace().last().map(str::to_owned))
        });
        let printed = printed.await?;
        ensure!(
            printed == format!("client.rack={}", self.zone_id),
            "the container printed {printed}"
        );
        println!("ok   with podZoneId, a container prints {printed} from its environment");
        Ok(())
    }

    async fn a_volume_that_cannot_be_mounted_is_explained(&self) -> Result<()> {
        let here = reachable_from("kubernetes.io/hostname", &[NODE]);
        let volume = with_spec(
            csi_volume("disk", DRIVER, "1Gi"),
            json!({"csi": null, "local": {"path": "/no/such/disk"}, "nodeAffinity": here, "claimRef": {"namespace": "default", "name": "data"}}),
        );
        let claim = with_spec(sized_claim("default/data", "1Gi"), json!({"volumeName": "disk"}));
        let container = json!({"name": "main", "image": image::PAUSE, "volumeMounts": [{"name": "data", "mountPath": "/data"}]});
        let spec = json!({"hostNetwork": true, "containers": [container], "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]});
        self.plane
            .api
            .create_all([volume, claim, runnable_pod("default/db", spec)])
            .await?;
        let event = self.plane.api.wait_for_event("FailedMount", "db").await?;

        let zonewise = Zonewise::offline().env("KUBECONFIG", self.plane.kubeconfig());
        let output = zonewise.output(&["explain", "-o", "json"]).await?;
        let entry = &output.json()?["pods"][0];
        ensure!(
            output.code == Some(1)
                && entry["cause"]["rules"] == json!(["volume-mount"])
                && entry["evidence"][0]["message"] == event["note"],
            "explain says {entry:#}"
        );
        println!(
            "ok   explain quotes the kubelet on a volume that it cannot mount: {}",
            event["note"]
        );
        Ok(())
    }

    async fn registered_driver(&self) -> Result<Value> {
        let csi_node = self
            .plane
            .api
            .get(&format!("/apis/storage.k8s.io/v1/csinodes/{NODE}"))
            .await?;
        Ok(csi_node["spec"]["drivers"][0].clone())
    }
}
