//! The REST page of the manual is true.

use std::process::Command;

use super::without_node;
use crate::harness::{Process, Server, assert_has};

const PAGE: &str = include_str!("../../../../../docs/rest.md");
const SEPARATOR: &str = "=next=";

fn blocks(language: &str) -> impl Iterator<Item = &str> {
    PAGE.split("```").filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

/// Whether `text` is `pattern`, with anything in place of each `…`.
fn fits(pattern: &str, text: &str) -> bool {
    match pattern.split_once('…') {
        None => pattern == text,
        Some((head, tail)) => text
            .strip_prefix(head)
            .is_some_and(|rest| rest.char_indices().any(|(at, _)| fits(tail, &rest[at..]))),
    }
}

#[test]
fn the_walk_through_with_curl_prints_what_the_page_shows() {
    if Command::new("curl").arg("--version").output().is_err() {
        return eprintln!("skipped: curl is not installed");
    }
    let mut steps: Vec<(String, &str)> = Vec::new();
    for line in blocks("console").flat_map(str::lines) {
        match (line.strip_prefix("$ "), line.strip_prefix("> "), steps.last_mut()) {
            (Some(command), ..) => steps.push((command.into(), "")),
            (_, Some(more), Some((command, _))) => command.extend(["\n", more]),
            (.., step) => step.unwrap().1 = line,
        }
    }
    let server = Server::start(blocks("toml").next().unwrap());
    let script: String =
        steps.iter().map(|(command, _)| format!("{command}\necho {SEPARATOR}\n")).collect();
    let mut shell = Command::new("sh");
    shell
        .args(["-ec", &script])
        .current_dir(server.path(""))
        .env("WARPLINE_SERVER", server.url())
        .env("no_proxy", "*");
    let outcome = Process::spawn(&mut shell).finish();

    for ((command, expected), printed) in steps.iter().zip(outcome.stdout.split(SEPARATOR)) {
        assert!(fits(expected, printed.trim()), "{command}\nprinted {printed}\nand not {expected}");
    }
    assert_eq!(
        (outcome.code, outcome.stdout.matches(SEPARATOR).count()),
        (Some(0), steps.len()),
        "{outcome:?}"
    );
}

#[test]
fn the_description_is_whole_and_the_page_names_each_of_its_routes() {
    let description = without_node("fifo", "").get("/api/v1/openapi.json");
    for path in description["paths"].as_object().unwrap().keys() {
        assert_has(PAGE, &format!("{}`", path.strip_prefix("/api/v1/").unwrap()));
    }
    let run_index = &description["paths"]["/api/v1/jobs/{id}/runs"]["get"]["parameters"][1];
    assert_eq!(run_index["schema"]["format"], "uint32", "{run_index}");
    for (path, method, required) in [("jobs", "post", true), ("nodes/{id}/drain", "put", false)] {
        let body = &description["paths"][format!("/api/v1/{path}")][method]["requestBody"];
        assert_eq!(body["required"], required, "{path}");
    }
    for reference in description.to_string().split("#/components/schemas/").skip(1) {
        let name = reference.split('"').next().unwrap();
        assert!(description["components"]["schemas"][name].is_object(), "no schema {name}");
    }
}
