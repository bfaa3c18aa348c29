//! Streams saved documents into a [`Cluster`], one object at a time and in any key order.

use std::fmt;

use serde::de::value::{MapAccessDeserializer, StrDeserializer};
use serde::de::{self, DeserializeSeed, Error as _, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::buffered::{self, Buffered, UpTo};
use super::snapshot::{self, Header};
use super::validate;
use crate::{Cluster, Coverage, CustomKind, Kind, Object, Str, nomad};

/// What an object's API version and kind make it.
#[derive(Clone)]
enum Type {
    Known(Kind),
    Custom(CustomKind),
    /// With its API version and its kind.
    PassedOver(Str, Str),
}

impl Type {
    fn of(api_version: Option<&str>, name: &str) -> Self {
        let custom = || {
            Some(Self::Custom(
                CustomKind::searched(api_version?, name)?.with_effect(),
            ))
        };
        Kind::identify(api_version, name)
            .map(Self::Known)
            .or_else(custom)
            .unwrap_or_else(|| Self::PassedOver(api_version.unwrap_or_default().into(), name.into()))
    }
}

/// Reads one saved document into a cluster: an object, a list, or what Nomad prints.
/// No API server may have checked it, so invalid objects are errors.
pub(crate) struct Decoder<'a> {
    cluster: &'a mut Cluster,
    /// The type that a typed list gives its items.
    listed_kind: Option<Type>,
    /// Set within a list: items, as JSON, that must wait for the list to name their kind.
    waiting: Option<&'a mut Vec<Buffered>>,
}

impl<'a> Decoder<'a> {
    pub fn read<'de, D: Deserializer<'de>>(cluster: &'a mut Cluster, document: D) -> Result<(), D::Error> {
        Decoder {
            cluster,
            listed_kind: None,
            waiting: None,
        }
        .deserialize(document)?;
        cluster.migrate();
        match cluster.pending_fault.take() {
            Some(fault) if cluster.oldest_format.is_none() => Err(D::Error::custom(fault)),
            _ => Ok(()),
        }
    }

    fn nested<'b>(
        &'b mut self,
        listed_kind: Option<Type>,
        waiting: Option<&'b mut Vec<Buffered>>,
    ) -> Decoder<'b> {
        Decoder {
            cluster: self.cluster,
            listed_kind,
            waiting,
        }
    }

    fn object<'de, D: Deserializer<'de>>(&mut self, kind: Type, body: D) -> Result<(), D::Error> {
        self.cluster.recognised += 1;
        match kind {
            Type::Known(kind) => {
                // Other programs' ConfigMaps are dropped, so damage to one is no loss.
                self.cluster.has_met_known_kind |= kind != Kind::ConfigMap;
                let mut object = Object::decode(kind, body)?;
                let fault = validate::object(&mut object).map_err(D::Error::custom)?;
                self.cluster.pending_fault = self.cluster.pending_fault.take().or(fault);
                self.cluster.add(object);
            }
            Type::Custom(kind) => self.cluster.custom.add(kind.decode(body)?),
            Type::PassedOver(api_version, kind) => {
                IgnoredAny::deserialize(body)?;
                self.cluster.passed_over.push((api_version, kind));
            }
        }
        Ok(())
    }

    fn end_list(&mut self, head: Head, waiting: Vec<Buffered>) -> Result<(), String> {
        if head.kind.is_none() {
            return Err("this list ends before its `kind`: the file is probably cut short".into());
        }
        self.cluster.recognised += 1;
        let listed_kind = head.listed_kind();
        if let Some(Type::Known(kind)) = listed_kind {
            self.cluster.cover(kind, Coverage::Some);
        }
        for (index, item) in waiting.into_iter().enumerate() {
            let kind = listed_kind.clone().ok_or("an item of this list has no `kind`")?;
            item.replay(|body| self.object(kind, body))
                .map_err(|error| format!("items[{index}]: {error}"))?;
        }
        let Some((_, header)) = head
            .early
            .into_iter()
            .find(|(key, _)| key == snapshot::HEADER_FIELD)
        else {
            return Ok(());
        };
        self.cluster.has_met_known_kind = true;
        if let Ok(Versioned { version }) = header.parse()
            && version > snapshot::VERSION.into()
        {
            return Err(format!(
                "this snapshot has format version {version}: upgrade zonewise to read it"
            ));
        }
        let header: Header = header
            .parse()
            .map_err(|error| format!("the snapshot's header is damaged: {error}"))?;
        header.apply_to(self.cluster);
        Ok(())
    }

    /// An object that has ended without saying both its kind and its API version.
    fn end_object(mut self, head: Head) -> Result<(), String> {
        let body = || Buffered::object(head.early.iter().map(|(key, value)| (key.as_str(), value)));
        let has = |field: &str| head.early.iter().any(|(key, _)| key == field);
        match (&head.kind, self.waiting.as_mut()) {
            (Some(name), _) => {
                let kind = Type::of(head.api_version.as_deref(), name);
                body().replay(|body| self.object(kind, body))
            }
            (None, Some(waiting)) => {
                self.cluster.has_met_known_kind |= has("metadata") && has("spec");
                waiting.push(body());
                Ok(())
            }
            // Helm's Chart.yaml, which folders of manifests often have, has an API version and a name.
            (None, None) if head.api_version.is_some() && !has("name") => {
                Err("this object has no `kind`: the file is probably cut short".into())
            }
            (None, None)
                if !has("ID")
                    && let Some((_, job)) = head
                        .early
                        .iter()
                        .find(|(key, job)| key == "Job" && job.starts_with(b'{')) =>
            {
                job.replay(|job| self.nested(None, None).deserialize(job))
            }
            (None, None) => {
                self.cluster.recognised += usize::from(self.cluster.nomad.add(&head.early)?);
                Ok(())
            }
        }
    }
}

/// What has been read of an object while its kind is still unknown.
#[derive(Default)]
struct Head {
    api_version: Option<Str>,
    kind: Option<Str>,
    early: Vec<(Str, Buffered)>,
    early_bytes: usize,
}

#[derive(Deserialize)]
struct Versioned {
    version: u64,
}

impl Head {
    fn may_be_list(&self) -> bool {
        self.kind.as_ref().is_none_or(|kind| kind.ends_with("List"))
    }

    fn listed_kind(&self) -> Option<Type> {
        let name = self
            .kind
            .as_ref()?
            .strip_suffix("List")
            .filter(|name| !name.is_empty())?;
        Some(Type::of(self.api_version.as_deref(), name))
    }
}

impl<'de> DeserializeSeed<'de> for Decoder<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(mut self, deserializer: D) -> Result<(), D::Error> {
        match self.listed_kind.take() {
            Some(kind) => self.object(kind, deserializer),
            None => deserializer.deserialize_any(self),
        }
    }
}

impl<'de> Visitor<'de> for Decoder<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Kubernetes or Nomad objects, as JSON or YAML")
    }

    fn visit_unit<E: de::Error>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_str<E: de::Error>(self, _: &str) -> Result<(), E> {
        Err(E::custom(format_args!(
            "expected {}, but found plain text (a pasted command, or a colon with no plain space after it?)",
            &self as &dyn de::Expected
        )))
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<(), A::Error> {
        let (listed_kind, mut waiting) = (self.listed_kind.take(), self.waiting.take());
        while items
            .next_element_seed(self.nested(listed_kind.clone(), waiting.as_deref_mut()))?
            .is_some()
        {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<(), A::Error> {
        let (mut head, mut waiting) = (Head::default(), None);
        while let Some(key) = map.next_key_seed(Key {
            follows_type: head.api_version.is_some() && head.kind.is_some(),
        })? {
            match key.as_str() {
                "items" if waiting.is_some() => return Err(A::Error::duplicate_field("items")),
                "apiVersion" => head.api_version = map.next_value()?,
                "kind" => head.kind = map.next_value()?,
                "items" if head.may_be_list() => {
                    let listed_kind = head.api_version.as_ref().and(head.listed_kind());
                    map.next_value_seed(Items(
                        self.nested(listed_kind, Some(waiting.get_or_insert_default())),
                    ))?;
                }
                _ => {
                    self.cluster.has_met_known_kind |= nomad::TELLING_FIELDS.contains(&key.as_str());
                    let value =
                        map.next_value_seed(UpTo(buffered::MOST_BYTES.saturating_sub(head.early_bytes)))?;
                    head.early_bytes += key.len() + value.len();
                    head.early.push((key, value));
                }
            }
            if let (Some(api_version), Some(name), false) =
                (&head.api_version, &head.kind, head.may_be_list())
            {
                let kind = Type::of(Some(api_version), name);
                let body = Resumed {
                    early: head.early.into_iter(),
                    value: None,
                    rest: map,
                };
                return self.object(kind, MapAccessDeserializer::new(body));
            }
        }
        match waiting {
            Some(waiting) => self.end_list(head, waiting),
            None => self.end_object(head),
        }
        .map_err(A::Error::custom)
    }
}

/// A key of an object. A second type starts another object, with no `---` before it, and one of the two would be lost.
struct Key {
    follows_type: bool,
}

impl<'de> DeserializeSeed<'de> for Key {
    type Value = Str;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Str, D::Error> {
        let key = Str::deserialize(deserializer)?;
        match ["apiVersion", "kind"].into_iter().find(|field| *field == key) {
            Some(field) if self.follows_type => Err(D::Error::duplicate_field(field)),
            _ => Ok(key),
        }
    }
}

/// The `items` of a list.
struct Items<'a>(Decoder<'a>);

impl<'de> DeserializeSeed<'de> for Items<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self.0)
    }
}

/// An object's fields: first those that came before its kind, then the rest of the stream.
struct Resumed<A> {
    early: std::vec::IntoIter<(Str, Buffered)>,
    value: Option<(Str, Buffered)>,
    rest: A,
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for Resumed<A> {
    type Error = A::Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, A::Error> {
        self.value = self.early.next();
        let key = match &self.value {
            Some((key, _)) => key.clone(),
            None => match self.rest.next_key_seed(Key { follows_type: true })? {
                Some(key) => key,
                None => return Ok(None),
            },
        };
        seed.deserialize(StrDeserializer::new(&key)).map(Some)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, A::Error> {
        match self.value.take() {
            Some((key, value)) => value
                .with_later_keys()
                .replay(|value| seed.deserialize(value))
                .map_err(|error| A::Error::custom(format_args!("{key}: {error}"))),
            None => self.rest.next_value_seed(seed),
        }
    }
}

impl<'de> Deserialize<'de> for Cluster {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut cluster = Self::default();
        Decoder::read(&mut cluster, deserializer)?;
        cluster.sort();
        Ok(cluster)
    }
}

/// A document that has nothing of a kind that is read. It tells a stranger's file from a damaged one of ours.
pub struct Foreign;

impl Foreign {
    /// The error for any other document, even one that could not be read to its end.
    pub const IS_KNOWN: &str = "the document has a kind that zonewise reads";
}

impl<'de> Deserialize<'de> for Foreign {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut cluster = Cluster::default();
        let outcome = Decoder::read(&mut cluster, deserializer);
        if cluster.has_met_known_kind {
            Err(D::Error::custom(Self::IS_KNOWN))
        } else {
            outcome.map(|()| Self)
        }
    }
}
