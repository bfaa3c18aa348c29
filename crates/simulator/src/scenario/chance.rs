//! All that a run leaves to order and chance. It comes from a seed, so that a run can be played again.

use fastrand::Rng;

/// How the scheduler chooses among the nodes that fit.
#[derive(Clone, Copy, PartialEq)]
pub enum Choice {
    /// Much as its default scoring does.
    Likely,
    /// The same, with room for what that scoring has and ours lacks.
    Noisy,
    Fullest,
    Any,
}

/// How many pods are evicted before the scheduler gets its turn.
#[derive(Clone, Copy, PartialEq)]
pub enum Pace {
    NodeByNode,
    AllAtOnce,
    PodByPod,
}

#[derive(Clone)]
pub struct Chance {
    pub rng: Rng,
    pub choice: Choice,
    pub pace: Pace,
    /// Whether what the input leaves open goes the less likely way: a webhook's conditions, a container's exit code.
    pub has_surprises: bool,
}

impl Chance {
    /// The first three seeds are as unlike as can be, for a scenario so large that it gets no more.
    pub fn new(seed: u64) -> Self {
        use Choice::{Any, Fullest, Likely, Noisy};
        let mut rng = Rng::with_seed(seed);
        let choice = [Likely, Fullest, Any, Likely, Noisy, Likely][seed as usize % 6];
        let pace = match seed {
            _ if seed.is_multiple_of(3) => 0,
            1 | 2 => seed as usize,
            _ => rng.usize(..3),
        };
        let pace = [Pace::NodeByNode, Pace::AllAtOnce, Pace::PodByPod][pace];
        Self {
            has_surprises: seed % 3 == 1,
            rng,
            choice,
            pace,
        }
    }

    pub fn is_likely(&self) -> bool {
        self.choice == Choice::Likely && self.pace != Pace::PodByPod && !self.has_surprises
    }

    /// Whether the real scheduler could choose so. The other runs only probe which counts rest on its choices.
    pub fn is_plausible(&self) -> bool {
        matches!(self.choice, Choice::Likely | Choice::Noisy)
    }
}
