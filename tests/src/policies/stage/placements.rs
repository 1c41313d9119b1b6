//! A master's scheduling requests and resizes, and what has come of them.

use std::collections::BTreeMap;

use warpline_core::{
    AllocateReply, AllocateRequest, AskUpdate, Cardinality, Constraint, Container, ContainerId,
    Direction, PlacementTerms, Resize, ResizeRefusal, Resources,
};

#[derive(Default)]
pub(super) struct Placements {
    pub(super) master_node: Option<String>,
    containers: BTreeMap<ContainerId, Container>,
    pub(super) next: AllocateRequest,
    requested: i64,
    refusals: Vec<String>,
    rejected: u32,
}

/// Reads the distributed shell's spelling, and returns what follows.
fn constraint(text: &str) -> (Constraint, &str) {
    for (start, join) in [("AND(", Constraint::And as fn(_) -> _), ("OR(", Constraint::Or)] {
        let Some(mut rest) = text.strip_prefix(start) else { continue };
        let mut parts = Vec::new();
        loop {
            let (part, after) = constraint(rest);
            parts.push(part);
            rest = &after[1..];
            if after.starts_with(')') {
                return (join(parts), rest);
            }
        }
    }
    let (test, rest) = text.split_at(text.find([':', ')']).unwrap_or(text.len()));
    let (domain, target, min, max) = match test.split(',').collect::<Vec<_>>()[..] {
        ["NOTIN", domain, target] => (domain, target, 0, 0),
        ["IN", domain, target] => (domain, target, 1, u32::MAX),
        ["CARDINALITY", domain, target, min, max] => {
            (domain, target, min.parse().unwrap(), max.parse().unwrap())
        }
        _ => return (Constraint::Attribute(test.parse().unwrap()), rest),
    };
    let (namespace, tag) = target.rsplit_once('/').unwrap_or(("", target));
    let (domain, namespace) = (domain.parse().unwrap(), namespace.parse().unwrap());
    (Constraint::Cardinality(Cardinality { domain, namespace, tag: tag.into(), min, max }), rest)
}

impl Placements {
    pub(super) fn place(&mut self, ask: AskUpdate, tag: &str, text: &str) {
        self.requested += 1;
        let terms = PlacementTerms::new([tag.into()], Some(constraint(text).0));
        self.next.asks.push(AskUpdate { request_id: self.requested, terms, ..ask });
    }

    pub(super) fn resize(&mut self, number: usize, size: Resources, version: Option<u32>) {
        let old = self.containers.values().nth(number - 1).expect("a task");
        let direction =
            if size.memory() > old.size.memory() { Direction::Up } else { Direction::Down };
        let version = version.unwrap_or(old.version);
        self.next.resizes.push(Resize { container: old.id, version, direction, size });
    }

    /// Says whether a container changed its size, or a request was rejected.
    pub(super) fn hear(&mut self, reply: &AllocateReply) -> bool {
        let news = reply.granted.iter().chain(reply.resized.iter().map(|(_, it)| it));
        self.containers.extend(news.map(|it| (it.id, it.clone())));
        reply.finished.iter().for_each(|(id, _)| drop(self.containers.remove(id)));
        for refused in &reply.refused_resizes {
            let why = match refused.why {
                ResizeRefusal::WrongVersion => "INCORRECT_CONTAINER_VERSION_ERROR",
                ResizeRefusal::OutOfRange => "RESOURCE_OUTSIDE_ALLOWED_RANGE",
                other => panic!("no scenario expects {other:?}"),
            };
            self.refusals.push(format!("{why}@{}", refused.version.unwrap()));
        }
        self.rejected += reply.rejected.iter().map(|it| it.ask.count).sum::<u32>();
        !reply.resized.is_empty() || !reply.rejected.is_empty()
    }

    pub(super) fn show(&self, what: &str) -> String {
        let mut counts = BTreeMap::<&str, usize>::new();
        for Container { node, .. } in self.containers.values() {
            *counts.entry(if what == "racks" { &node.rack } else { &node.id }).or_default() += 1;
        }
        let mut spread = Vec::from_iter(counts.values());
        spread.sort_unstable();
        let sizes =
            self.containers.values().map(|it| format!("{}@{}", it.size.memory(), it.version));
        let items: Vec<String> = match what {
            "nodes" | "racks" => {
                counts.iter().map(|(place, count)| format!("{place}={count}")).collect()
            }
            "spread" => spread.iter().map(ToString::to_string).collect(),
            "sizes" => sizes.collect(),
            "master" => self.master_node.iter().cloned().collect(),
            "refusals" => self.refusals.clone(),
            "rejected" => vec![self.rejected.to_string()],
            _ => panic!("cannot show {what}"),
        };
        items.iter().fold(format!("{what}:"), |line, item| format!("{line} {item}"))
    }
}
