//! What to write to the ConfigMap next.

use std::time::{Duration, Instant};

use zonewise_model::state::{ControllerState, StateError};
use zonewise_model::{Style, ZoneTable};

/// A second controller with another table must not start a tight loop of rewrites.
const REWRITE_PAUSE: Duration = Duration::from_secs(5);

/// What the ConfigMap holds, and what outlives its being deleted or damaged.
#[derive(Debug, Default)]
pub struct Memory {
    /// `None` where there is no ConfigMap.
    stored: Option<Result<ControllerState, StateError>>,
    remembered: ControllerState,
    last_write: Option<(ZoneTable, Instant)>,
}

/// What the controller wants stored.
#[derive(Debug, Default)]
pub struct Wish {
    /// `None` until every account has answered.
    pub zones: Option<ZoneTable>,
    /// The style that a switch has just chosen.
    pub style: Option<Style>,
    /// Whether the ConfigMap should exist even with nothing in it.
    pub must_exist: bool,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Obstacle {
    #[error("{0}")]
    Format(StateError),
    #[error("another writer keeps changing its zone table")]
    OtherWriter,
}

impl Memory {
    pub fn style(&self) -> Option<Style> {
        self.remembered.style
    }

    /// Takes note of what was read. Gives its fault, if that is news.
    pub fn observe(&mut self, stored: Option<Result<ControllerState, StateError>>) -> Option<StateError> {
        let style = match &stored {
            Some(Ok(state)) => {
                self.remembered.zones = state.zones.clone();
                state.style
            }
            Some(Err(StateError::Damaged { style, .. })) => *style,
            Some(Err(StateError::Newer(_))) | None => None,
        };
        self.remembered.style = style.or(self.remembered.style);
        let is_news = self.stored != stored;
        self.stored = stored;
        self.stored.clone()?.err().filter(|_| is_news)
    }

    /// The state to write, unless it is there already.
    pub fn next_write(&self, wish: Wish, now: Instant) -> Result<Option<ControllerState>, Obstacle> {
        let wanted = ControllerState {
            zones: wish.zones.unwrap_or_else(|| self.remembered.zones.clone()),
            style: wish.style.or(self.remembered.style),
        };
        let just_wrote_these_zones = self
            .last_write
            .as_ref()
            .is_some_and(|(zones, at)| *zones == wanted.zones && now < *at + REWRITE_PAUSE);
        match &self.stored {
            Some(Err(newer @ StateError::Newer(_))) if wish.style.is_some() => {
                Err(Obstacle::Format(newer.clone()))
            }
            Some(Err(StateError::Newer(_))) => Ok(None),
            Some(Ok(stored)) if *stored == wanted => Ok(None),
            Some(Ok(stored)) if stored.style == wanted.style && just_wrote_these_zones => {
                Err(Obstacle::OtherWriter)
            }
            None | Some(Err(_)) if wanted == ControllerState::default() && !wish.must_exist => Ok(None),
            _ => Ok(Some(wanted)),
        }
    }

    pub fn record_write(&mut self, state: ControllerState, now: Instant) {
        self.last_write = Some((state.zones.clone(), now));
        self.observe(Some(Ok(state)));
    }
}

#[cfg(test)]
mod tests {
    use zonewise_model::Zone;

    use super::*;

    fn state(id: &str, style: Option<Style>) -> ControllerState {
        ControllerState {
            zones: ZoneTable::from_iter([Zone::new("us-east-1a", id)]),
            style,
        }
    }

    #[test]
    fn a_deleted_or_damaged_config_map_is_written_again_with_its_style() {
        let switched = state("use1-az6", Some(Style::Id));
        let damaged = StateError::Damaged {
            key: "style",
            style: None,
        };
        for stored in [
            None,
            Some(Err(damaged.clone())),
            Some(Ok(state("use1-az6", None))),
        ] {
            let mut memory = Memory::default();
            memory.observe(Some(Ok(switched.clone())));
            assert_eq!(memory.next_write(Wish::default(), Instant::now()), Ok(None));
            assert_eq!(
                memory.observe(stored.clone()),
                stored.clone().and_then(Result::err)
            );
            assert_eq!(memory.observe(stored), None, "a fault is news once");
            assert_eq!(
                memory.next_write(Wish::default(), Instant::now()),
                Ok(Some(switched.clone()))
            );
        }
    }

    #[test]
    fn a_newer_format_is_left_alone_and_holds_a_switch() {
        let mut memory = Memory::default();
        memory.observe(Some(Err(StateError::Newer(2))));
        let table = Wish {
            zones: Some(state("use1-az6", None).zones),
            ..Wish::default()
        };
        assert_eq!(memory.next_write(table, Instant::now()), Ok(None));
        let switch = Wish {
            style: Some(Style::Id),
            ..Wish::default()
        };
        assert_eq!(
            memory.next_write(switch, Instant::now()),
            Err(Obstacle::Format(StateError::Newer(2)))
        );
    }

    #[test]
    fn another_writers_table_is_replaced_only_after_a_pause() {
        let ours = state("use1-az6", None);
        let wish = || Wish {
            zones: Some(ours.zones.clone()),
            ..Wish::default()
        };
        let now = Instant::now();
        let mut memory = Memory::default();
        memory.record_write(ours.clone(), now);
        memory.observe(Some(Ok(state("use1-az1", None))));
        assert_eq!(memory.next_write(wish(), now), Err(Obstacle::OtherWriter));
        assert_eq!(
            memory.next_write(wish(), now + REWRITE_PAUSE),
            Ok(Some(ours.clone()))
        );
    }
}
