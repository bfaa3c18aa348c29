//! Proof that a run asked about everything, and that the answers were not all "nowhere".

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use crate::generate::{Scenario, feature_names};
use crate::oracle::Verdict;

/// The words of each filter that the generated pods must make the scheduler use.
const REFUSALS: &[&str] = &[
    "were unschedulable",
    "untolerated taint",
    "didn't match Pod's node affinity/selector",
    "didn't have free ports",
    "Too many pods",
    "Insufficient cpu",
    "Insufficient memory",
    "Insufficient example.com/gpu",
    "didn't match PersistentVolume's node affinity",
    "no available volume zone",
    "didn't find available persistent volumes to bind",
    "exceed max volume count",
    "did not have enough free storage",
    "ReadWriteOncePod access mode",
    "unbound immediate PersistentVolumeClaims",
    "waiting for ephemeral volume controller",
    "didn't match pod topology spread constraints",
    "(missing required label)",
    "didn't match pod affinity rules",
    "didn't match pod anti-affinity rules",
    "didn't satisfy existing pods anti-affinity rules",
];

#[derive(Default)]
pub struct Coverage {
    all: Count,
    pod_features: BTreeMap<&'static str, Count>,
    surroundings: BTreeMap<&'static str, usize>,
    refusals: BTreeSet<&'static str>,
}

#[derive(Default)]
struct Count {
    pods: usize,
    fitting: usize,
}

impl Count {
    fn add(&mut self, verdict: &Verdict) {
        self.pods += 1;
        self.fitting += usize::from(!verdict.fits.is_empty());
    }
}

impl Coverage {
    pub fn add(&mut self, scenario: &Scenario, verdicts: &BTreeMap<String, Verdict>) {
        for feature in &scenario.surroundings {
            *self.surroundings.entry(feature).or_default() += 1;
        }
        for pod in &scenario.pending {
            let verdict = &verdicts[&pod.id()];
            self.all.add(verdict);
            for feature in &pod.features {
                self.pod_features.entry(feature).or_default().add(verdict);
            }
            self.refusals
                .extend(REFUSALS.iter().filter(|words| verdict.message.contains(*words)));
        }
    }

    pub fn assert_complete(&self) {
        let mut unused = feature_names();
        unused.retain(|name| !self.pod_features.contains_key(name) && !self.surroundings.contains_key(name));
        assert!(unused.is_empty(), "these features never occurred: {unused:?}");

        let unheard: Vec<_> = REFUSALS
            .iter()
            .filter(|words| !self.refusals.contains(*words))
            .collect();
        assert!(unheard.is_empty(), "the scheduler never said: {unheard:?}");

        let percent = self.all.fitting * 100 / self.all.pods;
        assert!(
            (40..=85).contains(&percent),
            "{percent}% of the pods fit somewhere, which tests one answer only"
        );
    }
}

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "{:>6} {:>6}  feature", "used", "fit")?;
        for (name, count) in &self.surroundings {
            writeln!(f, "{count:>6} {:>6}  {name}", "")?;
        }
        for (name, Count { pods, fitting }) in &self.pod_features {
            writeln!(f, "{pods:>6} {fitting:>6}  {name}")?;
        }
        let features = self.surroundings.len() + self.pod_features.len();
        write!(
            f,
            "{} pods, {} fit somewhere, {features} features",
            self.all.pods, self.all.fitting
        )
    }
}
