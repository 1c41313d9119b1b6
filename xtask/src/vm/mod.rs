//! `cargo xtask vm`: installs the archive as the manual says, in a Debian machine with systemd, and checks what needs both.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::conformance::tools::{build_once, cache, run};
use crate::dist;
use crate::workspace::{self, Profile};

/// The first with a systemd of 254 or later.
const RELEASE: &str = "trixie";
const PACKAGES: &str = "systemd-sysv,udev,dbus,procps,linux-image-cloud-amd64";
const UNIT: &str = include_str!("check.service");
const PATIENCE: &str = "20m";

#[derive(clap::Args)]
#[command(
    after_help = "It needs x86-64, qemu-system-x86, mmdebstrap and e2fsprogs; and root, the first time, to make the machine's disk."
)]
pub(crate) struct Args {
    /// Skip the release build
    #[arg(long)]
    debug: bool,
}

pub(crate) fn check(args: &Args) -> Result<()> {
    let binary = workspace::warpline(if args.debug { Profile::Debug } else { Profile::Release })?;
    let (machine, scratch) = (machine()?, tempfile::tempdir()?);
    let files = scratch.path().join("files");
    dist::pack(&binary, &files)?;
    fs::write(files.join("guest.sh"), include_str!("guest.sh"))?;
    fs::write(files.join("install.sh"), steps_of_the_manual()?)?;
    make_disk(&files, &scratch.path().join("files.img"), "1G")?;

    // Emulated, and with no network, so that it runs anywhere.
    let mut qemu = Command::new("timeout");
    qemu.args([
        "--foreground",
        PATIENCE,
        "qemu-system-x86_64",
        "-accel",
        "tcg",
        "-cpu",
        "max",
        "-m",
        "2G",
    ]);
    qemu.args(["-nodefaults", "-nic", "none", "-display", "none", "-no-reboot", "-snapshot"]);
    qemu.arg("-kernel").arg(machine.join("vmlinuz")).arg("-initrd").arg(machine.join("initrd.img"));
    qemu.args([
        "-append",
        "root=/dev/vda rw console=ttyS0 panic=-1 loglevel=2 systemd.show_status=error",
    ]);
    for disk in [machine.join("root.img"), "files.img".into()] {
        let file = disk.display().to_string().replace(',', ",,");
        qemu.args(["-drive", &format!("file={file},format=raw,if=virtio")]);
    }
    qemu.args([
        "-serial",
        "file:console",
        "-chardev",
        "stdio,id=checks,logfile=checks",
        "-serial",
        "chardev:checks",
    ]);
    let outcome = run(qemu.current_dir(&scratch).stdin(Stdio::null()));
    let read = |name| {
        String::from_utf8_lossy(&fs::read(scratch.path().join(name)).unwrap_or_default())
            .into_owned()
    };
    outcome.with_context(|| read("console"))?;
    ensure!(
        read("checks").trim_end().ends_with("All passed."),
        "not all passed. The console:\n{}",
        read("console")
    );
    Ok(())
}

fn steps_of_the_manual() -> Result<String> {
    let page = include_str!("../../../docs/installing.md");
    let block = page.split_once("## As a service").and_then(|(_, rest)| rest.split("```").nth(1));
    let lines = block.context("the manual has no steps for a service")?.lines();
    Ok(Vec::from_iter(lines.filter_map(|line| line.strip_prefix("# "))).join("\n"))
}

/// The folder of a kernel, its initial disk and a root disk, which are made on first use.
fn machine() -> Result<PathBuf> {
    let home = cache()?.join("vm");
    build_once(&home, [RELEASE, PACKAGES, UNIT].concat().as_bytes(), || {
        println!("Making a Debian machine in {}", home.display());
        let scratch = tempfile::tempdir_in(&home)?;
        let root = scratch.path().join("root");
        let mut debian = Command::new("mmdebstrap");
        run(debian.args(["--quiet", "--variant=apt", "--include", PACKAGES, RELEASE]).arg(&root))?;
        fs::write(root.join("etc/systemd/system/check.service"), UNIT)?;
        let wanted = root.join("etc/systemd/system/multi-user.target.wants/check.service");
        std::os::unix::fs::symlink("../check.service", wanted)?;
        for name in ["vmlinuz", "initrd.img"] {
            fs::copy(root.join(name), home.join(name))?;
        }
        make_disk(&root, &home.join("root.img"), "3G")
    })?;
    Ok(home)
}

fn make_disk(folder: &Path, image: &Path, size: &str) -> Result<()> {
    fs::write(image, "")?;
    run(Command::new("mke2fs")
        .args(["-q", "-F", "-t", "ext4", "-d"])
        .arg(folder)
        .arg(image)
        .arg(size))
}
