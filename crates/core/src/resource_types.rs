//! The names and units of resource types.

use crate::{MEMORY, Megabytes, Rejected, Resources, VCORES};

/// One kind of resource, such as `yarn.io/gpu`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ResourceType {
    pub name: String,
    /// One of Hadoop's units (`m`, `k`, `M`, `Ki`, `Mi`, ...), or empty. Amounts are whole numbers of it.
    pub unit: String,
}

/// The cluster's resource types in index order: memory, vcores, then custom ones.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ResourceTypes(Vec<ResourceType>);

impl Default for ResourceTypes {
    fn default() -> Self {
        let built_in = [("memory-mb", "Mi"), ("vcores", "")];
        Self(
            built_in
                .map(|(name, unit)| ResourceType { name: name.into(), unit: unit.into() })
                .into(),
        )
    }
}

/// A unit's size as a fraction.
fn scale(unit: &str) -> Option<(u128, u128)> {
    let power =
        |units: &[&str]| units.iter().position(|&known| known == unit).map(|at| at as u32 + 1);
    if unit.is_empty() {
        return Some((1, 1));
    }
    power(&["k", "M", "G", "T", "P"])
        .map(|power| (1000u128.pow(power), 1))
        .or_else(|| power(&["Ki", "Mi", "Gi", "Ti", "Pi"]).map(|power| (1024u128.pow(power), 1)))
        .or_else(|| power(&["m", "u", "n", "p"]).map(|power| (1, 1000u128.pow(power))))
}

impl ResourceTypes {
    /// Appends a custom type and returns its index.
    pub fn add(&mut self, name: &str, unit: &str) -> Result<usize, Rejected> {
        if name.is_empty() || self.index(name).is_some() {
            return Err(Rejected::invalid(
                "resource type",
                format!("{name:?} is empty or already defined"),
            ));
        }
        if scale(unit).is_none() {
            return Err(Rejected::invalid(
                "resource type",
                format!("{name} has the unknown unit {unit:?}"),
            ));
        }
        self.0.push(ResourceType { name: name.into(), unit: unit.into() });
        Ok(self.0.len() - 1)
    }

    /// The index of a type. `memory` is another name for `memory-mb`.
    pub fn index(&self, name: &str) -> Option<usize> {
        if name == "memory" {
            Some(MEMORY)
        } else {
            self.0.iter().position(|known| known.name == name)
        }
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn all(&self) -> &[ResourceType] {
        &self.0
    }

    pub fn name(&self, index: usize) -> &str {
        self.0.get(index).map_or("an unknown type", |known| &known.name)
    }

    /// Converts `amount` of `unit` to the unit of the type at `index`, rounding down.
    /// `None` if the type or the unit is unknown, or the result overflows.
    pub fn convert(&self, index: usize, amount: u64, unit: &str) -> Option<u64> {
        let ((from, from_divisor), (to, to_divisor)) =
            (scale(unit)?, scale(&self.0.get(index)?.unit)?);
        let scaled = u128::from(amount).checked_mul(from)?.checked_mul(to_divisor)?;
        (scaled / (from_divisor * to)).try_into().ok()
    }

    /// An amount in words: `2 GB`, `1 vcore`, `3 yarn.io/gpu`.
    pub fn describe_amount(&self, index: usize, amount: u64) -> String {
        match (index, self.0.get(index)) {
            (MEMORY, _) => Megabytes(amount).precise(),
            (VCORES, _) if amount == 1 => "1 vcore".into(),
            (_, known) => {
                format!("{amount}{} {}", known.map_or("", |known| &known.unit), self.name(index))
            }
        }
    }

    /// A vector in words: `2 GB, 2 vcores`. Custom types appear where they are not zero.
    pub fn describe(&self, resources: &Resources) -> String {
        let shown = (0..self.count()).filter(|&index| index <= VCORES || resources.get(index) > 0);
        shown
            .map(|index| self.describe_amount(index, resources.get(index)))
            .collect::<Vec<_>>()
            .join(", ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_convert_to_the_unit_of_their_type() {
        let mut types = ResourceTypes::default();
        let gpu = types.add("gpu", "m").unwrap();
        assert_eq!(types.convert(MEMORY, 2, "Gi"), Some(2048));
        assert_eq!(types.convert(MEMORY, 1, "G"), Some(953));
        assert_eq!(types.convert(gpu, 2, ""), Some(2000));
        assert_eq!(types.convert(gpu, u64::MAX, "P"), None);
        assert_eq!(types.convert(gpu, 1, "furlong"), None);
        assert!(types.add("gpu", "").is_err());
        assert_eq!(
            types.describe(&Resources::new(512, 1).with(gpu, 500)),
            "512 MB, 1 vcore, 500m gpu"
        );
    }
}
