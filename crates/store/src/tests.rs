use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use crate::stamp::Stamp;
use crate::{Batch, FORMAT, Store, StoreError, Table, folder, restore};

const APPS: Table = Table::new("apps");
const SECRETS: Table = Table::new("secret-apps");
const APP: Table = Table::new("app");

type Model = BTreeMap<Vec<u8>, Vec<u8>>;

fn put(store: &Store, table: Table, key: &str, value: &str) {
    let mut batch = Batch::new();
    batch.put(table, key, value);
    store.write(batch).unwrap();
}

fn contents(store: &Store) -> Model {
    store.scan(APPS).collect::<Result<_, _>>().unwrap()
}

/// Random puts, overwrites and deletes, some of them values of several parts.
fn churn(store: &Store, model: &mut Model, seed: u64, commits: usize) {
    let mut rng = fastrand::Rng::with_seed(seed);
    for _ in 0..commits {
        let mut batch = Batch::new();
        for _ in 0..rng.usize(1..5) {
            let key = vec![rng.u8(..60)];
            if rng.u8(..5) == 0 {
                batch.delete(APPS, &key);
                model.remove(&key);
            } else {
                let longest = if rng.u8(..30) == 0 { 100_000 } else { 300 };
                let mut value = vec![0; rng.usize(..longest)];
                rng.fill(&mut value);
                batch.put(APPS, &key, value.clone());
                model.insert(key, value);
            }
        }
        store.write(batch).unwrap();
    }
}

fn closed_store(dir: &Path) -> Model {
    let mut model = Model::new();
    churn(&Store::open(dir).unwrap(), &mut model, 7, 60);
    model
}

fn files(path: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    if path.is_dir() {
        fs::read_dir(path).unwrap().flat_map(|entry| files(&entry.unwrap().path())).collect()
    } else {
        BTreeMap::from([(path.to_owned(), fs::read(path).unwrap())])
    }
}

fn copy(from: &Path, to: &Path) {
    folder::copy_tree(from, to, &mut |from, to| fs::copy(from, to).map(drop)).unwrap();
}

/// Damages a copy of `original`, and returns whether it was refused.
fn whole_or_refused(
    original: &Path,
    model: &Model,
    file: &str,
    harm: impl Fn(&mut Vec<u8>),
) -> bool {
    let scratch = tempfile::tempdir().unwrap();
    let dir = scratch.path().join("store");
    copy(original, &dir);
    let mut bytes = fs::read(dir.join(file)).unwrap();
    harm(&mut bytes);
    fs::write(dir.join(file), bytes).unwrap();
    let before = files(&dir);
    match Store::open(&dir) {
        Ok(store) => {
            assert!(contents(&store) == *model, "{file}: opened with other contents");
            false
        }
        Err(error) => {
            assert!(matches!(error, StoreError::Damaged { .. }), "{file}: {error}");
            assert!(files(&dir) == before, "{file}: a refused store was changed");
            true
        }
    }
}

#[test]
fn what_was_written_is_there_after_each_reopening() {
    let dir = tempfile::tempdir().unwrap();
    let mut model = Model::new();
    for seed in 0..3 {
        let store = Store::open(&dir).unwrap();
        assert!(contents(&store) == model);
        churn(&store, &mut model, seed, 80);
        assert_eq!(store.verify().unwrap().records(), model.len() as u64);
    }
}

#[test]
fn tables_and_ranges_keep_to_their_own_keys() {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::open(&dir).unwrap();
    for key in ["a", "b", "c"] {
        put(&store, APP, key, "one");
        put(&store, APPS, key, "many");
    }
    let keys = |records: &mut dyn Iterator<Item = Result<(Vec<u8>, Vec<u8>), StoreError>>| {
        String::from_utf8(records.flat_map(|record| record.unwrap().0).collect()).unwrap()
    };
    assert_eq!(keys(&mut store.scan(APP)), "abc");
    assert_eq!(keys(&mut store.scan(APPS).rev()), "cba");
    assert_eq!(keys(&mut store.range(APP, "b"..)), "bc");
    assert_eq!(keys(&mut store.range(APPS, .."c").rev()), "ba");
    assert_eq!(store.get(APP, "b").unwrap().unwrap(), b"one");
    assert_eq!(store.get(APP, "d").unwrap(), None);
}

#[test]
fn a_huge_value_stays_out_of_sleds_unsynced_files() {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::open(&dir).unwrap();
    let value = "0123456789".repeat(1_000_000);
    put(&store, APPS, "big", &value);
    assert!(store.get(APPS, "big").unwrap().unwrap() == value.as_bytes());
    assert_eq!(fs::read_dir(dir.path().join("sled/blobs")).unwrap().count(), 0);
}

#[test]
fn batches_are_reported_in_order_and_closing_waits_for_them() {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::open(&dir).unwrap();
    let order = Arc::new(Mutex::new(Vec::new()));
    for number in 0..200u8 {
        let mut batch = Batch::new();
        if number % 3 > 0 {
            batch.put(APPS, "last", [number]);
        }
        let order = Arc::clone(&order);
        store.submit(batch, move |result| order.lock().unwrap().push(result.map(|()| number).ok()));
    }
    store.close();
    assert_eq!(*order.lock().unwrap(), (0..200).map(Some).collect::<Vec<_>>());
    assert!(matches!(store.write(Batch::new()), Err(StoreError::Closed)));
    assert_eq!(Store::open(&dir).unwrap().get(APPS, "last").unwrap().unwrap(), [199]);
}

#[test]
fn an_overlong_key_fails_only_its_own_batch() {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::open(&dir).unwrap();
    let mut batch = Batch::new();
    batch.put(APPS, vec![1; 5000], "value");
    assert!(matches!(store.write(batch), Err(StoreError::KeyTooLong { length: 5000 })));
    put(&store, APPS, "short", "value");
}

#[test]
fn an_open_store_is_refused() {
    let dir = tempfile::tempdir().unwrap();
    let _first = Store::open(&dir).unwrap();
    assert!(matches!(Store::open(&dir), Err(StoreError::InUse { .. })));
    assert!(matches!(Store::inspect(&dir, |_| ()), Err(StoreError::InUse { .. })));
}

#[test]
fn a_newer_store_is_refused_untouched() {
    let dir = tempfile::tempdir().unwrap();
    closed_store(dir.path());
    let stamp = Stamp::read(dir.path()).unwrap().unwrap();
    fs::write(dir.path().join("stamp"), Stamp { format: FORMAT + 1, ..stamp }.encode()).unwrap();
    let before = files(dir.path());
    assert!(matches!(Store::open(&dir), Err(StoreError::Newer { found: 3, .. })));
    assert!(files(dir.path()) == before);
}

#[test]
fn a_store_with_a_file_missing_is_refused() {
    for file in ["stamp", "sled/db"] {
        let dir = tempfile::tempdir().unwrap();
        closed_store(dir.path());
        fs::remove_file(dir.path().join(file)).unwrap();
        assert!(matches!(Store::open(&dir), Err(StoreError::Damaged { .. })), "{file}");
    }
}

#[test]
fn a_truncated_file_is_refused_untouched() {
    let dir = tempfile::tempdir().unwrap();
    let model = closed_store(dir.path());
    for (file, percents) in [("sled/db", &[0, 10, 50, 90, 99][..]), ("stamp", &[0, 50])] {
        for percent in percents {
            let cut = |bytes: &mut Vec<u8>| bytes.truncate(bytes.len() * percent / 100);
            assert!(whole_or_refused(dir.path(), &model, file, cut), "{file} cut to {percent}%");
        }
    }
}

#[test]
fn a_flipped_byte_gives_whole_data_or_a_refusal() {
    let dir = tempfile::tempdir().unwrap();
    let mut model = closed_store(dir.path());
    let written = fs::metadata(dir.path().join("sled/db")).unwrap().len() as usize;
    // Reopening adds sled's snapshot file, so that some of the log is not read again at a start.
    churn(&Store::open(&dir).unwrap(), &mut model, 8, 20);
    let mut rng = fastrand::Rng::with_seed(1);
    let mut refusals = 0;
    for (path, bytes) in files(dir.path()).into_iter().filter(|(_, bytes)| !bytes.is_empty()) {
        let file = path.strip_prefix(&dir).unwrap().to_str().unwrap();
        for _ in 0..if file == "sled/db" { 8 } else { 2 } {
            let position = rng.usize(..bytes.len().min(written + 5000));
            let flip = |bytes: &mut Vec<u8>| bytes[position] ^= 0x55;
            refusals += usize::from(whole_or_refused(dir.path(), &model, file, flip));
        }
    }
    assert!(refusals > 2, "the flips did no harm");
}

#[test]
fn inspecting_changes_nothing() {
    let dir = tempfile::tempdir().unwrap();
    let model = closed_store(dir.path());
    let before = files(dir.path());
    assert!(Store::inspect(&dir, contents).unwrap() == model);
    assert!(files(dir.path()) == before);
}

#[test]
fn a_walk_sees_one_commit_while_later_ones_go_on() {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::open(&dir).unwrap();
    let mut rng = fastrand::Rng::with_seed(3);
    let mut change = |keys: usize| {
        let mut batch = Batch::new();
        for _ in 0..keys {
            let key = rng.u16(..2_000).to_be_bytes();
            match rng.u8(..3) {
                0 => batch.delete(APPS, key),
                _ => batch.put(APPS, key, rng.u64(..).to_be_bytes()),
            }
        }
        store.write(batch).unwrap();
    };
    change(1_500);
    for _ in 0..3 {
        let (before, mut seen) = (contents(&store), Vec::new());
        let summary = store.0.visit(&mut |_, key, value| {
            seen.push((key.to_vec(), value.to_vec()));
            if seen.len() % 50 == 1 {
                change(300);
            }
            Ok(())
        });
        assert_eq!(summary.unwrap().records(), before.len() as u64);
        assert!(contents(&store) != before && seen.into_iter().eq(before));
    }
}

#[test]
fn a_backup_restores_whole_or_not_at_all() {
    let scratch = tempfile::tempdir().unwrap();
    let dir = scratch.path().join("store");
    let model = closed_store(&dir);
    let store = Store::open(&dir).unwrap();
    let mut backup = Vec::new();
    store.backup(&mut backup).unwrap();
    put(&store, APPS, "later", "than the backup");
    let attempt = |bytes: &[u8]| restore(bytes, &dir, in_capitals, |_| Ok::<(), StoreError>(()));
    assert!(matches!(attempt(&backup), Err(StoreError::InUse { .. })));
    store.close();

    let before = files(scratch.path());
    let mut flipped = backup.clone();
    flipped[backup.len() / 2] ^= 1;
    for bad in
        [&backup[..backup.len() - 1], &backup[..30], &flipped, b"", b"some other kind of file"]
    {
        assert!(matches!(attempt(bad), Err(StoreError::BadBackup { .. })));
        assert!(files(scratch.path()) == before);
    }

    let replaced = attempt(&backup).unwrap().replaced.unwrap();
    assert!(contents(&Store::open(&dir).unwrap()) == model);
    assert!(Store::open(replaced).unwrap().get(APPS, "later").unwrap().is_some());
}

#[test]
fn a_secret_is_never_in_the_clear_and_its_key_goes_with_it() {
    let scratch = tempfile::tempdir().unwrap();
    let [dir, earlier] = ["store", "earlier"].map(|name| scratch.path().join(name));
    let secret = "hunter2 ".repeat(10_000);
    let store = Store::open(&dir).unwrap();
    put(&store, SECRETS, "kept", "swordfish");
    put(&store, SECRETS, "ended", &secret);
    store.close();
    copy(&dir, &earlier);
    assert!(files(&dir).values().all(|bytes| !bytes.windows(7).any(|part| part == b"hunter2")));

    let store = Store::open(&dir).unwrap();
    assert!(store.scan(SECRETS).next().unwrap().unwrap().1 == secret.as_bytes());
    let mut batch = Batch::new();
    batch.delete(SECRETS, "ended");
    store.write(batch).unwrap();
    // Whatever sled still has of the record is of no use with the keys as they are now.
    fs::copy(dir.join("keys"), earlier.join("keys")).unwrap();
    assert!(Store::open(&earlier).unwrap_err().to_string().contains("ended"));

    for number in 0..3 {
        let mut batch = Batch::new();
        (0..400u32).for_each(|key| batch.put(SECRETS, key.to_be_bytes(), [number]));
        store.write(batch).unwrap();
    }
    store.close();
    assert!(fs::metadata(dir.join("keys")).unwrap().len() <= 3 * 512 * 32, "slots are used again");
    let store = Store::open(&dir).unwrap();
    assert_eq!(store.get(SECRETS, "kept").unwrap().unwrap(), b"swordfish");
    assert_eq!(store.get(SECRETS, 399u32.to_be_bytes()).unwrap().unwrap(), [2]);
}

fn in_capitals(old: &Store, new: &Store) -> Result<(), StoreError> {
    new.write_all(old.scan(APPS).map(|record| {
        let ((key, value), mut batch) = (record?, Batch::new());
        batch.put(SECRETS, key, value.to_ascii_uppercase());
        Ok(batch)
    }))
}

#[test]
fn a_migration_that_stops_at_any_step_loses_nothing() {
    let scratch = tempfile::tempdir().unwrap();
    let [old, new] = ["old", "new"].map(|name| scratch.path().join(name));
    let store = Store(Arc::new(crate::on_disk::OnDisk::open(&old, FORMAT - 1).unwrap()));
    put(&store, APPS, "key", "value");
    store.close();
    let value = |store: &Store| store.get(SECRETS, "key").unwrap().unwrap();

    let before = files(&old);
    assert!(Store::migrate(&old, |_, _| Err(StoreError::Closed)).is_err());
    assert_eq!(Store::inspect_migrated(&old, in_capitals, value).unwrap(), b"VALUE");
    assert!(files(&old) == before);
    copy(&old, &new);
    assert_eq!(Store::migrate(&new, in_capitals).unwrap(), Some(FORMAT - 1));
    assert_eq!(Store::migrate(&new, in_capitals).unwrap(), None);

    let moves = ["stamp", "keys", "sled"];
    let stops = [("migrating", 0)].into_iter().chain((0..=3).map(|moved| ("migrated", moved)));
    for (draft, moved) in stops {
        let dir = scratch.path().join(format!("{draft}-{moved}"));
        copy(&old, &dir);
        copy(&new, &dir.join(draft));
        if moved >= 2 {
            fs::remove_dir_all(dir.join("sled")).unwrap();
        }
        for name in &moves[..moved] {
            fs::rename(dir.join(draft).join(name), dir.join(name)).unwrap();
        }
        Store::migrate(&dir, in_capitals).unwrap();
        assert_eq!(value(&Store::open(&dir).unwrap()), b"VALUE", "{draft}, {moved} moved");
        assert_eq!(fs::read_dir(&dir).unwrap().count(), moves.len());
    }
}
