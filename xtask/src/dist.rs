//! `cargo xtask dist`: builds the release archive, then unpacks it elsewhere and uses it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::rest::Server;
use crate::workspace::{self, Profile, output};

const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "share/bash-completion/completions/warpline"),
    ("zsh", "share/zsh/site-functions/_warpline"),
    ("fish", "share/fish/vendor_completions.d/warpline.fish"),
];
/// From the repository, to the archive. It is laid out like `/usr/local`.
const FILES: [(&str, &str); 9] = [
    ("packaging/warpline.service", "lib/systemd/system/warpline.service"),
    ("packaging/warpline.toml", "share/doc/warpline/warpline.toml"),
    ("README.md", "share/doc/warpline/README.md"),
    ("CHANGELOG.md", "share/doc/warpline/CHANGELOG.md"),
    ("LICENSE", "share/doc/warpline/LICENSE"),
    ("docs", "share/doc/warpline/docs"),
    ("recipes", "share/doc/warpline/recipes"),
    ("monitoring", "share/doc/warpline/monitoring"),
    ("examples", "share/doc/warpline/examples"),
];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The folder to write the archive to [default: target/dist]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Also try `cargo install --git` on this repository's last commit
    #[arg(long)]
    install: bool,
    /// Skip the release build: checks the packaging, but the binary is slow
    #[arg(long)]
    debug: bool,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let profile = if args.debug { Profile::Debug } else { Profile::Release };
    let binary = match std::env::var_os("WARPLINE_BIN") {
        Some(_) => workspace::warpline(profile)?,
        None => workspace::warpline_with("zookeeper-kerberos", profile)?,
    };
    let out = args.out.clone().unwrap_or_else(|| workspace::root().join("target/dist"));
    let archive = pack(&binary, &out)?;

    let elsewhere = tempfile::tempdir()?;
    let mut untar = Command::new("tar");
    output(untar.args(["--strip-components=1", "-xzf"]).arg(&archive).current_dir(&elsewhere))?;
    ensure!(elsewhere.path().join("share/man/man1/warpline-run.1").exists(), "no man pages");
    try_out(elsewhere.path()).context("the archive's warpline does not work")?;
    println!("{}", archive.display());
    if args.install { try_cargo_install(args.debug) } else { Ok(()) }
}

/// Returns the path of the archive, which is in the folder `out`.
pub(crate) fn pack(binary: &Path, out: &Path) -> Result<PathBuf> {
    let name = format!("warpline-{}-{}-linux", env!("CARGO_PKG_VERSION"), std::env::consts::ARCH);
    fs::create_dir_all(out)?;
    let archive = std::path::absolute(out.join(format!("{name}.tar.gz")))?;
    let staging = tempfile::tempdir()?;
    lay_out(binary, &staging.path().join(&name))?;
    let mut tar = Command::new("tar");
    tar.args(["--sort=name", "--owner=0", "--group=0", "--mode=u=rwX,go=rX", "-czf"]);
    output(tar.arg(&archive).arg(&name).current_dir(&staging))?;
    Ok(archive)
}

fn lay_out(binary: &Path, root: &Path) -> Result<()> {
    let place = |name: &str| {
        let path = root.join(name);
        fs::create_dir_all(path.parent().unwrap_or(root)).map(|()| path)
    };
    fs::copy(binary, place("bin/warpline")?)?;
    for (shell, name) in COMPLETIONS {
        fs::write(place(name)?, output(Command::new(binary).args(["completions", shell]))?)?;
    }
    output(Command::new(binary).arg("man").arg(root.join("share/man/man1")))?;
    for (source, name) in FILES {
        output(Command::new("cp").arg("-R").arg(workspace::root().join(source)).arg(place(name)?))?;
    }
    Ok(())
}

fn try_cargo_install(debug: bool) -> Result<()> {
    let prefix = tempfile::tempdir()?;
    let mut cargo = workspace::cargo();
    cargo.args(["install", "--locked", "warpline-cli", "--git"]);
    cargo.arg(format!("file://{}", workspace::root().display())).arg("--root").arg(prefix.path());
    output(cargo.args(debug.then_some("--debug")))?;
    try_out(prefix.path()).context("the warpline from cargo install does not work")?;
    println!("cargo install gives a warpline that works");
    Ok(())
}

/// Runs a job and reads the pages, with the `warpline` under an installation's prefix.
fn try_out(prefix: &Path) -> Result<()> {
    let binary = prefix.join("bin/warpline");
    let server = Server::start(&binary, include_str!("../../packaging/warpline.toml"))?;
    let said =
        output(server.client(&binary).args(["run", "--", "echo", "42"]).current_dir(prefix))?;
    ensure!(said == "42\n", "the job printed {said:?}");
    for (page, part) in [("/cluster/apps", "echo"), ("/cluster/static/pages.css", "body")] {
        let text = server.text(page)?;
        ensure!(text.contains(part), "{page} lacks {part:?}");
    }
    Ok(())
}
