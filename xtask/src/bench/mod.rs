//! `cargo xtask bench`: named sections, each of which prints one table.

mod table;

use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::Result;
use clap::ValueEnum;

use crate::workspace::{self, Profile};
use table::Table;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The sections to run
    sections: Vec<Section>,
    /// Print one JSON object, keyed by section, in place of tables
    #[arg(long)]
    json: bool,
    /// Skip the release build: checks that a section works, but its figures mean nothing
    #[arg(long)]
    debug: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Section {}

impl Section {
    fn measure(self, _args: &Args) -> Result<Table> {
        match self {}
    }

    fn name(self) -> String {
        self.to_possible_value().expect("no section is hidden").get_name().to_owned()
    }
}

pub(crate) fn run(args: &Args) -> Result<()> {
    if Profile::CURRENT == Profile::Debug && !args.debug {
        let release = workspace::build("xtask", Profile::Release)?;
        return Err(Command::new(release).args(std::env::args_os().skip(1)).exec().into());
    }
    let mut json = serde_json::Map::new();
    for &section in &args.sections {
        let table = section.measure(args)?;
        if args.json {
            json.insert(section.name(), table.to_json());
        } else {
            println!("{}: {table}\n", section.name());
        }
    }
    if args.json {
        println!("{:#}", serde_json::Value::Object(json));
    }
    Ok(())
}
