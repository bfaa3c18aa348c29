//! The common systems that serve only while a majority of their voters does.

use crate::{APP_NAME, Pod, Str};

const COMPONENT: &str = "app.kubernetes.io/component";
/// The word by which their charts label the voters, and the system's name.
const SYSTEMS: [(&str, &str); 6] = [
    ("cockroachdb", "CockroachDB"),
    ("controller-eligible", "Kafka"),
    ("etcd", "etcd"),
    ("nats", "NATS"),
    ("rabbitmq", "RabbitMQ"),
    ("zookeeper", "ZooKeeper"),
];
/// The label that marks a voter, the one that names its cluster, and the system's name.
const OPERATED: [(&str, &str, &str); 2] = [
    ("strimzi.io/controller-role", "strimzi.io/cluster", "Kafka"),
    (
        "elasticsearch.k8s.elastic.co/node-master",
        "elasticsearch.k8s.elastic.co/cluster-name",
        "Elasticsearch",
    ),
];

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Quorum {
    pub system: &'static str,
    /// Set where the voters of one cluster may be in several workloads.
    pub cluster: Option<Str>,
}

impl Quorum {
    /// The quorum that the pod's labels suggest it votes in.
    pub fn of(pod: &Pod) -> Option<Self> {
        let labels = &pod.metadata.labels;
        let has = |key: &str, value: &str| labels.get(key).is_some_and(|own| own == value);
        if let Some((_, cluster, system)) = OPERATED.into_iter().find(|(voter, ..)| has(voter, "true")) {
            return Some(Self {
                system,
                cluster: labels.get(cluster).cloned(),
            });
        }
        let is_called = |word: &str| [COMPONENT, APP_NAME, "app"].iter().any(|key| has(key, word));
        let is_server = |word| is_called(word) && has("component", "server");
        let has_sentinel = pod
            .spec
            .containers
            .iter()
            .any(|container| container.name == "sentinel");
        let by_word = SYSTEMS.map(|(word, system)| (is_called(word), system));
        let by_more = [
            (is_server("consul"), "Consul"),
            (is_server("vault"), "Vault"),
            (has_sentinel, "Redis Sentinel"),
        ];
        let (_, system) = by_word.into_iter().chain(by_more).find(|(is_it, _)| *is_it)?;
        Some(Self {
            system,
            cluster: None,
        })
    }
}
