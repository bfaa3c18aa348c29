//! The Kubernetes API's JSON conventions.

/// Declares structs that treat `null` as absent, as Kubernetes does, and leave empty fields out.
#[macro_export]
#[doc(hidden)]
macro_rules! __wire {
    ($($(#[$attribute:meta])* $visibility:vis struct $name:ident {
        $($(#[$field_attribute:meta])* $field_visibility:vis $field:ident: $type:ty,)*
    })*) => {$(
        #[derive(Clone, Debug, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
        #[serde(rename_all = "camelCase", expecting = "an object")]
        #[allow(missing_docs)]
        $(#[$attribute])*
        $visibility struct $name {$(
            $(#[$field_attribute])*
            #[serde(default, deserialize_with = "::zonewise_model::wire::or_default")]
            #[serde(skip_serializing_if = "::zonewise_model::wire::is_default")]
            $field_visibility $field: $type,
        )*}
    )*};
}
pub use __wire as wire;

// Inlined into every field of every format, this makes release builds minutes longer.
#[inline(never)]
pub fn or_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: serde::Deserializer<'de>,
    T: serde::Deserialize<'de> + Default,
{
    <Option<T> as serde::Deserialize>::deserialize(deserializer).map(Option::unwrap_or_default)
}

pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
