//! Reads objects into the model.

use serde_json::Value;
use zonewise_builders::ZONES;
use zonewise_model::state::ControllerState;
use zonewise_model::{Cluster, Coverage, CustomKind, Kind, Object, Zone, ZoneTable};
use zonewise_topology::switch::{Request, Sieve};

pub fn table() -> ZoneTable {
    ZONES.iter().map(|(name, id)| Zone::new(*name, *id)).collect()
}

pub fn known() -> ControllerState {
    ControllerState {
        zones: table(),
        style: None,
    }
}

pub fn cluster(objects: impl IntoIterator<Item = Value>) -> Cluster {
    serde_json::from_value(Value::from_iter(objects)).unwrap()
}

/// What the guard keeps of `objects`, once it has listed every kind.
pub fn sifted(request: &Request, objects: impl IntoIterator<Item = Value>) -> Cluster {
    let mut sieve = Sieve::new(&table(), request);
    for object in objects {
        let (api_version, kind) = (
            object["apiVersion"].as_str().unwrap(),
            object["kind"].as_str().unwrap(),
        );
        match Kind::identify(Some(api_version), kind) {
            Some(kind) => sieve.add(Object::decode(kind, &object).unwrap()),
            None => sieve.add_custom(
                CustomKind::searched(api_version, kind)
                    .unwrap()
                    .decode(&object)
                    .unwrap(),
            ),
        }
    }
    let mut cluster = sieve.finish();
    for kind in Kind::ALL {
        cluster.cover(*kind, Coverage::All);
    }
    cluster
}
