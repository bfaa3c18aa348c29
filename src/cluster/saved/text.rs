//! Opens saved JSON or YAML, within limits.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer};
use serde_saphyr::{DuplicateKeyPolicy, Spanned};

use super::logs::WithoutLogs;

/// `kubectl get -o json` makes about 3 GiB of the largest cluster that Kubernetes supports.
const MOST_BYTES: u64 = 8 << 30;
/// serde_json's own limit is the same.
const MOST_DEPTH: usize = 128;
const BUFFER_BYTES: usize = 64 << 10;
const MOST_ALIASES: usize = 2_000_000;
/// What aliases may expand to, in parser events. A large file gets one for every two bytes, if that is more.
const MOST_EXPANSION: usize = 1_000_000;
/// What aliases may add to the text of a file.
const MOST_ALIASED_BYTES: u64 = 256 << 20;
/// So much of a pipe is read ahead. If that is all of it, its size is known too.
const READ_AHEAD: u64 = 4 << 20;
/// More YAML than this is taken for a dump.
const LARGEST_MANIFEST: u64 = READ_AHEAD;
const IN_DOCUMENT: &str = ", in the document";
/// How both parsers give an error's place.
const AT_LINE: &str = " at line ";
const TOO_LARGE: &str = "it is larger than the limit of 8 GiB; `zonewise snapshot` writes a far smaller file";

pub struct Text {
    pub reader: BufReader<Box<dyn Read>>,
    /// In bytes. `None` for a long pipe.
    size: Option<u64>,
}

/// Fails past [`MOST_BYTES`], where `Read::take` would pretend that the input had ended.
struct Limited<R>(io::Take<R>);

impl<R: Read> Read for Limited<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.0.limit() == 0 {
            Err(io::Error::other(TOO_LARGE))
        } else {
            self.0.read(buffer)
        }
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
    let decoded = DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(Limited(bytes.take(MOST_BYTES + 1)));
    let mut text = WithoutLogs::new(BufReader::with_capacity(BUFFER_BYTES, decoded));
    // Readers hand out a little at a time, and the first fill has to show what the text is.
    let wanted = if size == 0 {
        READ_AHEAD
    } else {
        BUFFER_BYTES as u64
    };
    let mut start = Vec::new();
    let is_whole = (text.by_ref().take(wanted).read_to_end(&mut start)? as u64) < wanted;
    ensure!(!start.trim_ascii().is_empty() || !is_whole, "it is empty");
    ensure!(
        !start.iter().take(4096).any(|byte| *byte == 0),
        "it is not text: unpack it, or save it as UTF-8"
    );
    let size = (size > 0 || is_whole).then_some(size.max(start.len() as u64));
    Ok(Text {
        reader: BufReader::with_capacity(BUFFER_BYTES, Box::new(io::Cursor::new(start).chain(text))),
        size,
    })
}

/// Hands on each JSON value or YAML document in turn.
pub fn each_document<T: DeserializeOwned>(
    mut text: Text,
    mut take: impl FnMut(T) -> Result<()>,
) -> Result<()> {
    // YAML can read JSON too, but slowly, and not one value after another.
    if !matches!(
        text.reader.fill_buf()?.trim_ascii_start().first(),
        Some(b'{' | b'[')
    ) {
        // Of a key that is given twice, kubectl applies the later. For a struct's fields that takes a
        // quarter more time, which a dump is spared: only people and templates write a field twice.
        let duplicate_keys = match text.size {
            Some(..=LARGEST_MANIFEST) => DuplicateKeyPolicy::LastWins,
            _ => DuplicateKeyPolicy::PassThrough,
        };
        return yaml_documents(&mut text, duplicate_keys).try_for_each(|document| take(document?));
    }
    let explain = |error: serde_json::Error| match error.is_eof() {
        true => anyhow!("the file is cut short: {error}"),
        false => in_our_words(&error),
    };
    serde_json::Deserializer::from_reader(text.reader)
        .into_iter()
        .try_for_each(|document| take(document.map_err(explain)?))
}

/// The documents of a YAML stream.
pub fn yaml_documents<'a, T: DeserializeOwned + 'a>(
    text: &'a mut Text,
    duplicate_keys: DuplicateKeyPolicy,
) -> impl Iterator<Item = Result<T>> + 'a {
    let options = serde_saphyr::options! {
        // A snippet could show a pod's environment.
        with_snippet: false,
        duplicate_keys: duplicate_keys,
        strict_booleans: true,
        emit_comments: false,
        non_finite_float_policy: serde_saphyr::NonFiniteFloatPolicy::AsString,
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MOST_EXPANSION.max(text.size.unwrap_or(0) as usize / 2) },
        budget: serde_saphyr::budget! {
            max_reader_input_bytes: None,
            max_events: usize::MAX,
            max_nodes: usize::MAX,
            max_total_scalar_bytes: text.size.map_or(MOST_BYTES, |size| 2 * size + MOST_ALIASED_BYTES) as usize,
            max_depth: MOST_DEPTH,
            max_aliases: MOST_ALIASES,
            max_anchors: MOST_ALIASES,
            max_merge_keys: MOST_ALIASES,
            enforce_alias_anchor_ratio: false,
        },
    };
    serde_saphyr::read_with_options(&mut text.reader, options).map(|document| {
        document
            .map(|Placed(document)| document)
            .map_err(|error| in_our_words(&error))
    })
}

/// A YAML document whose every error has a line. The parser gives none to those about the document as a whole.
struct Placed<T>(T);

/// Holds an error that has no line until the document's own is known.
struct Unplaced<T>(Result<T, String>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Placed<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let document = Spanned::<Unplaced<T>>::deserialize(deserializer)?;
        let line = document.referenced.line();
        let place = |error| D::Error::custom(format_args!("{error}{IN_DOCUMENT}{AT_LINE}{line}"));
        document.value.0.map(Self).map_err(place)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Unplaced<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match T::deserialize(deserializer) {
            Err(error) if error.to_string().contains(AT_LINE) => Err(error),
            outcome => Ok(Self(outcome.map_err(|error| error.to_string()))),
        }
    }
}

/// A parser's message, reworded where it has only Rust's terms for a common slip.
fn in_our_words(error: &dyn std::fmt::Display) -> anyhow::Error {
    let message = without_values(error).to_string();
    let start = message.rfind(IN_DOCUMENT).or(message.rfind(AT_LINE));
    let place = start.map_or("", |start| &message[start..]);
    let wants = |types: &[&str]| {
        let is_wanted = |name: &&str| {
            message.contains(&format!("invalid {name}"))
                || message.contains(&format!("string, expected {name}"))
        };
        types.iter().any(is_wanted)
    };
    let repeated = message
        .split_once("duplicate mapping key: ")
        .map(|(_, rest)| rest.split([',', ' ']).next().unwrap_or_default());
    let repeated = repeated.or_else(|| message.split_once("duplicate field `")?.1.split('`').next());
    match repeated {
        Some(key @ ("apiVersion" | "kind" | "items" | "metadata" | "spec")) => {
            anyhow!(
                "`{key}` comes twice{place}. If two manifests or two dumps were appended, put a line with `---` between them"
            )
        }
        Some(key) => anyhow!("`{key}` comes twice{place}"),
        None if wants(&["i64", "u64", "u32", "u16", "usize"]) => {
            let subject = message.split_once("invalid ").map_or("", |(subject, _)| subject);
            anyhow!("{subject}a whole number is needed{place}, written without quotes")
        }
        None if message.contains("ScalarBytes") => {
            anyhow!("its aliases add more than the limit of 256 MiB of text{place}")
        }
        None => anyhow!(message),
    }
}

/// serde quotes a value of the wrong type, and that value may be a secret.
pub fn without_values(error: &dyn std::fmt::Display) -> anyhow::Error {
    let message = error.to_string();
    let quoted = message.find("invalid type: ").and_then(|start| {
        let end = message.rfind(", expected ").filter(|end| *end > start)?;
        Some(start + message[start..end].find(['"', '`'])?..end)
    });
    match quoted {
        Some(value) => anyhow!("{}{}", message[..value.start].trim_end(), &message[value.end..]),
        None => anyhow!(message),
    }
}
