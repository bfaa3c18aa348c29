//! A volume can be made only for a node that runs its class's CSI driver.

use std::collections::BTreeSet;

use zonewise_model::{Claim, Coverage, Kind, Rejection, StorageClass, Str, text};

use super::{Basis, Binding, Claims, Constraint, Need, Rule};
use crate::candidate::Candidate;
use crate::state::{NodeId, Nodes, PodId, State};

pub struct Driver {
    pub driver: Str,
    pub claim: Str,
    class: Str,
    /// Where the claim waits for its pod, an existing volume serves as well.
    binding: Option<Binding>,
}

impl Driver {
    /// The class's driver, where CSINodes can show whether it runs. Other provisioners register nowhere.
    pub fn of<'s>(state: &State<'_>, class: &'s StorageClass) -> Option<&'s str> {
        let is_csi = |driver: &&str| {
            state.cluster.csi_driver(driver).is_some() || (driver.contains('.') && !driver.contains('/'))
        };
        class
            .driver()
            .filter(is_csi)
            .filter(|_| state.cluster.has_read(Kind::CSINode))
    }

    pub fn runs_on(state: &State<'_>, driver: &str, node: NodeId) -> bool {
        match state.csi_node(node) {
            Some(csi_node) => csi_node.driver(driver).is_some(),
            // A dump that lacks this node's CSINode does not say.
            None => state.cluster.coverage.get(&Kind::CSINode) != Some(&Coverage::All),
        }
    }

    pub fn runs_anywhere(state: &State<'_>, driver: &str) -> bool {
        state.node_ids().any(|node| Self::runs_on(state, driver, node))
    }

    /// The class's driver, where no node runs it.
    pub fn missing_for<'s>(state: &'s State<'_>, class: &str) -> Option<&'s str> {
        Self::of(state, state.class(class)?).filter(|driver| !Self::runs_anywhere(state, driver))
    }

    /// Names the drivers that do run.
    pub fn others(state: &State<'_>) -> String {
        let registered = state
            .cluster
            .csi_nodes
            .iter()
            .flat_map(|csi_node| &csi_node.spec.drivers);
        let drivers: BTreeSet<&Str> = registered.map(|driver| &driver.name).collect();
        if drivers.is_empty() {
            "no CSI driver runs at all".into()
        } else {
            format!("nodes run {}", text::list(drivers, 4))
        }
    }
}

impl Constraint for Driver {
    fn all(state: &State<'_>, candidate: &Candidate, claims: &Claims<'_>) -> Vec<Self> {
        let filter = |claim: &Claim, class: &StorageClass, binding: Option<&Binding>| {
            Some(Driver {
                driver: Driver::of(state, class)?.into(),
                claim: claim.metadata.name.clone(),
                class: class.metadata.name.clone(),
                binding: binding.cloned(),
            })
        };
        let bindings = Binding::all(state, candidate, claims);
        let waiting = bindings
            .iter()
            .map(|one| filter(one.claim(), one.class(), Some(one)));
        let immediate = claims
            .immediate
            .iter()
            .map(|(claim, class)| filter(claim, class, None));
        waiting.chain(immediate).flatten().collect()
    }

    fn rule(&self) -> Rule {
        Rule::DriverMissing
    }

    fn basis(&self) -> Basis {
        Basis::Provisioner
    }

    fn retain(&self, state: &State<'_>, nodes: &mut Nodes) {
        let mut running = nodes.clone();
        running.retain(|node| Self::runs_on(state, &self.driver, node));
        match &self.binding {
            Some(binding) => binding.retain_with(state, nodes, &running),
            None => *nodes = running,
        }
    }

    fn title(&self) -> String {
        format!("driver {}", self.driver)
    }

    fn demand(&self, _: &State<'_>) -> String {
        let Self {
            driver, claim, class, ..
        } = self;
        format!("the volume of its claim {claim} has to be made by the driver {driver} (class {class})")
    }

    fn fault(&self, _: &State<'_>, _: &Nodes) -> String {
        format!(
            "does not run the driver {}, which has to make the volume of the claim {}",
            self.driver, self.claim
        )
    }

    /// The scheduler rejects no node for this.
    fn rejections(&self, _: &State<'_>, _: &Nodes) -> Vec<Rejection> {
        Vec::new()
    }

    fn holders(&self, _: &State<'_>, _: NodeId) -> Vec<PodId> {
        Vec::new()
    }

    fn new_node_needs(&self, _: &State<'_>) -> Need {
        Need::Nothing
    }
}
