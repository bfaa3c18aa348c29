//! Cuts a list's JSON into its items as the bytes arrive, so that no page is ever held whole.

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

/// The depth of the one array in a list's top level.
const ITEMS_DEPTH: usize = 2;

#[derive(Clone, Copy, Default)]
enum Lexer {
    #[default]
    Structure,
    Text,
    AfterBackslash,
}

#[derive(Default)]
pub struct Splitter {
    place: Lexer,
    depth: usize,
    in_items: bool,
    /// The list without its items.
    envelope: Vec<u8>,
    /// The start of an item that goes on in the next chunk.
    item: Vec<u8>,
}

impl Splitter {
    /// Adds the items that end in `chunk` to `items`.
    pub fn push(&mut self, chunk: &[u8], items: &mut Vec<Vec<u8>>) {
        // The bytes before `start` have been copied or dropped.
        let mut start = 0;
        let mut at = 0;
        while let Some(found) = self.next_bracket(chunk, at) {
            at = found + 1;
            if matches!(chunk[found], b'{' | b'[') {
                self.depth += 1;
                if self.depth == ITEMS_DEPTH && chunk[found] == b'[' {
                    self.envelope.extend_from_slice(&chunk[start..at]);
                    self.in_items = true;
                } else if self.in_items && self.depth == ITEMS_DEPTH + 1 {
                    start = found;
                }
                continue;
            }
            if self.in_items && self.depth == ITEMS_DEPTH + 1 {
                self.item.extend_from_slice(&chunk[start..at]);
                items.push(std::mem::take(&mut self.item));
            } else if self.in_items && self.depth == ITEMS_DEPTH {
                self.in_items = false;
                start = found;
            }
            self.depth = self.depth.saturating_sub(1);
        }
        if !self.in_items {
            self.envelope.extend_from_slice(&chunk[start..]);
        } else if self.depth > ITEMS_DEPTH {
            self.item.extend_from_slice(&chunk[start..]);
        }
    }

    /// The next bracket or brace that is not inside a string.
    fn next_bracket(&mut self, chunk: &[u8], mut at: usize) -> Option<usize> {
        while at < chunk.len() {
            match self.place {
                Lexer::AfterBackslash => self.place = Lexer::Text,
                Lexer::Text => {
                    at += memchr::memchr2(b'"', b'\\', &chunk[at..])?;
                    self.place = if chunk[at] == b'"' {
                        Lexer::Structure
                    } else {
                        Lexer::AfterBackslash
                    };
                }
                Lexer::Structure => match chunk[at] {
                    b'"' => self.place = Lexer::Text,
                    b'{' | b'[' | b'}' | b']' => return Some(at),
                    _ => {}
                },
            }
            at += 1;
        }
        None
    }

    /// The token for the next page, where it came before the items.
    pub fn early_token(&self) -> Option<String> {
        let closed = self.in_items.then(|| [&self.envelope[..], b"]}"].concat())?;
        serde_json::from_slice::<Envelope>(&closed).ok()?.token()
    }

    /// The token for the next page, if there is one. Fails unless a whole list has been seen.
    pub fn finish(&self) -> Result<Option<String>> {
        const NO_LIST: &str = "the reply is cut short, or is not a list";
        let envelope: Envelope = serde_json::from_slice(&self.envelope).ok().context(NO_LIST)?;
        ensure!(envelope.kind.ends_with("List"), NO_LIST);
        Ok(envelope.token())
    }
}

#[derive(Deserialize)]
struct Envelope {
    kind: String,
    #[serde(default)]
    metadata: Metadata,
}

#[derive(Default, Deserialize)]
struct Metadata {
    r#continue: Option<String>,
}

impl Envelope {
    fn token(self) -> Option<String> {
        self.metadata.r#continue.filter(|token| !token.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::Splitter;

    fn split(text: &[u8], chunk_size: usize) -> anyhow::Result<(Value, Option<String>)> {
        let mut splitter = Splitter::default();
        let mut items = Vec::new();
        for chunk in text.chunks(chunk_size) {
            splitter.push(chunk, &mut items);
        }
        let parsed = items
            .iter()
            .map(|item| serde_json::from_slice::<Value>(item).unwrap());
        Ok((parsed.collect(), splitter.finish()?))
    }

    fn list() -> Value {
        let items = json!([{"a": "]}\\", "b": [[], {"c": "\"{"}]}, {}, {"items": [{"é": null}]}]);
        json!({"apiVersion": "v1", "items": items, "kind": "PodList", "metadata": {"continue": "ne[xt"}})
    }

    #[test]
    fn items_are_the_same_wherever_the_chunks_end() {
        for text in [list().to_string(), format!("{:#}", list())] {
            for size in 1..=text.len() {
                let expected = (list()["items"].take(), Some("ne[xt".to_owned()));
                assert_eq!(
                    split(text.as_bytes(), size).unwrap(),
                    expected,
                    "chunks of {size}"
                );
            }
        }
    }

    #[test]
    fn a_token_that_comes_before_the_items_is_known_at_once() {
        let mut splitter = Splitter::default();
        splitter.push(
            br#"{"kind": "PodList", "metadata": {"continue": "next"}, "items": [{"a"#,
            &mut Vec::new(),
        );
        assert_eq!(splitter.early_token().as_deref(), Some("next"));
        assert!(splitter.finish().is_err());
    }

    #[test]
    fn a_reply_that_is_cut_short_or_no_list_is_an_error() {
        let text = list().to_string();
        for length in 0..text.len() {
            assert!(split(&text.as_bytes()[..length], 7).is_err(), "cut at {length}");
        }
        assert!(split(br#"{"kind": "Status"}"#, 7).is_err());
    }
}
