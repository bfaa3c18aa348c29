//! Opens saved JSON or YAML, within limits.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::de::DeserializeOwned;

/// `kubectl get -o json` makes about 3 GiB of the largest cluster that Kubernetes supports.
const MOST_BYTES: u64 = 8 << 30;
/// serde_json's own limit is the same.
const MOST_DEPTH: usize = 128;
const MOST_ALIASES: usize = 2_000_000;
/// What aliases may expand to, in parser events. A large file gets one for every two bytes, if that is more.
const MOST_EXPANSION: usize = 1_000_000;
const TOO_LARGE: &str = "it is larger than the limit of 8 GiB; `zonewise snapshot` writes a far smaller file";

pub struct Text {
    pub reader: BufReader<Box<dyn Read>>,
    /// In bytes. Zero for a pipe.
    size: u64,
}

/// Fails past [`MOST_BYTES`], where `Read::take` would pretend that the input had ended.
struct Limited<R>(io::Take<R>);

impl<R: Read> Read for Limited<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.0.limit() == 0 { Err(io::Error::other(TOO_LARGE)) } else { self.0.read(buffer) }
    }
}

/// Opens a file, or standard input for `-`, as UTF-8.
pub fn open(path: &Path) -> Result<Text> {
    let (size, bytes): (u64, Box<dyn Read>) = if path == Path::new("-") {
        (0, Box::new(io::stdin()))
    } else {
        let file = File::open(path)?;
        (file.metadata()?.len(), Box::new(file))
    };
    ensure!(size <= MOST_BYTES, TOO_LARGE);
    let mut text = DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(Limited(bytes.take(MOST_BYTES + 1)));
    // The decoder hands out the bytes that it sniffed on their own, so the first fill is topped up here.
    let mut start = Vec::new();
    text.by_ref().take(4096).read_to_end(&mut start)?;
    ensure!(!start.trim_ascii().is_empty() || start.len() == 4096, "it is empty");
    ensure!(!start.contains(&0), "it is not text: unpack it, or save it as UTF-8");
    Ok(Text { reader: BufReader::with_capacity(1 << 16, Box::new(io::Cursor::new(start).chain(text))), size })
}

/// YAML can read JSON too, but slowly, and not one value after another.
pub fn is_json(text: &mut Text) -> Result<bool> {
    Ok(matches!(text.reader.fill_buf()?.trim_ascii_start().first(), Some(b'{' | b'[')))
}

/// The documents of a YAML stream.
pub fn yaml_documents<'a, T: DeserializeOwned + 'a>(
    text: &'a mut Text,
) -> impl Iterator<Item = Result<T>> + 'a {
    let options = serde_saphyr::options! {
        // A snippet could show a pod's environment.
        with_snippet: false,
        strict_booleans: true,
        emit_comments: false,
        non_finite_float_policy: serde_saphyr::NonFiniteFloatPolicy::AsString,
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MOST_EXPANSION.max(text.size as usize / 2) },
        budget: serde_saphyr::budget! {
            max_reader_input_bytes: None,
            max_events: usize::MAX,
            max_nodes: usize::MAX,
            max_total_scalar_bytes: MOST_BYTES as usize,
            max_depth: MOST_DEPTH,
            max_aliases: MOST_ALIASES,
            max_anchors: MOST_ALIASES,
            max_merge_keys: MOST_ALIASES,
            enforce_alias_anchor_ratio: false,
        },
    };
    serde_saphyr::read_with_options(&mut text.reader, options)
        .map(|document| document.map_err(|error| without_values(&error)))
}

/// serde quotes a value of the wrong type, and that value may be a secret.
pub fn without_values(error: &dyn std::fmt::Display) -> anyhow::Error {
    let message = error.to_string();
    let quoted = message.find("invalid type: ").and_then(|start| {
        let end = message.rfind(", expected ").filter(|end| *end > start)?;
        Some(start + message[start..end].find(['"', '`'])? - 1..end)
    });
    match quoted {
        Some(value) => anyhow!("{}{}", &message[..value.start], &message[value.end..]),
        None => anyhow!(message),
    }
}
