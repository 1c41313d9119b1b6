//! The migration from format 1, whose records had their fields in a fixed order and without tags.
//!
//! It describes those records by itself and names none of today's types, so it holds however they
//! grow. A field's tag in format 2 is its place in the lists here, counted from 1.

use prost::Message;
use prost::encoding::decode_varint;
use serde::Deserialize;
use warpline_store::{Batch, Field, Garbled, Reader, Store, StoreError, Table, Writer, encode};

use self::Shape::{Bytes, List, Number, Optional, Record, Variants};
use super::{APPS, COMMANDS, CONFIGS, ENDED, HISTORY, LAUNCHES, META, NODES, RUNS, app_of_key};
use crate::default_job_name;
use crate::stored::save_last_number;

const PLAIN_LAUNCHES: Table = Table::new("launches");
const RESERVATIONS: Table = Table::new("reservations");
const HADOOP: Table = Table::new("hadoop");
const TOKENS: Table = Table::new("tokens");

/// Format 1 was postcard, whose integers are spelt as format 2 spells them.
enum Shape {
    Number,
    Bytes,
    Optional(&'static Shape),
    List(&'static Shape),
    Record(&'static [Shape]),
    /// Those after the first, which holds nothing.
    Variants(&'static [Shape]),
}

const SOME_NUMBER: Shape = Optional(&Number);
const SOME_TEXT: Shape = Optional(&Bytes);
const MAP: Shape = List(&Record(&[Bytes, Bytes]));
const AMOUNTS: Shape = List(&Record(&[Bytes, Bytes, Number]));
const RESOURCES: Shape = Record(&[Number, Number, AMOUNTS]);
const PAIR: Shape = Record(&[Number, Number]);
const ATTEMPT_ID: Shape = Record(&[PAIR, Number]);
const CONTAINER_ID: Shape = Record(&[ATTEMPT_ID, Number]);
const EXIT: Shape = Optional(&Record(&[Number, Number, SOME_TEXT]));

const LABELS: Shape = Record(&[List(&Record(&[Bytes, Number])), MAP]);
const NODE: Shape = Record(&[Number, SOME_NUMBER, Optional(&RESOURCES)]);
const BUNDLE: Shape =
    Record(&[Variants(&[Bytes, Bytes, Bytes]), List(&Record(&[Bytes, SOME_TEXT])), MAP]);
const VERSION: Shape = Record(&[Number, Bytes, Bytes, SOME_NUMBER, BUNDLE, Optional(&BUNDLE)]);

const USER: Shape = Record(&[Bytes, List(&Bytes)]);
const KIND: Shape =
    Variants(&[Record(&[RESOURCES, SOME_TEXT]), Record(&[Number, RESOURCES, Number, Number])]);
#[rustfmt::skip]
const SPEC: Shape = Record(&[
    Bytes, Bytes, List(&Bytes), USER, SOME_TEXT, SOME_TEXT, SOME_NUMBER, KIND, SOME_TEXT,
    SOME_NUMBER, SOME_NUMBER, Number, SOME_NUMBER,
]);
const MASTER: Shape = Optional(&Record(&[CONTAINER_ID, Bytes, Bytes, EXIT]));
const REGISTRATION: Shape = Optional(&Record(&[Bytes, Number, Bytes]));
const LOCALITY: Shape = Record(&[Number, Number, Number, Number, Number, Number]);
const GROUP: Shape = Record(&[RESOURCES, Number, Number, Number, Number, Number, Number, Number]);
#[rustfmt::skip]
const ATTEMPT: Shape = Record(&[
    ATTEMPT_ID, Number, Number, SOME_NUMBER, MASTER, REGISTRATION, Bytes, Number, SOME_NUMBER,
    SOME_NUMBER, LOCALITY, List(&GROUP),
]);
const PREEMPTED: Shape = Record(&[Number, Number, RESOURCES, RESOURCES]);
const RUN_COUNTS: Shape = Record(&[Number, Number, Number, Number, Number]);
#[rustfmt::skip]
const APP: Shape = Record(&[
    PAIR, SPEC, Bytes, Number, Number, SOME_NUMBER, Bytes, Number, SOME_NUMBER, SOME_NUMBER,
    SOME_NUMBER, List(&ATTEMPT), RESOURCES, PREEMPTED, RUN_COUNTS,
]);
const RUN: Shape =
    Record(&[Number, Number, Number, Number, CONTAINER_ID, Bytes, Number, SOME_NUMBER, EXIT]);
const FILE: Shape = Record(&[Bytes, Record(&[Bytes, Bytes, Bytes, Number, Number, SOME_TEXT])]);
#[rustfmt::skip]
const LAUNCH: Shape = Record(&[
    List(&Bytes), MAP, SOME_TEXT, SOME_NUMBER, List(&FILE), MAP, MAP, MAP, SOME_TEXT, SOME_TEXT, Bytes,
]);

const STAGE: Shape = Record(&[AMOUNTS, Number, Number, Number]);
const REQUEST: Shape = Record(&[Bytes, Number, Number, Number, SOME_NUMBER, Number, List(&STAGE)]);
const BLOCK: Shape = Record(&[Number, PAIR, Number, AMOUNTS]);
const RESERVATION: Shape = Record(&[
    PAIR,
    Bytes,
    Bytes,
    Number,
    REQUEST,
    List(&BLOCK),
    Optional(&Record(&[Number, Bytes])),
]);

/// Where a launch had the command and the time limit, and the way from an application to its job.
const COMMAND_TAG: u32 = 1;
const TIME_LIMIT_TAG: u32 = 4;
const JOB_PATH: [u32; 3] = [2, 8, 2];
const JOB_TIME_LIMIT_TAG: u32 = 5;
const NAME_PATH: [u32; 2] = [2, 1];
const DEFAULT_NAME_CHARS: usize = 60;

#[derive(Clone)]
enum Value {
    Number(u64),
    Bytes(Vec<u8>),
    Record(Vec<(u32, Value)>),
    /// The occurrences of one tag.
    Repeated(Vec<Value>),
}

impl Shape {
    fn read(&self, input: &mut &[u8]) -> Option<Value> {
        let mut number = || decode_varint(input).ok();
        Some(match self {
            Number => Value::Number(number()?),
            Bytes => {
                let length = number()?.try_into().ok()?;
                Value::Bytes(input.split_off(..length)?.to_vec())
            }
            Optional(item) | List(item) => {
                Value::Repeated((0..number()?).map(|_| item.read(input)).collect::<Option<_>>()?)
            }
            Record(fields) => {
                let values = (1..).zip(*fields).map(|(tag, field)| Some((tag, field.read(input)?)));
                Value::Record(values.collect::<Option<_>>()?)
            }
            Variants(variants) => Value::Record(match u32::try_from(number()?).ok()? {
                0 => Vec::new(),
                tag => vec![(tag, variants.get(tag as usize - 1)?.read(input)?)],
            }),
        })
    }

    fn decode(&self, value: &[u8]) -> Option<Value> {
        let mut input = value.strip_prefix(&[1])?;
        self.read(&mut input).filter(|_| input.is_empty())
    }
}

impl Value {
    fn text(&self) -> Option<&str> {
        let Self::Bytes(bytes) = self else { return None };
        str::from_utf8(bytes).ok()
    }

    fn field(&mut self, wanted: u32) -> Option<&mut Self> {
        let Self::Record(fields) = self else { return None };
        fields.iter_mut().find_map(|(tag, value)| (*tag == wanted).then_some(value))
    }
}

impl Field<()> for Value {
    fn write(&self, tag: u32, out: &mut Writer<'_, ()>) {
        match self {
            Self::Number(number) => out.number(tag, *number),
            Self::Bytes(bytes) => out.bytes(tag, bytes),
            Self::Record(fields) => {
                out.record(tag, |out| fields.iter().for_each(|(tag, it)| it.write(*tag, out)));
            }
            Self::Repeated(items) => items.iter().for_each(|item| item.write(tag, out)),
        }
    }

    /// Tags do not say what shape a value has.
    fn read(_: u32, _: &mut Reader<'_, ()>) -> Result<Self, Garbled> {
        Err(Garbled)
    }
}

pub(crate) fn migrate(old: &Store, new: &Store) -> Result<(), StoreError> {
    let tables = [
        META,
        APPS,
        PLAIN_LAUNCHES,
        RUNS,
        HISTORY,
        ENDED,
        NODES,
        CONFIGS,
        RESERVATIONS,
        HADOOP,
        TOKENS,
    ];
    let damaged = |table: &str| {
        StoreError::damaged(old.dir(), format!("a record of its table `{table}` cannot be read"))
    };
    let is_known = |name: &&String| tables.iter().any(|table| table.name() == *name);
    if let Some(unknown) = old.summary().tables.keys().find(|name| !is_known(name)) {
        return Err(damaged(unknown));
    }
    for table in tables {
        new.write_all(old.scan(table).map(|record| {
            let (key, value) = record?;
            let launch = if table == APPS { old.get(PLAIN_LAUNCHES, &key)? } else { None };
            convert(table, &key, &value, launch).ok_or_else(|| damaged(table.name()))
        }))?;
    }
    // Numbers began again at each start. From now on they go on from the highest.
    let (mut highest, mut batch) = (0, Batch::new());
    for record in old.scan(APPS).chain(old.scan(ENDED)) {
        highest = highest.max(app_of_key(&record?.0).map_or(0, |id| id.sequence));
    }
    save_last_number(&mut batch, highest);
    new.write(batch)
}

fn convert(table: Table, key: &[u8], value: &[u8], launch: Option<Vec<u8>>) -> Option<Batch> {
    let mut batch = Batch::new();
    let plainly = |shape: Shape| Some(encode(&shape.decode(value)?, &()));
    let converted = match table.name() {
        "meta" if key == b"start" => plainly(PAIR)?,
        "meta" => plainly(LABELS)?,
        "apps" => {
            let mut app = APP.decode(value)?;
            amend_job(&mut app, &mut LAUNCH.decode(&launch?)?);
            encode(&app, &())
        }
        "launches" => plainly(LAUNCH)?,
        "runs" => plainly(RUN)?,
        "history" => {
            let mut entry = Record(&[APP, LAUNCH]).decode(value)?;
            let (mut app, mut launch) = (entry.field(1)?.clone(), entry.field(2)?.clone());
            amend_job(&mut app, &mut launch);
            let command =
                std::mem::replace(launch.field(COMMAND_TAG)?, Value::Repeated(Vec::new()));
            if matches!(&command, Value::Repeated(words) if !words.is_empty()) {
                batch.put(COMMANDS, key.get(8..)?, encode(&Value::Record(vec![(1, command)]), &()));
            }
            encode(&(app, launch), &())
        }
        "ended" => plainly(Number)?,
        "nodes" => plainly(NODE)?,
        "configs" => plainly(VERSION)?,
        "reservations" => plainly(RESERVATION)?,
        "hadoop" => signing_keys(value)?,
        _ => token(value)?,
    };
    batch.put(if table == PLAIN_LAUNCHES { LAUNCHES } else { table }, key, converted);
    Some(batch)
}

/// A job's time limit was part of its launch, and its default name was its command.
fn amend_job(app: &mut Value, launch: &mut Value) -> Option<()> {
    let Value::Record(job) = JOB_PATH.into_iter().try_fold(&mut *app, Value::field)? else {
        return None;
    };
    job.push((JOB_TIME_LIMIT_TAG, launch.field(TIME_LIMIT_TAG)?.clone()));

    // Everybody sees a name. The command stays, for those who may look into the job.
    let Value::Repeated(words) = launch.field(COMMAND_TAG)? else { return None };
    let words: Vec<&str> = words.iter().filter_map(Value::text).collect();
    let name = NAME_PATH.into_iter().try_fold(app, Value::field)?;
    if name.text()?.chars().eq(words.join(" ").chars().take(DEFAULT_NAME_CHARS)) {
        *name = Value::Bytes(default_job_name(words.first()?).into());
    }
    Some(())
}

/// Three rings, each a message with its length before it.
fn signing_keys(value: &[u8]) -> Option<Vec<u8>> {
    #[derive(Message)]
    struct Key {
        #[prost(int32, tag = 1)]
        id: i32,
        #[prost(bytes = "vec", tag = 2)]
        secret: Vec<u8>,
    }
    #[derive(Message)]
    struct Ring {
        #[prost(message, required, tag = 1)]
        current: Key,
        #[prost(message, optional, tag = 2)]
        next: Option<Key>,
        #[prost(uint64, tag = 3)]
        made: u64,
    }
    let mut input = value.strip_prefix(&[1])?;
    let mut ring = || {
        let Ring { current, next, made } = Ring::decode_length_delimited(&mut input).ok()?;
        Some(((current.id, current.secret), next.map(|key| (key.id, key.secret)), made))
    };
    Some(encode(&(ring()?, ring()?, ring()?), &()))
}

/// JSON.
fn token(value: &[u8]) -> Option<Vec<u8>> {
    #[derive(Deserialize)]
    struct Token {
        info: Info,
        sha256: String,
    }
    #[derive(Deserialize)]
    struct Info {
        id: String,
        user: String,
        groups: Option<Vec<String>>,
        admin: bool,
        created_at: u64,
        created_by: String,
        expires_at: Option<u64>,
    }
    warpline_store::records! { ();
        Token { 1 info, 2 sha256 }
        Info { 1 id, 2 user, 3 groups, 4 admin, 5 created_at, 6 created_by, 7 expires_at }
    }
    Some(encode(&serde_json::from_slice::<Token>(value).ok()?, &()))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// An application of this kind whose other fields are all zero, and its launch.
    fn name_after(kind: u8, name: &str, command: &[&str]) -> String {
        let text = |text: &str| [&[text.len() as u8], text.as_bytes()].concat();
        let app = [&[0, 0], &text(name)[..], &[0; 7], &[kind], &[0; 64]].concat();
        let words: Vec<u8> = command.iter().flat_map(|word| text(word)).collect();
        let launch = [&[command.len() as u8], &words[..], &[0; 16]].concat();
        let mut app = APP.read(&mut &app[..]).unwrap();
        amend_job(&mut app, &mut LAUNCH.read(&mut &launch[..]).unwrap());
        NAME_PATH.into_iter().try_fold(&mut app, Value::field).unwrap().text().unwrap().into()
    }

    #[test]
    fn a_job_that_was_named_by_its_command_is_named_by_its_program() {
        let (master, job, long) = (1, 2, "é".repeat(60));
        let command = ["/home/ada/env", "PASSWORD=x", "true"];
        assert_eq!(name_after(job, &command.join(" "), &command), "env");
        assert_eq!(name_after(job, &format!("sh {}", "é".repeat(57)), &["sh", &long]), "sh");
        assert_eq!(name_after(job, "A=b make", &["A=b make"]), "job");
        assert_eq!(name_after(job, "nightly load", &command), "nightly load");
        assert_eq!(name_after(master, "my master", &["my master"]), "my master");
    }

    #[test]
    fn signing_keys_keep_their_ids_and_secrets() {
        let id_of_minus_2 = b"\x08\xfe\xff\xff\xff\xff\xff\xff\xff\xff\x01";
        let rolling = [
            b"\x1a\x0a\x0e",
            &id_of_minus_2[..],
            b"\x12\x01a\x12\x05\x08\x07\x12\x01b\x18\x80\x01",
        ];
        let steady = b"\x07\x0a\x05\x08\x01\x12\x01c";
        let value = [&[1], &rolling.concat()[..], steady, steady].concat();
        let key = |id: i32, secret: u8| (id, vec![secret]);
        let steady = (key(1, b'c'), None::<(i32, Vec<u8>)>, 0u64);
        let rings = ((key(-2, b'a'), Some(key(7, b'b')), 128u64), steady.clone(), steady);
        assert_eq!(warpline_store::decode(&signing_keys(&value).unwrap(), &()), Ok(rings));
    }
}
