//! Gives a document its meaning. Every key of `warpline.toml` is read, checked and defaulted here, and only here.

mod access;
mod amounts;
pub(crate) mod failover;
mod groups;
mod hosts;
mod node;
mod placement;
mod policy;
pub(crate) mod queue;
mod reservation;
mod scheduler;
mod security;
mod services;
mod traps;
pub(crate) mod tree;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use warpline_core::{ClusterSpec, Dialect, Millis, ResourceTypes, Resources};

use self::amounts::Types;
use crate::bundle::Files;
use crate::diagnostic::{Origin, Report};
use crate::document::values::{flag, name};
use crate::document::{Section, Table, Value};
use crate::{Bundle, Config, HadoopConfig};

/// What reading needs besides the document.
pub(crate) struct Context<'a> {
    pub(crate) files: &'a Files<'a>,
    pub(crate) report: &'a Report,
    /// Relative paths start here.
    pub(crate) folder: &'a Path,
    /// The resource types of the running cluster, which keep their indexes.
    pub(crate) types_in_use: Option<&'a ResourceTypes>,
    /// The member of a pair to read the document as, whatever it says.
    pub(crate) member: Option<&'a str>,
    pub(crate) dialect: Dialect,
    /// The size of the cluster, if the caller knows it.
    pub(crate) total: Option<&'a Resources>,
}

impl Context<'_> {
    fn path(&self) -> impl Fn(&Value) -> Result<PathBuf, String> {
        |value| {
            let path = name(value)?;
            let in_home = path
                .strip_prefix("~/")
                .and_then(|rest| Some(Path::new(&self.files.variable("HOME")?).join(rest)));
            Ok(in_home.unwrap_or_else(|| self.folder.join(path)))
        }
    }
}

/// The result is complete, but means something only if the report has no errors.
pub(crate) fn read(document: Table, file: &Origin, context: &Context) -> Config {
    let top = Section::new("top", &document, file, context.report);
    let mut types = Types::read(&top, context.types_in_use);
    let node = node::read(&top, &mut types);
    let mut server = services::server(&top.section("server", "server"), context);
    let failover = top.if_present("failover", "failover").map(|it| failover::read(&it, context));
    if let Some(failover) = &failover {
        server.listen = server.listen.or(failover.members.get(&failover.id).cloned());
    }
    let history = services::history(&top.section("history", "history"), &types);
    let (mut settings, liveness) = scheduler::read(&top, &types);
    settings.dialect = context.dialect;
    settings.acls_enabled = server.acls_enabled;
    settings.admin_acl = Some(server.managers_of_apps());
    let policy = policy::read(&top);
    let tree = tree::Declared::tree(&top);
    let root = queue::read(&top, &tree, &types, &settings);

    let hadoop = top.if_present("hadoop", "hadoop").map(|section| HadoopConfig {
        heartbeat_interval: Duration::from_millis(settings.heartbeat_interval),
        ..services::hadoop(&section, &server, &types, context)
    });
    let placement = placement::read(&top, &root);
    let cluster = ClusterSpec { types: Arc::new(types.all), root, settings, placement };
    let mut config = Config {
        cluster,
        policy,
        node,
        server,
        liveness,
        hadoop,
        member: failover.as_ref().map(|failover| failover.id.clone()),
        failover,
        history,
        topology: hosts::topology(&top.section("topology", "topology"), context),
        hosts: hosts::hosts(&top.section("hosts", "hosts"), context),
        groups: groups::read(&top.section("groups", "groups"), context),
        watch: top.get("watch", flag).unwrap_or(false),
        warnings: Vec::new(),
        bundle: Bundle::default(),
        document: Arc::default(),
    };
    traps::check(&config, &top, &tree, context.total);
    drop(top);
    config.document = Arc::new(document);
    config
}

/// Turns a reader of times into one of milliseconds.
fn millis(
    parse: impl Fn(&Value) -> Result<Duration, String>,
) -> impl Fn(&Value) -> Result<Millis, String> {
    move |value| parse(value).map(|time| time.as_millis() as Millis)
}
