//! Where the output of runs is kept.

mod attachment;
mod log;
mod writer;

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use super::RunId;
pub use attachment::Attachment;
pub use log::{Log, Piece, cut_notice};
pub use writer::LogWriter;

/// One of a run's two outputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Stdout,
    Stderr,
}

impl Stream {
    pub const BOTH: [Self; 2] = [Self::Stdout, Self::Stderr];

    pub fn name(self) -> &'static str {
        match self {
            Self::Stdout => "stdout",
            Self::Stderr => "stderr",
        }
    }
}

/// The log files under a data folder: `logs/APP/RUN.out` and `.err`.
#[derive(Clone, Debug)]
pub struct Logs {
    root: PathBuf,
}

impl Logs {
    pub fn new(data_dir: impl AsRef<Path>) -> Self {
        Self { root: data_dir.as_ref().join("logs") }
    }

    pub fn log(&self, id: &RunId, stream: Stream) -> Log {
        Log::at(self.path(id, stream))
    }

    pub fn attachment(&self, app: &str) -> Attachment {
        Attachment::in_folder(&self.folder(app))
    }

    /// The file that has the start of a [`Log`]. It is absent until the run starts.
    pub fn path(&self, id: &RunId, stream: Stream) -> PathBuf {
        let extension = match stream {
            Stream::Stdout => "out",
            Stream::Stderr => "err",
        };
        self.folder(&id.app).join(file_name(&id.name)).with_extension(extension)
    }

    /// The file that lists a run's GPUs, with commas between. It is absent if the run has none.
    pub fn gpu_note(&self, id: &RunId) -> PathBuf {
        self.path(id, Stream::Stdout).with_extension("gpus")
    }

    /// The applications that have logs.
    pub fn apps(&self) -> impl Iterator<Item = String> + use<> {
        let folders = fs::read_dir(&self.root).into_iter().flatten().flatten();
        folders.filter_map(|folder| folder.file_name().into_string().ok())
    }

    /// Removes an application's logs, if it has any. This may take a while.
    pub fn remove(&self, app: &str) -> io::Result<()> {
        match fs::remove_dir_all(self.folder(app)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            outcome => outcome,
        }
    }

    pub fn create_folder(&self, app: &str) -> io::Result<PathBuf> {
        let folder = self.folder(app);
        create_private(&folder)?;
        Ok(folder)
    }

    fn folder(&self, app: &str) -> PathBuf {
        self.root.join(file_name(app))
    }
}

fn create_private(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

/// A single, ordinary path component, whatever `name` holds.
pub(super) fn file_name(name: &str) -> String {
    if name.is_empty() {
        return "_".to_owned();
    }
    name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_name_leads_out_of_its_folder() {
        let id = RunId { app: "..".into(), name: "/a.b".into() };
        assert_eq!(Logs::new("/d").path(&id, Stream::Stderr), Path::new("/d/logs/__/_a_b.err"));
    }

    #[test]
    fn removing_one_application_leaves_the_others() {
        let data = tempfile::tempdir().unwrap();
        let logs = Logs::new(data.path());
        let (old, new) = (logs.create_folder("old").unwrap(), logs.create_folder("new").unwrap());
        fs::write(old.join("run.out"), "text").unwrap();
        for app in ["old", "old", ""] {
            logs.remove(app).unwrap();
        }
        assert!(!old.exists() && new.exists());
    }
}
