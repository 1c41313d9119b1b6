//! Hadoop's store changes in the same transaction as the log.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use warpline_store::{Batch, CommitLog};

use super::world::{LIVE, settings};
use super::zookeeper::{ANSWERED, Fate, Simulated};
use crate::ensemble::{Ensemble, Fault, Fence, Kind};
use crate::layout::{Paths, Position};
use crate::log::Appender;
use crate::{Edit, HadoopStore, HeldZnodes, Mirror};

/// Keeps each record under its key.
struct Plain;

impl Mirror for Plain {
    fn follow(&mut self, commit: &Batch, _: &dyn HadoopStore) -> Result<Vec<Edit>, String> {
        let path = |key| format!("apps/{}", String::from_utf8_lossy(key));
        Ok(commit.changes_to(LIVE).map(|(key, value)| (path(key), value.map(Into::into))).collect())
    }
}

#[test]
fn wherever_a_commit_is_cut_off_both_have_it_or_neither_or_it_is_known_to_be_torn() {
    for (bytes, may_tear) in [(10, false), (600 << 10, true)] {
        let mut outcomes = Vec::new();
        for cut in 1.. {
            let (zookeeper, left) = (Simulated::default(), Arc::new(AtomicUsize::new(usize::MAX)));
            let (counted, paths) = (left.clone(), Arc::new(Paths::new(&settings("rm1"))));
            let session = zookeeper.connect(move || match counted.load(Ordering::Relaxed) {
                0 => Fate { arrives: false, fault: Some(Fault::Ended("killed".into())) },
                _ => (counted.fetch_sub(1, Ordering::Relaxed), ANSWERED).1,
            });
            let fence = Fence { ensemble: Ensemble { session, paths: paths.clone() }, version: 0 };
            paths.fixed().iter().for_each(|path| fence.ensemble.make(path, Kind::Private).unwrap());
            let (failure, last) = (Arc::default(), Position::default());
            let hadoop = HeldZnodes::new(fence.clone(), Arc::clone(&failure));
            hadoop.seize(&["apps"]).unwrap();
            hadoop.edit(vec![("apps/old/attempt".into(), Some(vec![1]))]).unwrap();
            hadoop.follow(Box::new(Plain)).unwrap();
            let (writer, is_abridged, part_bytes) = (1, false, 4 << 20);
            let mut appender = Appender {
                fence,
                last,
                writer,
                is_abridged,
                part_bytes,
                failure,
                hadoop: hadoop.clone(),
            };
            let mut commit = Batch::new();
            commit.put(LIVE, "new/attempt", vec![2; bytes]);
            commit.delete(LIVE, "old");

            left.store(cut, Ordering::Relaxed);
            let is_answered = appender.append(&mut commit).is_ok();
            left.store(usize::MAX, Ordering::Relaxed);
            let is_logged = zookeeper.tree().znodes.contains_key(&paths.entry(0, 1));
            let apps = hadoop.znodes.children("apps").unwrap();
            let is_torn = hadoop.is_torn().unwrap();
            assert!(is_torn || apps == [if is_logged { "new" } else { "old" }], "{cut}: {apps:?}");
            outcomes.push(is_torn);
            if is_answered {
                assert!(is_logged && !is_torn);
                break;
            }
        }
        assert!(outcomes.len() > 3 && outcomes.contains(&true) == may_tear, "{outcomes:?}");
    }
}
