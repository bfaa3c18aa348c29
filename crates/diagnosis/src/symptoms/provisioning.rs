//! A volume that could not be made.

use zonewise_model::{Addon, Claim, Pod};
use zonewise_simulator::state::State;

use super::{Observation, Symptom, Why};
use crate::Cure;
use crate::evidence::{self, Evidence, Sign, word_after};

pub(super) fn lacking_rights(error: &Evidence) -> (String, Cure) {
    if error.shows(Sign::NoCredentials) {
        let cure = "give the service account of the driver's controller an IAM role, by IRSA or Pod Identity, \
            check the role's trust policy, and restart the controller";
        return (
            "the CSI driver has no AWS credentials".into(),
            Cure::unproven(cure),
        );
    }
    let action = word_after(&error.message, "not authorized to perform:")
        .map(|action| action.trim_end_matches(['.', ',']));
    let why = format!(
        "the CSI driver's IAM role lacks {}",
        action.unwrap_or("a permission")
    );
    let cure = "attach the driver's IAM policy (AmazonEBSCSIDriverPolicy, for EBS) to the role that its controller runs as";
    (why, Cure::unproven(cure))
}

pub(super) fn silent_controller(state: &State<'_>, driver: Option<&str>) -> (String, Cure) {
    let name = driver.map_or("the CSI driver".into(), |driver| format!("the driver {driver}"));
    match driver.and_then(|driver| state.stopped(Addon::CsiController(driver))) {
        Some(controller) => (
            format!("the controller of {name} is not running"),
            Cure::revive(&controller.metadata),
        ),
        None => (
            format!("the controller of {name} does not answer"),
            Cure::unproven(format!(
                "check that the controller of {name} is installed and runs, and read its log"
            )),
        ),
    }
}

fn refusal(error: &Evidence, claim: &Claim) -> (Option<String>, Cure) {
    use Sign::*;
    let class = claim
        .class()
        .map_or("its class".into(), |class| format!("the class {class}"));
    let signs = [
        KmsKey,
        NoCredentials,
        Denied,
        Quota,
        NoDiskCapacity,
        NoSuchZone,
        NoTopology,
        AccessMode,
        NoSnapshot,
        BadParameter,
    ];
    let (why, cure) = match error.first_of(&signs) {
        Some(Denied | NoCredentials) => {
            let (why, cure) = lacking_rights(error);
            return (Some(why), cure);
        }
        Some(KmsKey) => (
            "the driver cannot use the KMS key",
            format!("check the key of {class}, and let the driver's IAM role use it and grant it"),
        ),
        Some(Quota) => (
            "the account is at an EBS quota",
            "raise that quota in Service Quotas, or delete volumes that are not in use".into(),
        ),
        Some(NoDiskCapacity) => (
            "EC2 has no capacity for it in that zone",
            "wait for the driver to try again, or use a class with another volume type".into(),
        ),
        Some(NoSuchZone) => (
            "EC2 has no such zone, or no such volume type there",
            format!("check the zones and the type of {class}, and the node's zone label (`zonewise nodes`)"),
        ),
        Some(NoTopology) => (
            "the driver reports no zone for the node that would do",
            format!(
                "see that the driver runs on the node, and that the allowedTopologies of {class} use its keys"
            ),
        ),
        Some(AccessMode) => (
            "the driver does not offer its access mode",
            "create the claim again as ReadWriteOnce or, to share it, with a class such as EFS".into(),
        ),
        Some(NoSnapshot) => (
            "its dataSource is missing or not ready",
            "check the snapshot or claim that it is to be made from".into(),
        ),
        Some(_) => (
            "EC2 refuses its size or its class's parameters",
            format!("correct the claim, or create {class} again with other parameters"),
        ),
        None => {
            return (
                None,
                Cure::unproven("mend what the message names; the log of the driver's controller has more"),
            );
        }
    };
    (Some(why.into()), Cure::unproven(cure))
}

pub(super) fn observe(state: &State<'_>, pod: &Pod) -> Option<Observation> {
    let cluster = state.cluster;
    evidence::unbound_claims(cluster, pod).find_map(|claim| {
        let class = claim.class().and_then(|class| cluster.class(class));
        let driver = class.and_then(|class| class.driver());
        let event = evidence::provisioner_on(cluster, claim);
        let is_asked = claim.selected_node().is_some() || class.is_some_and(|class| !class.waits_for_pod());
        let is_stopped = driver.is_some_and(|driver| state.stopped(Addon::CsiController(driver)).is_some());
        // The scheduler waits ten minutes for a volume before it records a failure.
        let is_unanswered = event.is_some_and(|event| event.reason == "ExternalProvisioning")
            && evidence::scheduler_on(cluster, pod).is_some();
        let (why, cure) = match event.map(|event| (event.is_warning, Evidence::of_event(event))) {
            Some((true, error)) if !is_stopped => refusal(&error, claim),
            _ if is_asked && (is_stopped || is_unanswered) => {
                let (why, cure) = silent_controller(state, driver);
                (Some(why), cure)
            }
            _ => return None,
        };
        let symptom = Symptom::Provisioning {
            claim: claim.metadata.name.clone(),
            why: Why(why),
        };
        Some(Observation::new(symptom, event.map(Evidence::of_event)).cures([cure]))
    })
}
