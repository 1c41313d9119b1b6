//! The scenarios of `tests/hadoop/scenarios`, against what Hadoop's manager made of them.

use super::stage::{Stage, hadoop};

fn check(script: &str, recorded: &str) {
    fn lines(text: &str) -> impl Iterator<Item = &str> {
        text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'))
    }
    let is_setting =
        |line: &&str| ["site ", "set ", "<"].iter().any(|start| line.starts_with(start));
    let (common, scenarios) = script.split_once("\nscenario ").unwrap();
    let scenarios: Vec<_> = scenarios.split("\nscenario ").collect();
    let recorded: Vec<_> = recorded.split_terminator("\n\n").collect();
    assert_eq!(scenarios.len(), recorded.len(), "every scenario has a recorded outcome");

    let mut differences = String::new();
    for (scenario, recorded) in scenarios.into_iter().zip(recorded) {
        let (name, body) = scenario.split_once('\n').unwrap();
        println!("Playing {name}");
        let mut stage = Stage::new(hadoop(lines(common).chain(lines(body).filter(is_setting))));
        let mut outcome = name.to_owned();
        for step in lines(body).filter(|line| !is_setting(line)) {
            if step == "report" {
                outcome += &format!("\n  {}", stage.report());
            } else {
                stage.play(step);
            }
        }
        if outcome != recorded {
            differences += &format!("\nrecorded for {recorded}\nfound for {outcome}");
        }
    }
    assert!(differences.is_empty(), "{differences}");
}

#[test]
fn fair_settles_where_hadoop_does() {
    check(
        include_str!("../../hadoop/scenarios/fair.txt"),
        include_str!("../../hadoop/scenarios/fair.recorded"),
    );
}

#[test]
fn capacity_settles_where_hadoop_does() {
    check(
        include_str!("../../hadoop/scenarios/capacity.txt"),
        include_str!("../../hadoop/scenarios/capacity.recorded"),
    );
}
