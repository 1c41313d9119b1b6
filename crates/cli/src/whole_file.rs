//! Files that appear only once they are whole and on the disk, and that only their owner may read.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

/// Returns its length. If `fill` fails, an earlier file stays as it was.
pub(crate) fn write(file: &Path, fill: impl FnOnce(&mut File) -> Result<()>) -> Result<u64> {
    let name = file.display();
    // A device or a link would be replaced, and not written to.
    let is_other = file.symlink_metadata().is_ok_and(|found| !found.is_file());
    ensure!(!is_other, "{name} is not an ordinary file; name a new one");
    let cannot_write = || format!("cannot write {name}");
    let path = std::path::absolute(file).with_context(cannot_write)?;
    let folder = path.parent().with_context(cannot_write)?;
    ensure!(folder.is_dir(), "there is no folder {}", folder.display());
    let mut draft = NamedTempFile::new_in(folder).with_context(cannot_write)?;
    fill(draft.as_file_mut())?;
    let put_in_place = || {
        draft.as_file().sync_all()?;
        let bytes = draft.persist(&path)?.metadata()?.len();
        File::open(folder)?.sync_all().map(|()| bytes)
    };
    put_in_place().with_context(cannot_write)
}
