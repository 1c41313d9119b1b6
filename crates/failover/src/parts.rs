//! A batch may be larger than a znode, so it travels in parts.

use warpline_store::Batch;

use crate::ensemble::Ensemble;
use crate::error::{Result, unreadable};
use crate::layout::{Part, decode};

pub(crate) fn cut(batch: &Batch, part_bytes: usize) -> Vec<Part> {
    let bytes = batch.encode();
    let count = bytes.len().div_ceil(part_bytes);
    let part = |(index, bytes): (usize, &[u8])| Part {
        bytes: bytes.to_vec(),
        is_first: index == 0,
        is_last: index + 1 == count,
        ..Part::default()
    };
    bytes.chunks(part_bytes).enumerate().map(part).collect()
}

/// Those at `paths`, up to the first that is missing.
pub(crate) fn read(ensemble: &Ensemble, paths: &[String]) -> Result<Vec<Part>> {
    let found = ensemble.session.read(paths)?.into_iter().map_while(|znode| znode);
    found.zip(paths).map(|(znode, path)| decode(path, &znode.data)).collect()
}

#[derive(Default)]
pub(crate) struct Assembly(Vec<u8>);

impl Assembly {
    /// The batch that this part completes. A first part drops one whose writer never finished it.
    pub(crate) fn add(&mut self, part: &Part, path: &str) -> Result<Option<Batch>> {
        if part.is_first {
            self.0.clear();
        }
        self.0.extend_from_slice(&part.bytes);
        let decode = || Batch::decode(&std::mem::take(&mut self.0)).map_err(|_| unreadable(path));
        part.is_last.then(decode).transpose()
    }
}
