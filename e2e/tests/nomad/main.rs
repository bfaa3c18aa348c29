//! `explain` and `segments` against real Nomad agents.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `ZONEWISE_NOMAD_JOBS` | How many jobs to generate |
//! | `ZONEWISE_NOMAD_SEED` | The seed of the clients and the jobs |

mod access;
mod agents;
mod agreement;
mod generate;
mod sandbox;
