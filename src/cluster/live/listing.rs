//! What is asked of the API server, and what comes back.

use anyhow::{Context, Result, anyhow};
use kube::api::ListParams;
use zonewise_model::{AUTOSCALER_STATUS, CustomKind, CustomResource, Kind, Object, state};

use crate::cluster::access;
use crate::cluster::saved::text;

pub const PAGE_SIZE: u32 = 1000;

/// One list to fetch.
#[derive(Clone)]
pub struct List {
    pub(super) kind: Kind,
    pub(super) namespace: Option<String>,
    pub(super) params: ListParams,
    /// Whether it has every object of its kind that reports read.
    pub(super) whole: bool,
    /// Whether the answer can do without it, so that a refusal leaves no mark.
    pub(super) is_optional: bool,
}

impl List {
    pub fn all(kind: Kind) -> Self {
        match kind {
            Kind::ConfigMap => Self {
                whole: true,
                ..Self::every(kind).with_field("metadata.name", state::NAME)
            },
            _ => Self::every(kind),
        }
    }

    fn every(kind: Kind) -> Self {
        Self {
            kind,
            namespace: None,
            params: ListParams::default().limit(PAGE_SIZE),
            whole: true,
            is_optional: false,
        }
    }

    pub fn autoscaler_status() -> Self {
        Self::every(Kind::ConfigMap).with_field("metadata.name", AUTOSCALER_STATUS)
    }

    pub fn one_pod(namespace: &str, name: &str) -> Self {
        let pods = Self::all(Kind::Pod).in_namespace(namespace);
        pods.with_field("metadata.name", name)
    }

    pub fn events_of(kind: Kind, namespace: &str, name: &str) -> Self {
        let events = Self::all(Kind::Event).in_namespace(namespace);
        events
            .with_field("involvedObject.kind", kind.name())
            .with_field("involvedObject.name", name)
    }

    /// All but the few kinds that each pod has as it starts and stops.
    pub fn telling_events() -> Self {
        let routine = [
            "Created",
            "Killing",
            "Pulled",
            "Pulling",
            "Scheduled",
            "Started",
            "SuccessfulCreate",
        ];
        routine.into_iter().fold(Self::all(Kind::Event), |list, reason| {
            list.without_field("reason", reason)
        })
    }

    /// Those of NodeClaims, which have no namespace of their own.
    pub fn capacity_errors() -> Self {
        let events = Self::all(Kind::Event).in_namespace("default");
        events
            .with_field("reason", "InsufficientCapacityError")
            .if_allowed()
    }

    pub fn if_allowed(self) -> Self {
        Self {
            is_optional: true,
            ..self
        }
    }

    pub fn in_namespace(self, namespace: &str) -> Self {
        Self {
            namespace: Some(namespace.to_owned()),
            whole: false,
            ..self
        }
    }

    pub fn with_field(self, field: &str, value: &str) -> Self {
        self.with_term(field, "=", value)
    }

    pub fn without_field(self, field: &str, value: &str) -> Self {
        self.with_term(field, "!=", value)
    }

    /// Field selectors escape these three characters, so a name stays a name.
    fn with_term(mut self, field: &str, operator: &str, value: &str) -> Self {
        let value = value.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
        let earlier = self
            .params
            .field_selector
            .take()
            .map(|terms| terms + ",")
            .unwrap_or_default();
        Self {
            params: self.params.fields(&format!("{earlier}{field}{operator}{value}")),
            whole: false,
            ..self
        }
    }

    pub fn with_labels(self, selector: &str) -> Self {
        Self {
            params: self.params.labels(selector),
            whole: false,
            ..self
        }
    }

    /// Lets the API server answer from its cache, which indexes pods by node. etcd would scan them all.
    pub fn cached(mut self) -> Self {
        self.params.limit = None;
        Self {
            params: self.params.match_any(),
            ..self
        }
    }
}

#[derive(Clone)]
pub enum ItemKind {
    Known(Kind),
    Custom(CustomKind),
}

/// Some items of one list, each as JSON.
pub struct Batch {
    pub kind: ItemKind,
    pub items: Vec<Vec<u8>>,
}

#[allow(
    clippy::large_enum_variant,
    reason = "items are passed on one at a time, never stored"
)]
pub enum Item {
    Known(Object),
    Custom(CustomResource),
}

impl Batch {
    // kube's own decoding logs a reply that it cannot read, pods' environment included.
    pub fn decode(&self) -> impl Iterator<Item = Result<Item>> {
        self.items.iter().map(|json| {
            let body = &mut serde_json::Deserializer::from_slice(json);
            let item = match &self.kind {
                ItemKind::Known(kind) => Object::decode(*kind, body).map(Item::Known),
                ItemKind::Custom(kind) => kind.decode(body).map(Item::Custom),
            };
            item.map_err(|error| text::without_values(&error))
                .with_context(|| format!("the API server's {}", self.kind.title()))
        })
    }
}

impl ItemKind {
    pub fn title(&self) -> &str {
        match self {
            Self::Known(kind) => kind.plural(),
            Self::Custom(kind) => kind.group(),
        }
    }
}

pub enum Failure {
    Api(kube::Error),
    Other(anyhow::Error),
}

impl From<kube::Error> for Failure {
    fn from(error: kube::Error) -> Self {
        Self::Api(error)
    }
}

impl Failure {
    pub fn status(&self) -> Option<u16> {
        match self {
            Self::Api(error) => access::status(error),
            Self::Other(_) => None,
        }
    }

    pub fn explain(self, what: &str) -> anyhow::Error {
        match self {
            Self::Api(error) => anyhow!("cannot list {what}: {}", access::explain(&error)),
            Self::Other(error) => anyhow!("cannot list {what}: {error:#}"),
        }
    }
}
