//! Node fixtures.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Value, json};

use crate::ec2::{self, HOME, Instance};
use crate::{Labels, REGION, ZONE, ZONE_ID};

/// A Ready node with 4 CPUs and 16 GiB, and the instance behind it if there is one.
#[derive(Clone, Debug)]
pub struct Node {
    name: String,
    object: Value,
    instance: Option<Instance>,
}

/// The first `count` of [`Node::numbered`], made realistic.
pub fn fleet(count: usize) -> Vec<Node> {
    (0..count)
        .map(|index| Node::numbered(index).realistic())
        .collect()
}

impl Node {
    /// A node with no provider ID and no instance.
    pub fn bare(name: &str) -> Self {
        let resources = json!({"cpu": "4", "memory": "16Gi", "ephemeral-storage": "100Gi", "pods": "110"});
        let object = json!({
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {
                "name": name,
                "labels": {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"},
            },
            "spec": {"taints": []},
            "status": {
                "capacity": resources,
                "allocatable": resources,
                "conditions": [condition("Ready", "True", "KubeletReady", "kubelet is posting ready status")],
            },
        });
        Self {
            name: name.to_owned(),
            object,
            instance: None,
        }
    }

    /// A node with the usual provider ID, on an instance of the [`HOME`] account.
    pub fn ec2(name: &str, zone: &str) -> Self {
        let hash = hash((name, zone));
        let [a, b, c, ..] = hash.to_le_bytes();
        let id = format!("i-0{hash:016x}");
        let mut node = Self::bare(name).provider_id(&format!("aws:///{zone}/{id}"));
        node.instance = Some(Instance {
            id,
            account: HOME,
            zone: zone.to_owned(),
            vpc: String::new(),
            address: String::new(),
            other_addresses: Vec::new(),
            state: "running",
        });
        node.address("vpc-0main", &format!("10.{a}.{b}.{c}"))
    }

    /// One of the EC2 nodes `node-00000` and so on, which are dealt over three zones.
    pub fn numbered(index: usize) -> Self {
        Self::ec2(
            &format!("node-{index:05}"),
            ["us-east-1a", "us-east-1b", "us-east-1c"][index % 3],
        )
    }

    /// Moves the instance to another account.
    pub fn account(mut self, account: &'static str) -> Self {
        self.instance
            .as_mut()
            .expect("only an EC2 node has an account")
            .account = account;
        self
    }

    /// Sets the node's InternalIP, and the instance's place in the network.
    pub fn address(mut self, vpc: &str, address: &str) -> Self {
        self.object["status"]["addresses"] =
            json!([{"type": "InternalIP", "address": address}, {"type": "Hostname", "address": self.name}]);
        if let Some(instance) = &mut self.instance {
            (instance.vpc, instance.address) = (vpc.to_owned(), address.to_owned());
        }
        self
    }

    /// Gives the instance a secondary or an IPv6 address, and makes that the node's only InternalIP.
    pub fn other_address(mut self, address: &str) -> Self {
        self.object["status"]["addresses"] = json!([{"type": "InternalIP", "address": address}]);
        self.instance
            .as_mut()
            .expect("only an EC2 node has an instance")
            .other_addresses
            .push(address.to_owned());
        self
    }

    pub fn label(mut self, key: &str, value: &str) -> Self {
        self.object["metadata"]["labels"][key] = value.into();
        self
    }

    /// Gives an EC2 node the zone labels that are right for it, and its region.
    pub fn labelled(self) -> Self {
        let (zone, id) = (self.zone().to_owned(), self.zone_id());
        self.label(ZONE, &zone)
            .label(ZONE_ID, id)
            .label(REGION, ec2::REGION_NAME)
    }

    /// Sets the provider ID. `{instance}` in it stands for the instance's ID.
    pub fn provider_id(mut self, provider_id: &str) -> Self {
        let instance = self.instance.as_ref().map_or("", |instance| &instance.id);
        self.object["spec"]["providerID"] = provider_id.replace("{instance}", instance).into();
        self
    }

    pub fn no_provider_id(self) -> Self {
        self.provider_id("")
    }

    pub fn taint(mut self, key: &str, effect: &str) -> Self {
        let taints = self.object["spec"]["taints"]
            .as_array_mut()
            .expect("every fixture has a list of taints");
        taints.push(json!({"key": key, "value": "true", "effect": effect}));
        self
    }

    /// Adds the taint that a kubelet sets for the cloud-controller-manager to lift.
    pub fn uninitialized(self) -> Self {
        self.taint("node.cloudprovider.kubernetes.io/uninitialized", "NoSchedule")
    }

    /// Fills the node out to about 7 KB as served, with what a working node reports.
    pub fn realistic(mut self) -> Self {
        let digest = |salt: usize| format!("{:016x}", hash((&self.name, salt))).repeat(4);
        let image = |index: usize| {
            let repository = format!("registry.example.com/platform/service-{index:02}");
            let names = [
                format!("{repository}@sha256:{}", digest(index)),
                format!("{repository}:v1.{index}.0"),
            ];
            json!({"names": names, "sizeBytes": 20_000_000 + index * 3_141_592})
        };
        let status = &mut self.object["status"];
        status["images"] = (0..20).map(image).collect();
        status["conditions"] = json!([
            condition(
                "MemoryPressure",
                "False",
                "KubeletHasSufficientMemory",
                "kubelet has sufficient memory available"
            ),
            condition(
                "DiskPressure",
                "False",
                "KubeletHasNoDiskPressure",
                "kubelet has no disk pressure"
            ),
            condition(
                "PIDPressure",
                "False",
                "KubeletHasSufficientPID",
                "kubelet has sufficient PID available"
            ),
            status["conditions"][0],
        ]);
        status["daemonEndpoints"] = json!({"kubeletEndpoint": {"Port": 10250}});
        status["nodeInfo"] = json!({
            "architecture": "amd64",
            "bootID": digest(100)[..32],
            "containerRuntimeVersion": "containerd://2.1.4",
            "kernelVersion": "6.12.46-66.121.amzn2023.x86_64",
            "kubeletVersion": "v1.34.3",
            "machineID": digest(101)[..32],
            "operatingSystem": "linux",
            "osImage": "Amazon Linux 2023",
            "systemUUID": digest(102)[..32],
        });
        self.object["metadata"]["annotations"] = json!({
            "node.alpha.kubernetes.io/ttl": "0",
            "volumes.kubernetes.io/controller-managed-attach-detach": "true",
        });
        self.label("node.kubernetes.io/instance-type", "m6i.xlarge")
            .label("beta.kubernetes.io/instance-type", "m6i.xlarge")
            .label("beta.kubernetes.io/os", "linux")
            .label("beta.kubernetes.io/arch", "amd64")
            .label("eks.amazonaws.com/capacityType", "ON_DEMAND")
            .label("eks.amazonaws.com/nodegroup", "general")
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn instance(&self) -> Option<&Instance> {
        self.instance.as_ref()
    }

    /// The name of the instance's zone.
    pub fn zone(&self) -> &str {
        &self.instance().expect("only an EC2 node has a zone").zone
    }

    /// The ID of the instance's zone, in the instance's own account.
    pub fn zone_id(&self) -> &'static str {
        ec2::zone_id(
            self.instance().expect("only an EC2 node has a zone").account,
            self.zone(),
        )
    }

    /// The zone labels that are right for this EC2 node while ZONE holds names.
    pub fn right_labels(&self) -> [(&'static str, &str); 2] {
        [(ZONE, self.zone()), (ZONE_ID, self.zone_id())]
    }

    pub fn is_labelled_in(&self, labels: &Labels) -> bool {
        self.right_labels()
            .iter()
            .all(|(key, value)| labels.get(*key).is_some_and(|found| found == value))
    }

    pub fn json(&self) -> Value {
        self.object.clone()
    }
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

fn condition(kind: &str, status: &str, reason: &str, message: &str) -> Value {
    let time = "2026-01-01T00:00:00Z";
    json!({
        "type": kind,
        "status": status,
        "reason": reason,
        "message": message,
        "lastHeartbeatTime": time,
        "lastTransitionTime": time,
    })
}
