//! The changes that cures for Nomad are made of.

use serde::Serialize;
use zonewise_model::nomad::Constraint;
use zonewise_model::nomad::resources::Resource;
use zonewise_model::{Labels, Str};

/// One change to a Nomad cluster, or to the job in question.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "change", rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum NomadChange {
    EditClient {
        node: Str,
        edit: ClientEdit,
    },
    /// Empty copies of a node, with room for the group. `edits` apply to each.
    AddClients {
        like: Str,
        count: usize,
        edits: Vec<ClientEdit>,
    },
    StopAllocation {
        id: Str,
    },
    ReleaseClaims {
        volume: Str,
    },
    SetNodePool {
        pool: Str,
    },
    AddDatacenter {
        datacenter: Str,
    },
    /// With no `new`, it is removed.
    ReplaceConstraint {
        old: Constraint,
        new: Option<Constraint>,
    },
    DropDistinctHosts,
    SetDistinctProperty {
        target: Str,
        most: usize,
    },
    LowerResource {
        resource: Resource,
        to: i64,
    },
    MakePortDynamic {
        port: u16,
    },
    SetCount {
        count: usize,
    },
}

/// What a node gains.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum ClientEdit {
    Ready,
    Set { target: Str, value: Str },
    Driver(Str),
    NetworkMode(Str),
    HostNetwork(Str),
    HostVolume(Str),
    Plugin { id: Str, segments: Option<Labels> },
}
