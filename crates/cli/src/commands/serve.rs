//! `warpline serve`

use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::json;
use warpline_config::{Config, Source};
use warpline_core::QueueSpec;
use warpline_engine::last_good_config;
use warpline_server::{IpNet, LogFormat, Options, Server, Telemetry};

use crate::global::Global;
use crate::output::{remark, say};
use crate::signpost::Signpost;
use crate::words;

/// For reads of the disk and large replies. In a burst, more wait their turn.
const BLOCKING_THREADS: usize = 32;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A warpline.toml [default: one queue, and this machine as the only node]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Take a ResourceManager's place, with the XML files in this folder
    #[arg(long, value_name = "DIR", conflicts_with = "config")]
    hadoop_conf: Option<PathBuf>,
    /// Where to listen; port 0 takes a free one [default: 127.0.0.1:8088]
    #[arg(long, value_name = "HOST:PORT")]
    listen: Option<String>,
    /// Let this network connect, and with --hadoop-conf believe the user names it gives; may be repeated
    #[arg(long = "trust-network", value_name = "CIDR", value_delimiter = ',')]
    trust_networks: Vec<IpNet>,
    /// Start with the configuration that was last in force in the data folder, whatever its files hold now
    #[arg(long)]
    last_good: bool,
    /// Which member of a pair this is [default: the one that the files name, or else the one on this machine]
    #[arg(long, value_name = "ID")]
    rm_id: Option<String>,
    /// If this store is not of the pair's log, as after a restore, replace the log and the other members' stores with it
    #[arg(long)]
    replace_log: bool,
}

pub(crate) fn run(args: Args, global: &Global) -> Result<()> {
    let mut config = configuration(&args, global)?;
    if let Some(id) = &args.rm_id {
        config = config
            .as_member(id)
            .map_err(|faults| anyhow!("cannot serve as --rm-id {id}:\n{faults}"))?;
    }
    ensure!(
        !args.replace_log || config.failover.is_some(),
        "--replace-log is for a member of a pair"
    );
    let named_folder = global.data_dir.clone().or(config.server.data_dir.clone());
    let data_dir = named_folder.clone().map_or_else(|| global.data_dir(), Ok)?;
    let identity = config.server.tls.clone();
    let suggestion = first_command(&config, named_folder.as_deref());
    let mut options = Options::new(config, &data_dir);
    options.listen = args.listen;
    options.replace_log = args.replace_log;
    options.trust_networks = args.trust_networks;

    let _telemetry = Telemetry::start(if global.json { LogFormat::Json } else { LogFormat::Text })?;
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .max_blocking_threads(BLOCKING_THREADS)
        .enable_all()
        .build()?;
    let server = runtime.block_on(Server::start(options))?;
    let _signpost = Signpost::put_up(&data_dir, &server.url(), identity)?;
    announce(&server, &data_dir, &suggestion, global.json);
    if let Err(error) = tell_systemd() {
        remark!("cannot tell systemd that the server is ready: {error}");
    }
    runtime.block_on(server.run())
}

fn configuration(args: &Args, global: &Global) -> Result<Config> {
    let source = match (&args.config, &args.hadoop_conf) {
        (Some(file), _) => Source::of(file),
        (None, Some(folder)) => Source::HadoopDir(folder.clone()),
        (None, None) => Source::Defaults,
    };
    if args.last_good {
        return last_good(&source, global).context("cannot start with the last good configuration");
    }
    if matches!(source, Source::Defaults) && Path::new("warpline.toml").exists() {
        remark!(
            "not reading the warpline.toml in this folder; name it with --config if you mean to"
        );
    }
    match Config::load(&source).and_then(Config::servable) {
        Ok(config) => Ok(config),
        Err(faults) if last_good(&source, global).is_ok() => bail!(
            "the configuration is not valid:\n{faults}\nMend it, or add --last-good to start with the one that was last in force."
        ),
        Err(faults) => bail!("the configuration is not valid:\n{faults}"),
    }
}

/// A broken file's `server.data_dir` is not known, and the usual folder may be another server's.
fn last_good(source: &Source, global: &Global) -> Result<Config> {
    let config = last_good_config(&global.data_dir()?)?;
    if let (None, Some(named)) = (&global.data_dir, source.path()) {
        ensure!(
            config.bundle.source().path() == Some(&std::path::absolute(named)?),
            "the usual data folder's is not from {}; name the folder with --data-dir",
            named.display()
        );
    }
    Ok(config)
}

/// The one JSON line, or the few of text, that say the server is ready.
fn announce(server: &Server, data_dir: &Path, suggestion: &str, as_json: bool) {
    let url = server.url();
    if as_json {
        let (data_dir, token_file) =
            (data_dir.to_string_lossy(), server.token_path().to_string_lossy());
        return say!("{}", json!({ "url": url, "data_dir": data_dir, "token_file": token_file }));
    }
    say!(
        "Warpline {} is listening on {url}\nIts pages are at {}/cluster\nIts state, logs and first token are in {}\n\nIn another terminal, try:\n  {suggestion}\n",
        env!("CARGO_PKG_VERSION"),
        server.pages_url(),
        data_dir.display(),
    );
}

fn tell_systemd() -> io::Result<()> {
    let Ok(socket) = std::env::var("NOTIFY_SOCKET") else { return Ok(()) };
    let address = match socket.strip_prefix('@') {
        Some(name) => SocketAddr::from_abstract_name(name)?,
        None => SocketAddr::from_pathname(socket)?,
    };
    UnixDatagram::unbound()?.send_to_addr(b"READY=1", &address).map(drop)
}

/// A command that runs a job on this server.
fn first_command(config: &Config, data_dir: Option<&Path>) -> String {
    let mut command = vec![program_name(), "run".into()];
    if let Some(folder) = data_dir {
        let folder = std::path::absolute(folder).unwrap_or_else(|_| folder.into());
        command.extend(["--data-dir".into(), folder.to_string_lossy().into_owned()]);
    }
    let leaves = running_leaves(&config.cluster.root, "");
    let has_default = leaves.iter().any(|leaf| leaf == "root.default");
    if leaves.len() > 1 && !has_default && config.cluster.placement.is_empty() {
        command.extend(["--queue".into(), leaves[0].clone()]);
    }
    command.extend(["--", "echo", "hello"].map(String::from));
    words::command_line(&command)
}

fn running_leaves(queue: &QueueSpec, above: &str) -> Vec<String> {
    let name = format!("{above}{}", queue.name);
    match &queue.children[..] {
        _ if queue.stopped => Vec::new(),
        [] if !queue.is_parent => vec![name],
        children => {
            children.iter().flat_map(|child| running_leaves(child, &format!("{name}."))).collect()
        }
    }
}

/// This program as it was called, so that a suggested command works before it is installed.
pub(super) fn program_name() -> String {
    std::env::args_os().next().map_or("warpline".into(), |name| name.to_string_lossy().into_owned())
}
