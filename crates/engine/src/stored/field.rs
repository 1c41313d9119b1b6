//! How values are spelt in a record: as postcard spells them, but for resources, which go by name.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use warpline_config::Bundle;
use warpline_core::{ResourceTypes, Resources, VCORES};

pub(crate) struct Writer<'a> {
    pub(super) bytes: Vec<u8>,
    pub(super) types: &'a ResourceTypes,
}

impl Writer<'_> {
    pub(super) fn plain(&mut self, value: &(impl Serialize + ?Sized)) {
        postcard::to_io(value, &mut self.bytes).expect("plain data can be written to memory");
    }

    fn sequence<'a, T: Field + 'a>(&mut self, items: impl ExactSizeIterator<Item = &'a T>) {
        self.plain(&items.len());
        items.for_each(|item| item.write(self));
    }
}

pub(crate) struct Reader<'a> {
    pub(super) bytes: &'a [u8],
    pub(super) types: &'a ResourceTypes,
    pub(super) lost_types: &'a mut BTreeSet<String>,
}

impl<'a> Reader<'a> {
    pub(super) fn plain<T: Deserialize<'a>>(&mut self) -> Option<T> {
        let (value, rest) = postcard::take_from_bytes(self.bytes).ok()?;
        self.bytes = rest;
        Some(value)
    }

    fn sequence<T: Field, C: FromIterator<T>>(&mut self) -> Option<C> {
        (0..self.plain::<usize>()?).map(|_| T::read(self)).collect()
    }
}

pub(crate) trait Field: Sized {
    fn write(&self, out: &mut Writer<'_>);
    fn read(input: &mut Reader<'_>) -> Option<Self>;
}

macro_rules! plain {
    ($($type:ty),*) => {$(
        impl Field for $type {
            fn write(&self, out: &mut Writer<'_>) {
                out.plain(self);
            }

            fn read(input: &mut Reader<'_>) -> Option<Self> {
                input.plain()
            }
        }
    )*};
}

plain!(bool, i32, i64, u32, u64, String, Arc<str>, Vec<u8>, Bundle);

impl<T: Field> Field for Option<T> {
    fn write(&self, out: &mut Writer<'_>) {
        out.sequence(self.iter());
    }

    fn read(input: &mut Reader<'_>) -> Option<Self> {
        Some(if input.plain()? { Some(T::read(input)?) } else { None })
    }
}

impl<T: Field> Field for Vec<T> {
    fn write(&self, out: &mut Writer<'_>) {
        out.sequence(self.iter());
    }

    fn read(input: &mut Reader<'_>) -> Option<Self> {
        input.sequence()
    }
}

impl<T: Field> Field for Arc<[T]> {
    fn write(&self, out: &mut Writer<'_>) {
        out.sequence(self.iter());
    }

    fn read(input: &mut Reader<'_>) -> Option<Self> {
        input.sequence()
    }
}

impl<T: Field> Field for Arc<T> {
    fn write(&self, out: &mut Writer<'_>) {
        T::write(self, out);
    }

    fn read(input: &mut Reader<'_>) -> Option<Self> {
        T::read(input).map(Arc::new)
    }
}

impl<A: Field, B: Field> Field for (A, B) {
    fn write(&self, out: &mut Writer<'_>) {
        self.0.write(out);
        self.1.write(out);
    }

    fn read(input: &mut Reader<'_>) -> Option<Self> {
        Some((A::read(input)?, B::read(input)?))
    }
}

impl<T: Field> Field for BTreeMap<String, T> {
    fn write(&self, out: &mut Writer<'_>) {
        out.plain(&self.len());
        for (key, value) in self {
            key.write(out);
            value.write(out);
        }
    }

    fn read(input: &mut Reader<'_>) -> Option<Self> {
        input.sequence::<(String, T), _>()
    }
}

impl Field for Resources {
    fn write(&self, out: &mut Writer<'_>) {
        let types = out.types.all();
        let custom: Vec<(&str, &str, u64)> = (self.iter().filter(|&(index, _)| index > VCORES))
            .filter_map(|(index, amount)| {
                Some((&*types.get(index)?.name, &*types[index].unit, amount))
            })
            .collect();
        out.plain(&(self.memory(), self.vcores(), custom));
    }

    fn read(input: &mut Reader<'_>) -> Option<Self> {
        let (memory, vcores, custom): (u64, u64, Vec<(&str, &str, u64)>) = input.plain()?;
        let mut resources = Self::new(memory, vcores);
        for (name, unit, amount) in custom {
            match input.types.index(name) {
                Some(index) => {
                    let converted = input.types.convert(index, amount, unit);
                    resources.set(index, converted.unwrap_or(Self::UNLIMITED));
                }
                None => drop(input.lost_types.insert(name.to_owned())),
            }
        }
        Some(resources)
    }
}
