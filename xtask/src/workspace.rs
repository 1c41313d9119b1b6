//! What every task needs: the repository's folder, its binaries and free ports.

use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

/// Which of Cargo's profiles to build.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Profile {
    Debug,
    Release,
}

impl Profile {
    /// The profile that this program was itself built with.
    pub(crate) const CURRENT: Self =
        if cfg!(debug_assertions) { Self::Debug } else { Self::Release };
}

/// The top folder of the repository.
pub(crate) fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is inside the workspace")
}

/// Builds the `warpline` binary and returns its path. `WARPLINE_BIN` names one to use instead.
pub(crate) fn warpline(profile: Profile) -> Result<PathBuf> {
    match std::env::var_os("WARPLINE_BIN") {
        Some(path) => Ok(std::path::absolute(path)?),
        None => build("warpline-cli", profile),
    }
}

/// A build with a Cargo feature. It has a folder of its own, so that it replaces no other.
pub(crate) fn warpline_with(feature: &str, profile: Profile) -> Result<PathBuf> {
    let folder = root().join("target").join(feature);
    let mut build = cargo();
    build.args(["build", "--quiet", "--features", feature, "--target-dir"]).arg(&folder);
    // Not in the profile itself: the link takes ten minutes and 4 GB, each time.
    build
        .args((profile == Profile::Release).then_some("--release"))
        .env("CARGO_PROFILE_RELEASE_LTO", "fat");
    ensure!(build.status()?.success(), "the binary did not build with {feature}");
    Ok(folder.join(if profile == Profile::Release { "release/warpline" } else { "debug/warpline" }))
}

/// What a program that must succeed prints. Its complaints are in the error, unless the command sends them elsewhere.
pub(crate) fn output(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let done = command.output().with_context(|| format!("cannot run {program}; install it"))?;
    ensure!(done.status.success(), "{command:?}: {}", String::from_utf8_lossy(&done.stderr));
    Ok(String::from_utf8_lossy(&done.stdout).into())
}

/// The Cargo that started us, at the top of the repository, with its messages shown.
pub(crate) fn cargo() -> Command {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.current_dir(root()).stderr(Stdio::inherit());
    cargo
}

/// Builds a package and returns the path of its binary, wherever Cargo's settings put it.
pub(crate) fn build(package: &str, profile: Profile) -> Result<PathBuf> {
    let mut cargo = cargo();
    cargo.args(["build", "--message-format=json-render-diagnostics", "--package", package]);
    if profile == Profile::Release {
        cargo.arg("--release");
    }
    serde_json::Deserializer::from_str(&output(&mut cargo)?)
        .into_iter::<serde_json::Value>()
        .filter_map(|message| Some(PathBuf::from(message.ok()?["executable"].as_str()?)))
        .last()
        .with_context(|| format!("{package} has no binary"))
}

/// The release build of `xtask` as it was at a git revision. It is kept in `target/baseline`.
pub(crate) fn xtask_at(revision: &str) -> Result<PathBuf> {
    let git = |args: &[&str]| output(Command::new("git").current_dir(root()).args(args));
    let commit = git(&["rev-parse", "--verify", "--end-of-options", revision])?;
    let tree = root().join("target/baseline").join(commit.trim());
    let xtask = tree.join("target/release/xtask");
    if !xtask.exists() {
        std::fs::create_dir_all(&tree)?;
        git(&["archive", &format!("--output={}/tree.tar", tree.display()), commit.trim()])?;
        output(Command::new("tar").current_dir(&tree).args(["-xf", "tree.tar"]))?;
        let build = ["build", "--release", "--package", "xtask", "--target-dir", "target"];
        output(cargo().current_dir(&tree).args(build))?;
    }
    Ok(xtask)
}

/// `N` different loopback ports that are free, and are likely to stay so while a JVM starts.
pub(crate) fn free_ports<const N: usize>() -> Result<[u16; N]> {
    // Below the range from which the system hands out ports. Holding a number for UDP,
    // until we exit, keeps it from this function in every process.
    let claim = |port| {
        let held = UdpSocket::bind((Ipv4Addr::LOCALHOST, port)).ok()?;
        TcpListener::bind((Ipv4Addr::LOCALHOST, port)).ok()?;
        std::mem::forget(held);
        Some(port)
    };
    let tries = (0..1000).map(|_| fastrand::u16(12_000..32_000));
    tries.filter_map(claim).take(N).collect::<Vec<_>>().try_into().ok().context("no free ports")
}
