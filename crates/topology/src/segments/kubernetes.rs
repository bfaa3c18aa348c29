use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;
use zonewise_model::matcher::Selector;
use zonewise_model::rejection::{self, LabelMiss, Reason};
use zonewise_model::{
    AUTO_MODE_DRIVER, Cluster, CsiNode, EBS_DRIVER, EFS_DRIVER, Kind, NodeSet, Rejection, Str, Volume,
    ZoneLabels, text,
};

use super::{Fit, PLUGIN_ABSENT, VolumeFit, segment_reason};
use crate::hints::Hints;
use crate::labelling::Survey;

const ZONAL_DRIVERS: [&str; 2] = [EBS_DRIVER, AUTO_MODE_DRIVER];

/// All that a volume's verdict depends on.
#[derive(PartialEq, Eq, Hash)]
struct Topology<'a> {
    driver: Option<&'a str>,
    affinity: Selector,
    migrated_affinity: Selector,
    labels: ZoneLabels,
}

/// What holds for all volumes of one driver.
struct Driver {
    absent: Vec<Rejection>,
    is_zonal: bool,
    advice: Vec<String>,
}

struct Judge<'a> {
    cluster: &'a Cluster,
    names: Arc<[Str]>,
    csi_nodes: Vec<Option<&'a CsiNode>>,
    hints: Hints<'a>,
}

pub(super) fn volumes(cluster: &Cluster, survey: &Survey<'_>) -> Vec<VolumeFit> {
    let judge = Judge {
        cluster,
        names: cluster.nodes.iter().map(|node| node.name().clone()).collect(),
        csi_nodes: cluster
            .nodes
            .iter()
            .map(|node| cluster.csi_node(node.name()))
            .collect(),
        hints: Hints::new(&cluster.nodes, survey.table.clone()),
    };
    let (mut drivers, mut fits) = (HashMap::default(), HashMap::default());
    let mut fit = |volume| {
        let topology = Topology {
            driver: Volume::driver(volume),
            affinity: volume.affinity(),
            migrated_affinity: volume.migrated_affinity(),
            labels: volume.zone_labels(),
        };
        let driver = topology
            .driver
            .map(|name| &*drivers.entry(name).or_insert_with(|| judge.driver(name)));
        fits.entry(topology)
            .or_insert_with_key(|topology| Arc::new(judge.fit(topology, driver)))
            .clone()
    };
    cluster
        .volumes
        .iter()
        .map(|volume| VolumeFit {
            volume: volume.metadata.name.to_string(),
            claim: volume
                .spec
                .claim_ref
                .as_ref()
                .map(|claim| format!("{}/{}", claim.namespace, claim.name)),
            fit: fit(volume),
        })
        .collect()
}

impl Judge<'_> {
    fn driver(&self, name: &str) -> Driver {
        let mut is_zonal = ZONAL_DRIVERS.contains(&name);
        if !self.cluster.has_read(Kind::CSINode) {
            let advice = vec![format!(
                "the input has no CSINodes, so whether {name} runs on each node was not checked"
            )];
            return Driver {
                absent: Vec::new(),
                is_zonal,
                advice,
            };
        }
        let (mut absent, mut lacking) = (Vec::new(), BTreeMap::<&Str, Vec<&Str>>::new());
        for (index, node) in self.cluster.nodes.iter().enumerate() {
            let Some(driver) = self.csi_nodes[index].and_then(|csi_node| csi_node.driver(name)) else {
                absent.push((index, ()));
                continue;
            };
            for key in &driver.topology_keys {
                is_zonal |= key.contains("zone") && name != EFS_DRIVER;
                if node.metadata.labels.get(key).is_none() {
                    lacking.entry(key).or_default().push(node.name());
                }
            }
        }
        let lacks = |(key, nodes): (&Str, Vec<&Str>)| {
            format!(
                "the CSINode of {} lists {key} for {name}, but the node has no such label, so no volume can be made \
                 for it: restart the driver's pod there",
                text::list(nodes, 5),
            )
        };
        let reason = |(): &()| {
            Reason::new(
                PLUGIN_ABSENT,
                format!("the volume needs the driver {name}"),
                "no such driver in their CSINode",
            )
        };
        Driver {
            absent: rejection::group(&self.names, absent, reason),
            is_zonal,
            advice: lacking.into_iter().map(lacks).collect(),
        }
    }

    fn fit(&self, topology: &Topology<'_>, driver: Option<&Driver>) -> Fit {
        let (nodes, size) = (
            || self.cluster.nodes.iter().map(|node| node.target()).enumerate(),
            self.names.len(),
        );
        let by_affinity = nodes().filter_map(|(index, node)| {
            let migrated =
                topology.driver.is_some() && self.csi_nodes[index].is_some_and(CsiNode::migrates_ebs);
            let affinity = if migrated {
                &topology.migrated_affinity
            } else {
                &topology.affinity
            };
            Some((index, LabelMiss::of(affinity, node, size)?))
        });
        let mut rejected = rejection::group(&self.names, by_affinity, |miss| {
            segment_reason(miss, "the volume")
        });
        if !topology.labels.written().is_anything() {
            let by_labels = nodes().filter_map(|(index, node)| {
                Some((index, LabelMiss::of(topology.labels.on(node)?, node, size)?))
            });
            rejected.extend(rejection::group(&self.names, by_labels, |miss| {
                segment_reason(miss, "the volume's zone label")
            }));
        }
        let reachable = NodeSet::spared_by(&self.names, &rejected);
        rejected.extend(driver.iter().flat_map(|driver| driver.absent.iter().cloned()));
        let fits = NodeSet::spared_by(&self.names, &rejected);

        let mut advice = BTreeSet::new();
        if reachable.is_empty() {
            advice.extend(self.hints.about_volume("the volume", &topology.affinity));
            advice.extend(
                self.hints
                    .about_volume("the volume's zone label", topology.labels.written()),
            );
            advice.insert(format!(
                "add a node with {}",
                topology.migrated_affinity.and(topology.labels.written())
            ));
        }
        if let (Some(name), Some(driver)) = (topology.driver, driver) {
            if fits.is_empty() && !reachable.is_empty() {
                advice.insert(format!(
                    "run the driver {name} on {}",
                    text::list(reachable.iter(), 5)
                ));
            }
            if driver.is_zonal
                && topology.migrated_affinity.is_anything()
                && topology.labels.written().is_anything()
            {
                advice.insert(format!(
                    "{name} makes zonal volumes, but this one has no node affinity: its pod can be sent to another zone, \
                     where it cannot attach. Re-create the PersistentVolume with nodeAffinity on its zone"
                ));
            }
            advice.extend(driver.advice.iter().cloned());
        }
        Fit {
            fits,
            rejected,
            advice: advice.into_iter().collect(),
        }
    }
}
