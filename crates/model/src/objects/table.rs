//! Turns the table in `kind.rs` into `Kind`, `Object`, `Cluster` and all that is done for every kind.

use crate::{Meta, NodeMeta};

pub(crate) enum Scope {
    Cluster,
    Namespaced,
}

/// A field of `metadata` that is dropped unless the kind's row names it.
#[derive(PartialEq)]
pub(crate) enum Kept {
    /// Uids tie claims to pods and volumes, and tell one cluster from another.
    Uid,
    Labels,

    CreationTime,
    Generation,
}

/// What the table needs of an object's `metadata`. A node has a shape of its own.
pub(crate) trait Metadata {
    /// Namespace and name.
    fn key(&self) -> (&str, &str);

    fn common(&mut self) -> Option<&mut Meta>;
}

impl Metadata for Meta {
    fn key(&self) -> (&str, &str) {
        (&self.namespace, &self.name)
    }

    fn common(&mut self) -> Option<&mut Meta> {
        Some(self)
    }
}

impl Metadata for NodeMeta {
    fn key(&self) -> (&str, &str) {
        ("", &self.name)
    }

    fn common(&mut self) -> Option<&mut Meta> {
        None
    }
}

/// Sorts by `key`. Of an object that was read twice, the later copy stays.
pub(crate) fn sort<T>(objects: &mut Vec<T>, key: impl Fn(&T) -> (&str, &str)) {
    // A stable sort takes scratch space in proportion, and the API server's lists are nearly in order.
    if !objects.is_sorted_by(|a, b| key(a) < key(b)) {
        objects.reverse();
        objects.sort_by(|a, b| key(a).cmp(&key(b)));
        objects.dedup_by(|a, b| key(a) == key(b));
    }
}

macro_rules! kinds {
    (
        one_kind {$(
            $(#[$doc:meta])*
            $list:ident: $type:ty = $kind:ident($version:literal, $plural:literal, $scope:ident, [$($kept:ident),*]);
        )*}
        by_kind {$(
            $lists:ident: $shared_type:ident = [
                $($member:ident(
                    $member_version:literal, $member_plural:literal, $member_scope:ident, [$($member_kept:ident),*]
                ),)*
            ];
        )*}
    ) => {
        use super::table::{Kept, Metadata as _, Scope};

        /// The kinds of object that reports read.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[derive(serde::Serialize, serde::Deserialize)]
        pub enum Kind { $($kind,)* $($($member,)*)* }

        impl Kind {
            pub const ALL: &[Self] = &[$(Self::$kind,)* $($(Self::$member,)*)*];

            fn row(self) -> (&'static str, &'static str, &'static str, Scope) {
                match self {
                    $(Self::$kind => (stringify!($kind), $version, $plural, Scope::$scope),)*
                    $($(Self::$member => {
                        (stringify!($member), $member_version, $member_plural, Scope::$member_scope)
                    })*)*
                }
            }

            pub(crate) fn kept(self) -> &'static [Kept] {
                match self {
                    $(Self::$kind => &[$(Kept::$kept),*],)*
                    $($(Self::$member => &[$(Kept::$member_kept),*],)*)*
                }
            }

            pub fn name(self) -> &'static str {
                self.row().0
            }

            pub fn api_version(self) -> &'static str {
                self.row().1
            }

            /// The resource's name in URLs and RBAC rules.
            pub fn plural(self) -> &'static str {
                self.row().2
            }

            pub fn is_namespaced(self) -> bool {
                matches!(self.row().3, Scope::Namespaced)
            }
        }

        /// One object of any kind that reports read.
        #[derive(Clone, Debug)]
        pub enum Object { $($kind($type),)* $($shared_type(Kind, $shared_type),)* }

        impl Object {
            /// Reads the body of an object whose kind is known.
            pub fn decode<'de, D: serde::Deserializer<'de>>(kind: Kind, body: D) -> Result<Self, D::Error> {
                Ok(match kind {
                    $(Kind::$kind => Self::$kind(serde::Deserialize::deserialize(body)?),)*
                    $($(Kind::$member)|* => Self::$shared_type(kind, serde::Deserialize::deserialize(body)?),)*
                })
            }

            pub fn kind(&self) -> Kind {
                match self {
                    $(Self::$kind(_) => Kind::$kind,)*
                    $(Self::$shared_type(kind, _) => *kind,)*
                }
            }

            /// `None` for a node, which has metadata of its own shape.
            pub fn metadata_mut(&mut self) -> Option<&mut Meta> {
                match self {
                    $(Self::$kind(object) => object.metadata.common(),)*
                    $(Self::$shared_type(_, object) => object.metadata.common(),)*
                }
            }
        }

        /// Everything that was read, each list sorted by namespace and name.
        ///
        /// It deserializes from one saved document: an object, a list or a snapshot. To read several,
        /// [`Cluster::merge`] them and then call [`Cluster::sort`].
        #[derive(Debug, Default)]
        pub struct Cluster {
            $($(#[$doc])* pub $list: Vec<$type>,)*
            $(pub $lists: std::collections::BTreeMap<Kind, Vec<$shared_type>>,)*
            pub custom: CustomResources,
            pub nomad: crate::nomad::Nomad,
            pub coverage: std::collections::BTreeMap<Kind, Coverage>,
            /// The namespace whose ConfigMap counts as the controller's, where someone has said so.
            pub controller_namespace: Option<crate::Str>,
            /// Set where some kinds could be listed only in this namespace.
            pub only_namespace: Option<crate::Str>,
            /// Whether reading came upon anything of a kind that is read, be it damaged.
            pub(crate) has_met_known_kind: bool,
            /// A fault that counts unless the document turns out to be a snapshot.
            pub(crate) pending_fault: Option<String>,
            /// When it was read from the API server. For a file, the newest moment that it mentions.
            pub clock: crate::Time,
            pub server_version: Option<crate::Version>,
            /// The oldest snapshot format in the input. An old one lacks the fields that came later.
            pub oldest_format: Option<u32>,
            /// Set where the switch's sieve dropped objects by this table.
            pub sifted_by: Option<crate::ZoneTable>,
            /// The objects that named no namespace, and were put in `default`.
            pub(crate) without_namespace: std::collections::BTreeSet<(Kind, crate::Str)>,
            /// The API version and the kind of objects that were neither read nor searched.
            pub(crate) passed_over: Vec<(crate::Str, crate::Str)>,
            /// How many lists and objects the input had, those of unknown kinds included.
            pub recognised: usize,
            pub(crate) shared: super::shared::Shared,
        }

        impl Cluster {
            pub(crate) fn push(&mut self, object: Object) {
                match object {
                    $(Object::$kind(object) => self.$list.push(object),)*
                    $(Object::$shared_type(kind, object) => self.$lists.entry(kind).or_default().push(object),)*
                }
            }

            /// Empties every list into `take`.
            pub(crate) fn drain(&mut self, mut take: impl FnMut(Object)) {
                $(for object in std::mem::take(&mut self.$list) {
                    take(Object::$kind(object));
                })*
                $(for (kind, objects) in std::mem::take(&mut self.$lists) {
                    for object in objects {
                        take(Object::$shared_type(kind, object));
                    }
                })*
            }

            pub(crate) fn sort_lists(&mut self) {
                $(super::table::sort(&mut self.$list, |object| object.metadata.key());)*
                $(for objects in self.$lists.values_mut() {
                    super::table::sort(objects, |object| object.metadata.key());
                })*
            }

            pub(crate) fn write_lists<S: serde::ser::SerializeSeq>(&self, items: &mut S) -> Result<(), S::Error> {
                $(crate::input::snapshot::write(items, Kind::$kind, &self.$list)?;)*
                $(for (kind, objects) in &self.$lists {
                    crate::input::snapshot::write(items, *kind, objects)?;
                })*
                Ok(())
            }
        }
    };
}
pub(crate) use kinds;
