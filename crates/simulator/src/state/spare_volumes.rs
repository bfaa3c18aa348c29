//! Existing volumes that a waiting claim could be given.

use std::cell::OnceCell;
use std::rc::Rc;

use foldhash::HashMap;
use itertools::Itertools;
use zonewise_model::keys::HOSTNAME;
use zonewise_model::matcher::Selector;
use zonewise_model::{Claim, Kind, Meta, StorageClass, Str, Volume};

use super::{NodeId, State};

pub type ByClass = OnceCell<HashMap<Str, Rc<SpareVolumes>>>;

pub struct SpareVolume {
    pub volume: Volume,
    pub affinity: Selector,
}

impl SpareVolume {
    pub fn new(volume: Volume) -> Self {
        Self {
            affinity: volume.affinity(),
            volume,
        }
    }
}

/// Those of one class. Local volumes go by host, so that no node has to try them all.
#[derive(Clone, Default)]
pub struct SpareVolumes {
    free: Vec<Rc<SpareVolume>>,
    by_host: HashMap<Str, Vec<Rc<SpareVolume>>>,
    elsewhere: Vec<Rc<SpareVolume>>,
    /// By the namespace and name of the claim that each is kept for.
    reserved: HashMap<(Str, Str), Vec<Rc<SpareVolume>>>,
}

impl SpareVolumes {
    fn add(&mut self, spare: Rc<SpareVolume>) {
        if let Some(claim) = &spare.volume.spec.claim_ref {
            self.reserved
                .entry((claim.namespace.clone(), claim.name.clone()))
                .or_default()
                .push(spare);
            return;
        }
        match spare.affinity.only_values(HOSTNAME) {
            Some(hosts) => {
                for host in hosts {
                    self.by_host.entry(host.clone()).or_default().push(spare.clone());
                }
            }
            None => self.elsewhere.push(spare.clone()),
        }
        self.free.push(spare);
    }

    /// Those that are kept for no claim.
    pub fn free(&self) -> &[Rc<SpareVolume>] {
        &self.free
    }

    /// The free ones that `node` may be able to reach.
    pub fn near(&self, state: &State<'_>, node: NodeId) -> impl Iterator<Item = &Rc<SpareVolume>> {
        let local = state
            .label(node, HOSTNAME)
            .and_then(|host| self.by_host.get(host));
        local.into_iter().flatten().chain(&self.elsewhere)
    }

    pub fn reserved_for(&self, claim: &Claim) -> impl Iterator<Item = &Rc<SpareVolume>> {
        let key = (claim.metadata.namespace.clone(), claim.metadata.name.clone());
        self.reserved.get(&key).into_iter().flatten().filter(|spare| {
            let mut claims = spare.volume.spec.claim_ref.iter();
            claims.all(|reserved| reserved.uid.is_empty() || reserved.uid == claim.metadata.uid)
        })
    }
}

impl State<'_> {
    /// Volumes that are made by hand can have a class that no object stands for. It provisions nothing.
    pub fn implied_class(&self, name: &str) -> Option<&StorageClass> {
        let all = self.implied_classes.get_or_init(|| {
            let spares = self
                .cluster
                .volumes
                .iter()
                .filter(|volume| volume.status.phase != "Bound");
            let names = spares
                .map(Volume::class)
                .unique()
                .filter(|_| self.cluster.has_read(Kind::StorageClass));
            names
                .map(|name| StorageClass {
                    metadata: Meta::named("", name),
                    ..StorageClass::default()
                })
                .collect()
        });
        all.iter().find(|class| class.metadata.name == name)
    }

    pub fn spare_volumes(&self, class: &Str) -> Rc<SpareVolumes> {
        let by_class = self.spare_volumes.get_or_init(|| {
            let mut by_class = HashMap::<Str, Rc<SpareVolumes>>::default();
            for volume in &self.cluster.volumes {
                let claim = volume.spec.claim_ref.as_ref();
                let claim = claim.and_then(|claim| self.cluster.claim(&claim.namespace, &claim.name));
                if !volume.metadata.is_terminating() && !claim.is_some_and(Claim::is_bound) {
                    let spares = by_class.entry(volume.class().clone()).or_default();
                    Rc::make_mut(spares).add(Rc::new(SpareVolume::new(volume.clone())));
                }
            }
            by_class
        });
        let mut spares = by_class.get(class).cloned().unwrap_or_default();
        for added in self
            .objects
            .added_spares
            .iter()
            .filter(|added| added.volume.class() == class)
        {
            Rc::make_mut(&mut spares).add(added.clone());
        }
        spares
    }
}
