//! Holds a value of a document until it is known what to make of it.

use std::io::{self, Write};

use serde::de::{DeserializeSeed, Error as _};
use serde::{Deserialize, Deserializer};

/// Far above what any object has before its `kind`.
pub(crate) const MOST_BYTES: usize = 256 << 20;

/// Far above any field that a person writes.
const MOST_BYTES_AS_VALUE: usize = 256 << 10;

/// A value as compact JSON. A `serde_json::Value` can take a hundred times the room.
pub(crate) struct Buffered(Vec<u8>);

/// Buffers a value of at most this many bytes.
pub(crate) struct UpTo(pub usize);

struct Limited {
    bytes: Vec<u8>,
    most: usize,
}

impl Write for Limited {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.bytes.len() + bytes.len() > self.most {
            return Err(io::Error::other("a field is larger than the limit"));
        }
        self.bytes.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for UpTo {
    type Value = Buffered;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Buffered, D::Error> {
        let mut json = serde_json::Serializer::new(Limited {
            bytes: Vec::new(),
            most: self.0,
        });
        serde_transcode::transcode(deserializer, &mut json).map_err(D::Error::custom)?;
        Ok(Buffered(json.into_inner().bytes))
    }
}

impl Buffered {
    /// An object with these fields.
    pub fn object<'a>(fields: impl IntoIterator<Item = (&'a str, &'a Self)>) -> Self {
        let field = |(key, value): (&str, &Self)| {
            [
                serde_json::Value::from(key).to_string().as_bytes(),
                b":",
                &value.0,
            ]
            .concat()
        };
        Self(
            [
                &b"{"[..],
                &fields.into_iter().map(field).collect::<Vec<_>>().join(&b','),
                b"}",
            ]
            .concat(),
        )
    }

    /// Of a key that is given twice, only the later stays.
    pub fn with_later_keys(self) -> Self {
        if self.len() > MOST_BYTES_AS_VALUE {
            return self;
        }
        self.parse::<serde_json::Value>()
            .map_or(self, |value| Self(value.to_string().into_bytes()))
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn starts_with(&self, byte: u8) -> bool {
        self.0.first() == Some(&byte)
    }

    pub fn parse<'a, T: Deserialize<'a>>(&'a self) -> Result<T, String> {
        serde_json::from_slice(&self.0).map_err(without_place)
    }

    /// For a caller that has a lifetime of its own to fit.
    pub fn replay<T>(
        &self,
        read: impl FnOnce(&mut serde_json::Deserializer<serde_json::de::IoRead<&[u8]>>) -> serde_json::Result<T>,
    ) -> Result<T, String> {
        read(&mut serde_json::Deserializer::from_reader(&self.0[..])).map_err(without_place)
    }
}

/// A place in the buffer would mean nothing to the file's owner.
fn without_place(error: serde_json::Error) -> String {
    let message = error.to_string();
    message
        .rsplit_once(" at line ")
        .map_or(message.as_str(), |(words, _)| words)
        .to_owned()
}
