//! The crates keep to the layers that the architecture page gives them.

use std::collections::BTreeMap;
use std::fs;

const CRATES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../crates");

const FOR_TESTS: [&str; 2] = ["crowd", "fuzz"];

/// Some crates are kept from more than those above them: each with all that may depend on it.
const GUARDED: [(&str, &[&str]); 3] =
    [("fair", &["config"]), ("capacity", &["config"]), ("engine", &["service", "server", "cli"])];

#[test]
fn a_crate_depends_only_on_lower_layers() {
    let mut layers = BTreeMap::new();
    for row in include_str!("../../docs/architecture.md").lines() {
        if let ["", layer, names, ..] = row.split('|').collect::<Vec<_>>()[..]
            && let Ok(layer) = layer.trim().parse::<u32>()
        {
            layers.extend(names.split('`').skip(1).step_by(2).map(|name| (name, layer)));
        }
    }
    let names =
        fs::read_dir(CRATES).unwrap().map(|it| it.unwrap().file_name().into_string().unwrap());
    for name in names.filter(|name| !FOR_TESTS.contains(&name.as_str())) {
        let layer = layers.get(&*name).unwrap_or_else(|| panic!("the table lacks {name}"));
        let manifest = fs::read_to_string(format!("{CRATES}/{name}/Cargo.toml")).unwrap();
        let shipped = manifest.split("[dev-dependencies]").next().unwrap();
        for used in shipped
            .lines()
            .filter_map(|line| line.strip_prefix("warpline-")?.split(['.', ' ']).next())
        {
            let is_guarded =
                GUARDED.iter().any(|(it, users)| *it == used && !users.contains(&&*name));
            assert!(
                layers.get(used).is_some_and(|below| below < layer) && !is_guarded,
                "{name} depends on {used}"
            );
        }
    }
}
