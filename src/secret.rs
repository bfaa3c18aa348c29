//! Keeps credentials out of what is printed. Other programs' words can repeat what they were sent.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, Weak};

const MARK: &str = "[redacted]";
/// An echo may be cut short, wrapped or escaped, so any piece of a secret that is this long is hidden.
const PIECE: usize = 12;
/// A shorter secret is hidden only as a whole word: it could be a part of any other.
const SHORTEST_PIECE: usize = 8;

static KNOWN: Mutex<Vec<Weak<str>>> = Mutex::new(Vec::new());

/// Text that [`redact`] hides for as long as a copy of this lives.
#[derive(Clone, PartialEq)]
pub struct Secret(Arc<str>);

impl Secret {
    pub fn new(text: &str) -> Self {
        let text = Arc::from(text);
        let mut known = KNOWN.lock().expect("no holder panics");
        known.retain(|secret| secret.strong_count() > 0);
        known.push(Arc::downgrade(&text));
        Self(text)
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

/// `text`, with a mark in the place of each [`Secret`].
pub fn redact(text: &str) -> String {
    let mut is_hidden = vec![false; text.len()];
    let known = KNOWN.lock().expect("no holder panics").clone();
    for secret in known.iter().filter_map(Weak::upgrade) {
        hide(text.as_bytes(), &secret, &mut is_hidden);
    }
    let mut redacted = String::new();
    let mut was_hidden = false;
    for (at, c) in text.char_indices() {
        if !is_hidden[at] {
            redacted.push(c);
        } else if !was_hidden {
            redacted.push_str(MARK);
        }
        was_hidden = is_hidden[at];
    }
    redacted
}

fn hide(text: &[u8], secret: &str, is_hidden: &mut [bool]) {
    // Base64's padding says nothing, and is often escaped.
    let secret = secret.trim_end_matches('=').as_bytes();
    let length = secret.len().min(PIECE);
    if length == 0 {
        return;
    }
    let pieces: HashSet<&[u8]> = secret.windows(length).collect();
    for (start, window) in text.windows(length).enumerate() {
        let end = start + length;
        let neighbours = [text[..start].last(), text.get(end)];
        let is_in_a_word = neighbours.into_iter().flatten().any(u8::is_ascii_alphanumeric);
        if pieces.contains(window) && (length >= SHORTEST_PIECE || !is_in_a_word) {
            is_hidden[start..end].fill(true);
        }
    }
}

/// Standard error for a logger, which writes each record in one piece.
#[cfg(feature = "controller")]
pub struct RedactedStderr;

#[cfg(feature = "controller")]
impl std::io::Write for RedactedStderr {
    fn write(&mut self, record: &[u8]) -> std::io::Result<usize> {
        std::io::stderr().write_all(redact(&String::from_utf8_lossy(record)).as_bytes())?;
        Ok(record.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        std::io::stderr().flush()
    }
}

#[cfg(test)]
mod tests {
    use super::{Secret, redact};

    #[test]
    fn a_secret_is_hidden_however_it_is_echoed() {
        let _secret = Secret::new("Zm9yLXRoZS10ZXN0/b2YtcmVkYWN0aW9u==");
        for (echo, shown) in [
            ("é Zm9yLXRoZS10ZXN0/b2YtcmVkYWN0aW9u== é", "é [redacted]== é"),
            ("Bearer%20Zm9yLXRoZS10ZX...", "Bearer%20[redacted]..."),
            ("Zm9yLXRoZS10ZXN0%2Fb2YtcmVkYWN0aW9u", "[redacted]%2F[redacted]"),
            ("Zm9yLXRoZS10Z\nXN0/b2YtcmVkYWN0aW9u", "[redacted]\n[redacted]"),
        ] {
            assert_eq!(redact(echo), shown);
        }
    }

    #[test]
    fn a_short_secret_spares_other_words_and_is_forgotten_once_dropped() {
        let secrets = [Secret::new("orb"), Secret::new("")];
        assert_eq!(redact("forbidden: \"orb\""), "forbidden: \"[redacted]\"");
        drop(secrets);
        assert_eq!(redact("orb"), "orb");
    }
}
