//! All that a run leaves to order and chance. It comes from a seed, so that a run can be played again.

use fastrand::Rng;

/// How the scheduler chooses among the nodes that fit.
#[derive(Clone, Copy, PartialEq)]
pub enum Choice {
    /// Much as its default scoring does.
    Likely,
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
}

impl Chance {
    /// The first three seeds are as unlike as can be, for a scenario so large that it gets no more.
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let choice = [Choice::Likely, Choice::Fullest, Choice::Any, Choice::Likely][seed as usize % 4];
        let pace = match seed {
            _ if seed.is_multiple_of(4) => 0,
            1 | 2 => seed as usize,
            _ => rng.usize(..3),
        };
        let pace = [Pace::NodeByNode, Pace::AllAtOnce, Pace::PodByPod][pace];
        Self { rng, choice, pace }
    }

    pub fn is_likely(&self) -> bool {
        self.choice == Choice::Likely && self.pace != Pace::PodByPod
    }
}
