//! The files that a configuration was read from, kept so that it can be read again without them.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::Metadata;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::diagnostic::{Origin, Report};

/// The most that the files of one configuration may hold together.
const MAX_BYTES: usize = 64 << 20;

/// Where reading starts.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Source {
    /// No configuration: one queue, and this machine as the node.
    #[default]
    Defaults,
    Toml(PathBuf),
    /// A folder like `$HADOOP_CONF_DIR`.
    HadoopDir(PathBuf),
    /// One property file or allocation file, with Hadoop's defaults for the rest.
    HadoopFile(PathBuf),
}

impl Source {
    /// A folder is Hadoop's unless it holds a `warpline.toml`; a file is Hadoop's if it is XML.
    pub fn of(path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        if path.is_dir() {
            let own = path.join("warpline.toml");
            return if own.is_file() { Self::Toml(own) } else { Self::HadoopDir(path) };
        }
        // By name alone, but `fair-scheduler.xml.new` counts too.
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        if name.contains(".xml") && !name.ends_with(".toml") {
            Self::HadoopFile(path)
        } else {
            Self::Toml(path)
        }
    }

    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::Defaults => None,
            Self::Toml(path) | Self::HadoopDir(path) | Self::HadoopFile(path) => Some(path),
        }
    }

    fn absolute(&self) -> Self {
        let absolute = |path: &PathBuf| std::path::absolute(path).unwrap_or_else(|_| path.clone());
        match self {
            Self::Defaults => Self::Defaults,
            Self::Toml(path) => Self::Toml(absolute(path)),
            Self::HadoopDir(path) => Self::HadoopDir(absolute(path)),
            Self::HadoopFile(path) => Self::HadoopFile(absolute(path)),
        }
    }
}

/// Every input of one configuration. It can hold secrets, as `core-site.xml` often does.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Bundle {
    pub source: Source,
    /// `None` records a file that was looked for and absent.
    pub files: BTreeMap<PathBuf, Option<Vec<u8>>>,
    /// The variables that `${env.NAME}` found.
    pub environment: BTreeMap<String, String>,
}

/// One of Hadoop's property files, with `prefix` before each name.
pub fn property_file(
    prefix: &str,
    properties: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
) -> String {
    // One to a line, so that a diagnostic's line and a comparison of versions mean something.
    let lines = properties.into_iter().map(|(name, value)| {
        let [name, value] = [name.as_ref(), value.as_ref()].map(xml::escape::escape_str_pcdata);
        format!("<property><name>{prefix}{name}</name><value>{value}</value></property>\n")
    });
    format!("<configuration>\n{}</configuration>\n", lines.collect::<String>())
}

impl Bundle {
    /// A bundle with no files yet; [`Bundle::with_file`] adds them.
    pub fn new(source: Source) -> Self {
        Self { source, ..Self::default() }
    }

    /// Adds or replaces a file.
    #[must_use]
    pub fn with_file(mut self, path: impl Into<PathBuf>, contents: impl Into<Vec<u8>>) -> Self {
        self.files.insert(path.into(), Some(contents.into()));
        self
    }

    /// With these properties for the folder's `capacity-scheduler.xml`.
    pub fn with_capacity_file(&self, properties: &BTreeMap<String, String>) -> Self {
        self.clone().with_file(self.capacity_path(), property_file("", properties))
    }

    /// With `other`'s `capacity-scheduler.xml`, though that may be of another folder.
    pub fn with_capacity_file_of(&self, other: &Self) -> Option<Self> {
        let contents = other.files.get(&other.capacity_path())?.clone()?;
        Some(self.clone().with_file(self.capacity_path(), contents))
    }

    fn capacity_path(&self) -> PathBuf {
        self.source().path().map(|folder| folder.join("capacity-scheduler.xml")).unwrap_or_default()
    }

    pub fn source(&self) -> &Source {
        &self.source
    }

    pub fn files(&self) -> impl Iterator<Item = (&Path, &[u8])> {
        self.files.iter().filter_map(|(path, bytes)| Some((path.as_path(), bytes.as_deref()?)))
    }

    /// A file as text, for display.
    pub fn text(&self, path: &Path) -> Option<String> {
        self.files.get(path)?.as_deref().map(decode_lossily)
    }

    /// Whether any file now differs from its copy here, has appeared, or is gone.
    pub fn changed_on_disk(&self) -> bool {
        self.files.iter().any(|(path, kept)| read_disk(path, MAX_BYTES).ok().flatten() != *kept)
    }

    /// Whether any file has been written, or put in its place, since this many milliseconds past the epoch.
    pub fn touched_since(&self, millis: u64) -> bool {
        // Unlike the time of modification, this one is not kept by a copy.
        let touched = |it: Metadata| it.ctime() * 1000 + it.ctime_nsec() / 1_000_000;
        self.files().any(|(path, _)| path.metadata().is_ok_and(|it| touched(it) > millis as i64))
    }

    /// These files, but with `changed`'s copy of each that is still as it was in `base`.
    #[must_use]
    pub fn with_changes(&self, base: &Self, changed: &Self) -> Self {
        let is_untouched = |path: &Path| self.files.get(path) == base.files.get(path);
        let kept = changed.files().filter(|(path, _)| is_untouched(path));
        kept.fold(self.clone(), |bundle, (path, contents)| bundle.with_file(path, contents))
    }

    /// The files that `earlier` had and that this bundle looked for in vain.
    pub(crate) fn lost_since<'a>(&'a self, earlier: &'a Self) -> impl Iterator<Item = &'a Path> {
        earlier.files().map(|(path, _)| path).filter(|path| self.files.get(*path) == Some(&None))
    }
}

/// Reads files, from the disk or from an earlier bundle, and records them in a new one.
pub(crate) struct Files<'a> {
    replayed: Option<&'a Bundle>,
    recorded: RefCell<Bundle>,
}

impl<'a> Files<'a> {
    pub(crate) fn on_disk(source: &Source) -> Self {
        Self { replayed: None, recorded: RefCell::new(Bundle::new(source.absolute())) }
    }

    pub(crate) fn replay(bundle: &'a Bundle) -> Self {
        Self { replayed: Some(bundle), recorded: RefCell::new(Bundle::new(bundle.source.clone())) }
    }

    pub(crate) fn source(&self) -> Source {
        self.recorded.borrow().source.clone()
    }

    /// `None` if there is no such file. Any other failure is reported too.
    pub(crate) fn optional(&self, path: &Path, report: &Report) -> Option<Vec<u8>> {
        let mut recorded = self.recorded.borrow_mut();
        if let Some(known) = recorded.files.get(path) {
            return known.clone();
        }
        let room = MAX_BYTES.saturating_sub(recorded.files().map(|(_, bytes)| bytes.len()).sum());
        let read = match self.replayed {
            Some(bundle) => Ok(bundle.files.get(path).cloned().flatten()),
            None => read_disk(path, room),
        };
        let bytes = report
            .accept(&origin(path), read.map_err(|error| format!("cannot be read: {error}")))?;
        recorded.files.insert(path.to_owned(), bytes.clone());
        bytes
    }

    /// Whether [`Files::optional`] found that this file does not exist, as opposed to failing to read it.
    pub(crate) fn is_absent(&self, path: &Path) -> bool {
        self.recorded.borrow().files.get(path) == Some(&None)
    }

    pub(crate) fn required(&self, path: &Path, report: &Report) -> Option<Vec<u8>> {
        let bytes = self.optional(path, report);
        if self.is_absent(path) {
            report.error(&origin(path), "no such file");
        }
        bytes
    }

    pub(crate) fn variable(&self, name: &str) -> Option<String> {
        let find = || std::env::var(name).ok();
        let value =
            self.replayed.map_or_else(find, |bundle| bundle.environment.get(name).cloned())?;
        self.recorded.borrow_mut().environment.insert(name.to_owned(), value.clone());
        Some(value)
    }

    pub(crate) fn into_bundle(self) -> Bundle {
        self.recorded.into_inner()
    }
}

fn read_disk(path: &Path, limit: usize) -> io::Result<Option<Vec<u8>>> {
    let file = match std::fs::File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        opened => opened?,
    };
    let mut bytes = Vec::new();
    file.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > limit {
        return Err(io::Error::other(format!(
            "a configuration may hold {} MiB in all",
            MAX_BYTES >> 20
        )));
    }
    Ok(Some(bytes))
}

/// A whole file as a place, named from the working folder when it is below it.
pub(crate) fn origin(path: &Path) -> Origin {
    let here = std::env::current_dir().ok().filter(|here| here.parent().is_some());
    let short = here
        .and_then(|here| path.strip_prefix(here).ok())
        .filter(|short| !short.as_os_str().is_empty());
    Origin::file(&short.unwrap_or(path).to_string_lossy())
}

fn as_utf8(bytes: &[u8]) -> Vec<u8> {
    let mut decoded = Vec::with_capacity(bytes.len());
    let mut decoder = encoding_rs_io::DecodeReaderBytesBuilder::new().strip_bom(true).build(bytes);
    decoder.read_to_end(&mut decoded).expect("reading from memory cannot fail");
    decoded
}

pub(crate) fn decode_lossily(bytes: &[u8]) -> String {
    String::from_utf8_lossy(&as_utf8(bytes)).into_owned()
}

/// The text of a UTF-8 file, or of a UTF-16 file with a byte-order mark.
pub(crate) fn decode(bytes: &[u8], file: &Origin, report: &Report) -> Option<String> {
    String::from_utf8(as_utf8(bytes))
        .map_err(|error| {
            let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            let line = 1 + valid.iter().filter(|byte| **byte == b'\n').count();
            report.error(&file.at_line(line), "this line is not UTF-8; save the file as UTF-8");
        })
        .ok()
}
