//! Resource types, and amounts of them: sizes, guarantees and maximums.

use warpline_core::{Amount, MEMORY, Quota, ResourceTypes, Resources, VCORES};

use crate::diagnostic::suggestion;
use crate::document::values::{expected, is_word, split_list, text};
use crate::document::{Section, Value};

/// The most resource types that a cluster may have.
const MAX_TYPES: usize = 256;

pub(super) struct Types {
    pub(super) all: ResourceTypes,
    /// By index. A type that is in use but no longer in the file keeps its index, yet may not be named.
    declared: Vec<bool>,
}

impl Types {
    /// Reads `[resources.NAME]`.
    pub(super) fn read(top: &Section, in_use: Option<&ResourceTypes>) -> Self {
        let all = in_use.cloned().unwrap_or_default();
        let mut types =
            Self { declared: (0..all.count()).map(|index| index <= VCORES).collect(), all };
        for (name, node) in top.named("resources") {
            let unit =
                Section::of("resource", node, top.report).get("unit", text).unwrap_or_default();
            top.report.accept(&node.origin, types.declare(name.trim(), &unit));
        }
        types
    }

    pub(super) fn declare(&mut self, name: &str, unit: &str) -> Result<usize, String> {
        if self.index(name).is_ok() {
            return Err(format!("`{name}` is already a resource type"));
        }
        if !name.starts_with(char::is_alphanumeric)
            || !name.chars().all(|c| c.is_alphanumeric() || "_-./".contains(c))
        {
            return Err(format!(
                "`{name}` is not a name for a resource type: use letters, digits and _ - . /"
            ));
        }
        let index = match self.all.index(name) {
            Some(index) if self.all.all()[index].unit == unit => index,
            Some(_) => {
                return Err(format!(
                    "`{name}` is in use with another unit; changing it takes a restart"
                ));
            }
            None if self.all.count() == MAX_TYPES => {
                return Err(format!("there may be {MAX_TYPES} resource types"));
            }
            None => self.all.add(name, unit).map_err(|refusal| refusal.to_string())?,
        };
        self.declared.resize(self.all.count(), false);
        self.declared[index] = true;
        Ok(index)
    }

    pub(super) fn index(&self, name: &str) -> Result<usize, String> {
        let name = name.trim();
        match name.to_lowercase().as_str() {
            "memory" | "memory-mb" | "memory_mb" => return Ok(MEMORY),
            "vcores" => return Ok(VCORES),
            _ => {}
        }
        self.all.index(name).filter(|index| self.declared[*index]).ok_or_else(|| {
            let known = self.all.all().iter().map(|known| known.name.as_str()).chain(["memory"]);
            let near = suggestion(name, known.filter(|known| *known != name));
            format!("`{name}` is not a resource type (custom ones are declared as [resources.NAME]){near}")
        })
    }

    /// A whole number of the type's own unit: `4`, or `"16G"` where the type has a size.
    pub(super) fn absolute(&self, index: usize, value: &Value) -> Result<u64, String> {
        let what = if index == MEMORY {
            "an amount of memory such as \"512M\" or \"16G\""
        } else {
            "a whole number"
        };
        let (number, unit) = number_and_suffix(value).ok_or_else(|| expected(what, value))?;
        let amount = number * self.unit_size(index, &unit).ok_or_else(|| expected(what, value))?;
        if amount < 0.0 {
            Err(format!("{number} is negative"))
        } else if amount > Resources::LARGEST as f64 {
            Err(format!("{number}{unit} is more than the largest amount, {}", Resources::LARGEST))
        } else if index != MEMORY && (amount - amount.round()).abs() > 1e-6 {
            Err(expected(what, value))
        } else {
            Ok(if index == MEMORY { amount.ceil() } else { amount.round() } as u64)
        }
    }

    /// How many of the type's own units make one `unit`.
    fn unit_size(&self, index: usize, unit: &str) -> Option<f64> {
        if unit.is_empty() {
            return Some(1.0);
        }
        if index == MEMORY {
            return warpline_core::memory_unit(unit);
        }
        const PRECISION: u64 = 1000;
        self.all
            .convert(index, PRECISION, unit)
            .filter(|size| *size > 0)
            .map(|size| size as f64 / PRECISION as f64)
    }

    /// A size: `base`, with the types that the value names replaced.
    pub(super) fn size(&self, base: &Resources) -> impl Fn(&Value) -> Result<Resources, String> {
        move |value| {
            let by_type = self.by_type(value)?.unwrap_or_else(|| vec![(MEMORY, value.clone())]);
            by_type.iter().try_fold(base.clone(), |size, (index, amount)| {
                Ok(size.with(*index, self.absolute(*index, amount)?))
            })
        }
    }

    pub(super) fn maximum(&self) -> impl Fn(&Value) -> Result<Quota, String> {
        move |value| {
            let max = self.quota()(value)?;
            let weighted = (0..self.all.count())
                .any(|index| matches!(max.get(index), Some(Amount::Weight(_))));
            if weighted { Err("a maximum cannot be a weight".to_owned()) } else { Ok(max) }
        }
    }

    /// A guarantee or a maximum.
    pub(super) fn quota(&self) -> impl Fn(&Value) -> Result<Quota, String> {
        move |value| {
            let Some(by_type) = self.by_type(value)? else {
                return match number_and_suffix(value) {
                    _ if is_word(value, "unlimited") => Ok(Quota::default()),
                    Some((0.0, suffix)) if suffix.is_empty() => {
                        Ok(Quota::uniform(Amount::OfCluster(0.0)))
                    }
                    Some((_, suffix)) if !suffix.is_empty() => {
                        Ok(match self.amount(MEMORY, value)? {
                            memory @ Amount::Absolute(_) => Quota::default().with(MEMORY, memory),
                            share => Quota::uniform(share),
                        })
                    }
                    _ => Err(expected(
                        "\"50%\", \"16G\" or a table such as { memory = \"16G\", vcores = 4 }",
                        value,
                    )),
                };
            };
            let mut limited = by_type.iter().filter(|(_, amount)| !is_word(amount, "unlimited"));
            limited.try_fold(Quota::default(), |quota, (index, amount)| {
                Ok(quota.with(*index, self.amount(*index, amount)?))
            })
        }
    }

    fn amount(&self, index: usize, value: &Value) -> Result<Amount, String> {
        let (number, suffix) = number_and_suffix(value).unwrap_or_default();
        let share = match suffix.to_lowercase().replace(' ', "").as_str() {
            "%" | "%ofcluster" => Amount::OfCluster(number / 100.0),
            "%ofparent" => Amount::OfParent(number / 100.0),
            "w" if number >= 0.0 => return Ok(Amount::Weight(number)),
            _ => return self.absolute(index, value).map(Amount::Absolute),
        };
        if (0.0..=100.0).contains(&number) {
            Ok(share)
        } else {
            Err(format!("{number}% is not from 0% to 100%"))
        }
    }

    /// The amounts of a table, or of text such as `memory=4G, vcores=2`. `None` for a single amount.
    fn by_type(&self, value: &Value) -> Result<Option<Vec<(usize, Value)>>, String> {
        let pairs: Vec<(&str, Value)> = match value {
            Value::Table(table) => table
                .entries
                .iter()
                .map(|(name, node)| (name.as_str(), node.value.clone()))
                .collect(),
            Value::Text(text) if text.contains('=') => split_list(text)
                .map(|pair| pair.split_once('=').map(|(name, amount)| (name, amount.into())))
                .collect::<Option<_>>()
                .ok_or_else(|| expected("name=amount pairs with commas between", value))?,
            _ => return Ok(None),
        };
        let mut by_type = Vec::new();
        for (name, amount) in pairs {
            let index = self.index(name)?;
            if by_type.iter().any(|(seen, _)| *seen == index) {
                return Err(format!("{} is named twice", self.all.name(index)));
            }
            by_type.push((index, amount));
        }
        Ok(Some(by_type))
    }
}

/// `"1.5 G"` is 1.5 and `G`.
fn number_and_suffix(value: &Value) -> Option<(f64, String)> {
    match value {
        Value::Integer(integer) => Some((*integer as f64, String::new())),
        Value::Float(float) => float.is_finite().then(|| (*float, String::new())),
        Value::Text(text) => {
            let text = text.trim();
            let end = text
                .find(|c: char| !c.is_ascii_digit() && !"+-.".contains(c))
                .unwrap_or(text.len());
            Some((
                text[..end].parse().ok().filter(|n: &f64| n.is_finite())?,
                text[end..].trim().to_owned(),
            ))
        }
        _ => None,
    }
}
