//! `warpline serve`

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use serde_json::json;
use warpline_config::{Config, Source};
use warpline_server::{IpNet, LogFormat, Options, Server, Telemetry};

use crate::client::ADDRESS_FILE;
use crate::global::Global;
use crate::output::{remark, say};
use crate::words;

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
    /// With --hadoop-conf, believe the user names that callers from this network give; may be repeated
    #[arg(long = "trust-network", value_name = "CIDR", value_delimiter = ',')]
    trust_networks: Vec<IpNet>,
}

pub(crate) fn run(args: Args, global: &Global) -> Result<ExitCode> {
    let data_dir = global.data_dir()?;
    let source = match (args.config, args.hadoop_conf) {
        (Some(file), _) => Source::of(&file),
        (None, Some(folder)) => Source::HadoopDir(folder),
        (None, None) => Source::Defaults,
    };
    if matches!(source, Source::Defaults) && Path::new("warpline.toml").exists() {
        remark!(
            "not reading the warpline.toml in this folder; name it with --config if you mean to"
        );
    }
    let config = Config::load(&source)?;
    let mut options = Options::new(config, &data_dir);
    options.listen = args.listen;
    options.trust_networks = args.trust_networks;

    let _telemetry = Telemetry::start(if global.json { LogFormat::Json } else { LogFormat::Text })?;
    let runtime = tokio::runtime::Runtime::new()?;
    let server = runtime.block_on(Server::start(options))?;
    let _address = AddressFile::write(&data_dir, &server.url())?;
    announce(&server, &data_dir, global);
    runtime.block_on(server.run())?;
    Ok(ExitCode::SUCCESS)
}

/// The one JSON line, or the few of text, that say the server is ready.
fn announce(server: &Server, data_dir: &Path, global: &Global) {
    let url = server.url();
    if global.json {
        let (data_dir, token_file) =
            (data_dir.to_string_lossy(), server.token_path().to_string_lossy());
        return say!("{}", json!({ "url": url, "data_dir": data_dir, "token_file": token_file }));
    }
    let mut next = vec![program_name(), "run".into()];
    if global.data_dir.is_some() {
        let folder = std::path::absolute(data_dir).unwrap_or_else(|_| data_dir.into());
        next.extend(["--data-dir".into(), folder.to_string_lossy().into_owned()]);
    }
    next.extend(["--", "echo", "hello"].map(String::from));
    say!(
        "Warpline {} is listening on {url}\nIts state, logs and first token are in {}\n\nIn another terminal, try:\n  {}\n",
        env!("CARGO_PKG_VERSION"),
        data_dir.display(),
        words::command_line(&next),
    );
}

/// This program as it was called, so that a suggested command works before it is installed.
pub(super) fn program_name() -> String {
    std::env::args_os().next().map_or("warpline".into(), |name| name.to_string_lossy().into_owned())
}

/// Tells clients of the same data folder where the server is, for as long as it runs.
pub(super) struct AddressFile(PathBuf);

impl AddressFile {
    pub(super) fn write(data_dir: &Path, url: &str) -> Result<Self> {
        let path = data_dir.join(ADDRESS_FILE);
        let draft = path.with_extension("new");
        fs::write(&draft, format!("{url}\n"))
            .and_then(|()| fs::rename(&draft, &path))
            .with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Self(path))
    }
}

impl Drop for AddressFile {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}
