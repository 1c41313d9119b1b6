//! Node attributes as Hadoop spells them.

use warpline_core::{Attributes, CENTRAL_PREFIX};

use crate::messages::{AttributeKey, NodeAttribute};

impl AttributeKey {
    pub(crate) fn of(full_name: &str) -> Self {
        let (prefix, name) = full_name.split_once('/').unwrap_or((CENTRAL_PREFIX, full_name));
        Self { prefix: prefix.into(), name: name.into() }
    }

    /// Without a slash if the prefix is blank.
    pub(crate) fn full_name(&self) -> String {
        match self.prefix.trim() {
            "" => self.name.trim().into(),
            prefix => format!("{prefix}/{}", self.name.trim()),
        }
    }
}

pub(crate) fn read(wire: Vec<NodeAttribute>) -> Attributes {
    wire.into_iter().map(|attribute| (attribute.key.full_name(), attribute.value)).collect()
}

pub(crate) fn spell(attributes: &Attributes) -> Vec<NodeAttribute> {
    let spell = |(name, value): (&String, &String)| NodeAttribute {
        key: AttributeKey::of(name),
        value: value.clone(),
        ..NodeAttribute::default()
    };
    attributes.iter().map(spell).collect()
}
