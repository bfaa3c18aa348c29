//! What allocations take of a node.

use serde::Serialize;

use super::{Allocation, Group, Lifecycle, Node, Task};
use crate::text;

const USUAL_CPU: i64 = 100;
const USUAL_MEMORY: i64 = 300;
const USUAL_DISK: u32 = 300;

/// Something that a node has only so much of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Resource {
    /// In MHz.
    Cpu,
    /// In MB.
    Memory,
    /// In MB.
    Disk,
    /// Whole cores.
    Cores,
    /// Against the client's `node_max_allocs`.
    Allocations,
}

/// An amount of each resource, in the order of [`Resource::ALL`].
pub type Amounts = [i64; 5];

impl Resource {
    pub const ALL: [Self; 5] = [
        Self::Cpu,
        Self::Memory,
        Self::Disk,
        Self::Cores,
        Self::Allocations,
    ];

    pub fn noun(self) -> &'static str {
        match self {
            Self::Cpu => "CPU",
            Self::Memory => "memory",
            Self::Disk => "disk",
            Self::Cores => "cores",
            Self::Allocations => "room for allocations",
        }
    }

    pub fn spell(self, amount: i64) -> String {
        match self {
            Self::Cpu => format!("{amount} MHz of CPU"),
            Self::Memory | Self::Disk => format!("{amount} MB of {}", self.noun()),
            Self::Cores => text::count(amount as usize, "core"),
            Self::Allocations => format!("room for {}", text::count(amount as usize, "allocation")),
        }
    }

    /// What the node has for allocations. `None` is no limit, or none that is known.
    pub fn capacity(self, node: &Node) -> Option<i64> {
        let (total, reserved) = (node.node_resources.as_ref()?, &node.reserved_resources);
        Some(match self {
            Self::Cpu => total.cpu.cpu_shares.saturating_sub(reserved.cpu.cpu_shares),
            Self::Memory => total.memory.megabytes.saturating_sub(reserved.memory.megabytes),
            Self::Disk => total.disk.megabytes.saturating_sub(reserved.disk.megabytes),
            Self::Cores => total
                .cpu
                .cores
                .iter()
                .filter(|core| !reserved.cpu.cores.contains(core))
                .count() as i64,
            Self::Allocations => Some(node.node_max_allocs).filter(|most| *most > 0)?,
        })
    }
}

/// The most that tasks take at any one time: some run only before the others, or after.
fn peak<'a>(tasks: impl Iterator<Item = (Option<&'a Lifecycle>, i64)>) -> i64 {
    let (mut before, mut during, mut after) = (0_i64, 0_i64, 0_i64);
    for (lifecycle, amount) in tasks {
        let hook = lifecycle.map_or("", |lifecycle| &lifecycle.hook);
        let is_sidecar = lifecycle.is_some_and(|lifecycle| lifecycle.sidecar);
        let add = |phase: &mut i64| *phase = phase.saturating_add(amount);
        match hook {
            "prestart" if is_sidecar => [&mut before, &mut during].into_iter().for_each(add),
            "prestart" => add(&mut before),
            "poststop" => add(&mut after),
            _ => add(&mut during),
        }
    }
    before.max(during).max(after)
}

/// `tasks` are the group's, with those that the server adds.
pub fn asked_by(group: &Group, tasks: &[Task]) -> Amounts {
    let or = |given: u32, usual: i64| if given == 0 { usual } else { given.into() };
    let peak = |amount: &dyn Fn(&Task) -> i64| {
        peak(tasks.iter().map(|task| (task.lifecycle.as_ref(), amount(task))))
    };
    [
        peak(&|task| {
            or(
                task.resources.cpu,
                if task.resources.cores == 0 { USUAL_CPU } else { 0 },
            )
        }),
        // The secrets folder is kept in memory.
        peak(&|task| or(task.resources.memory, USUAL_MEMORY) + i64::from(task.resources.secrets)),
        group.ephemeral_disk.megabytes.unwrap_or(USUAL_DISK).into(),
        tasks.iter().map(|task| i64::from(task.resources.cores)).sum(),
        1,
    ]
}

/// `None` where the input does not say.
pub fn held_by(allocation: &Allocation) -> Option<Amounts> {
    let resources = allocation.resources.as_ref()?;
    let lifecycle = |name| resources.task_lifecycles.get(name)?.as_ref();
    let tasks = || resources.tasks.iter().map(|(name, task)| (lifecycle(name), task));
    Some([
        peak(tasks().map(|(lifecycle, task)| (lifecycle, task.cpu.cpu_shares))),
        peak(tasks().map(|(lifecycle, task)| (lifecycle, task.memory.megabytes))),
        resources.shared.disk,
        tasks().map(|(_, task)| task.cpu.cores.len() as i64).sum(),
        1,
    ])
}
