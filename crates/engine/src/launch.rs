//! What to start in a container, and who starts it. The core sees none of this.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use warpline_core::{
    AppKind, AppSpec, Container, ContainerId, Millis, NodeInfo, OffEmbedded, Role,
};

use warpline_node::Inheritance;

const NAME_CHARS: usize = 60;

/// Everybody sees a name, so it has no folder and no argument, even of a shell line that was given as one word.
pub fn default_job_name(program: &str) -> String {
    let is_program = !program.contains(|c: char| c.is_whitespace() || c == '=');
    let name = Path::new(program).file_name().filter(|_| is_program);
    name.map_or("job".into(), |name| name.to_string_lossy().chars().take(NAME_CHARS).collect())
}

/// How to start an application's master, or each of a job's runs.
///
/// A job's words, variables and folder are [escaped](warpline_node::raw).
#[derive(Clone, Default, PartialEq, Eq)]
pub struct LaunchSpec {
    /// For a job, the program and its arguments. For a master, shell text, to be joined by spaces.
    pub commands: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub cwd: Option<String>,
    pub inheritance: Inheritance,
    /// What a NodeManager fetches first, by the name that it gets there.
    pub files: BTreeMap<String, LocalFile>,
    pub service_data: BTreeMap<String, Vec<u8>>,
    /// Credentials, as YARN's REST API spells them.
    pub tokens: BTreeMap<String, String>,
    pub secrets: BTreeMap<String, String>,
    /// Who else may see the application, in Hadoop's spelling of an ACL.
    pub view_acl: Option<String>,
    /// Who else may change it.
    pub modify_acl: Option<String>,
    /// Whatever the protocol that took the submission wants back at the launch.
    pub native: Vec<u8>,
    /// Where a run's standard output and error go beside its logs: paths with `{app}` and `{index}`.
    pub output: Option<String>,
    pub error: Option<String>,
    pub texts: JobTexts,
}

/// The large parts of a job. Once it has ended they are [read](crate::Engine::job_texts) only when asked for.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct JobTexts {
    /// None, or one for each run.
    pub lines: Arc<[String]>,
    /// The text of the program, which the first word of the command then only names.
    pub script: Option<Arc<str>>,
    /// Once it has ended: a mark of each of its variables, in place of the value.
    pub marks: BTreeMap<String, u32>,
}

impl LaunchSpec {
    /// Keeps an application on NodeManagers if it came over Hadoop's RPC, or has what only they act on.
    pub(crate) fn confine(&self, app: &mut AppSpec) {
        let mut texts = self.commands.iter().chain(self.env.values());
        let is_hadoops = !self.native.is_empty()
            || !self.files.is_empty()
            || !self.service_data.is_empty()
            || !self.tokens.is_empty()
            || !self.secrets.is_empty()
            || texts.any(|text| has_placeholder(text));
        if is_hadoops && !matches!(app.kind, AppKind::Job(_)) {
            app.off_embedded = Some(OffEmbedded::HadoopLaunch);
        }
    }

    /// What history keeps: no environment and no credentials.
    pub(crate) fn for_history(&self, app: &AppSpec) -> Self {
        let is_job = matches!(app.kind, AppKind::Job(_));
        Self {
            commands: if is_job { self.commands.clone() } else { Vec::new() },
            cwd: self.cwd.clone(),
            output: self.output.clone(),
            error: self.error.clone(),
            view_acl: self.view_acl.clone(),
            modify_acl: self.modify_acl.clone(),
            ..Self::default()
        }
    }
}

/// Whether the text names a variable as a NodeManager spells one: `{{JAVA_HOME}}`.
fn has_placeholder(text: &str) -> bool {
    let mut names = text.split("{{").skip(1).filter_map(|rest| Some(rest.split_once("}}")?.0));
    names
        .any(|name| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'))
}

/// Leaves out whatever may hold a secret.
impl fmt::Debug for LaunchSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LaunchSpec").field("cwd", &self.cwd).finish_non_exhaustive()
    }
}

/// One of YARN's local resources.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LocalFile {
    pub url: String,
    /// `FILE`, `ARCHIVE` or `PATTERN`.
    pub kind: String,
    /// `PUBLIC`, `PRIVATE` or `APPLICATION`.
    pub visibility: String,
    pub size: i64,
    pub timestamp: i64,
    pub pattern: Option<String>,
}

/// An order to start a master or a run.
#[derive(Clone, Debug)]
pub struct Launch {
    pub container: Container,
    pub app: Arc<AppSpec>,
    pub submitted: Millis,
    pub spec: Arc<LaunchSpec>,
    /// How often this run, or a master of this application, has now been started.
    pub try_number: u32,
}

impl Launch {
    /// The variables that tell the process who it is.
    pub fn variables(&self) -> Vec<(&'static str, String)> {
        let mut variables = vec![("WARPLINE_APP", self.container.id.app().to_string())];
        match self.run() {
            Some((index, count)) => variables.extend([
                ("WARPLINE_INDEX", index.to_string()),
                ("WARPLINE_COUNT", count.to_string()),
                ("WARPLINE_TRY", self.try_number.to_string()),
            ]),
            None => variables.push(("WARPLINE_ATTEMPT", self.container.id.attempt.to_string())),
        }
        variables.extend(self.line().map(|line| ("WARPLINE_ITEM", line.clone())));
        variables
    }

    fn line(&self) -> Option<&String> {
        let (Role::Run(index), AppKind::Job(job)) = (self.container.role, &self.app.kind) else {
            return None;
        };
        self.spec.texts.lines.get(job.position_of(index)? as usize)
    }

    /// The absolute paths for its standard output and error, and whether the second is to go where the first does.
    pub fn outputs(&self) -> ([Option<String>; 2], bool) {
        let (spec, app) = (&self.spec, self.container.id.app().to_string());
        let index = self.run().map_or(0, |(index, _)| index).to_string();
        let [output, error] = [&spec.output, &spec.error].map(|pattern| {
            let path = pattern.as_ref()?.replace("{app}", &app).replace("{index}", &index);
            let whole = Path::new(spec.cwd.as_deref().unwrap_or("/")).join(path);
            Some(whole.components().collect::<PathBuf>().to_string_lossy().into_owned())
        });
        let are_one = output == error && (output.is_some() || spec.inheritance.merges_output);
        ([output, error.filter(|_| !are_one)], are_one)
    }

    /// How long it may run.
    pub fn time_limit(&self) -> Option<Millis> {
        self.app.kind.time_limit()
    }

    /// Its index and the job's count, if this is a run.
    pub(crate) fn run(&self) -> Option<(u32, u32)> {
        match (self.container.role, &self.app.kind) {
            (Role::Run(index), AppKind::Job(job)) => Some((index, job.index_bound())),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    /// SIGQUIT.
    ThreadDump,
    Terminate,
    Kill,
}

impl Signal {
    /// In the order of YARN's numbers, which count from 1.
    pub const ALL: [Self; 3] = [Self::ThreadDump, Self::Terminate, Self::Kill];

    /// YARN's name.
    pub fn name(self) -> &'static str {
        ["OUTPUT_THREAD_DUMP", "GRACEFUL_SHUTDOWN", "FORCEFUL_SHUTDOWN"][self as usize]
    }
}

/// Starts containers on a node.
///
/// Its methods are called in order, on one of the engine's threads, once what led to them is
/// durable. They must not block. A node that heartbeats is told of all but launches there too.
pub trait Launcher: Send + Sync {
    /// Answer with [`container_launched`](crate::Engine::container_launched), or with
    /// [`container_finished`](crate::Engine::container_finished) if it cannot start.
    fn launch(&self, launch: Launch);

    /// Called for every container that must stop, also those that a master started.
    fn stop(&self, _container: ContainerId, _node: &Arc<NodeInfo>) {}

    /// The container's end has been dealt with, and need not be reported again.
    fn forget(&self, _container: ContainerId) {}

    fn signal(&self, _container: ContainerId, _signal: Signal) {}
}
