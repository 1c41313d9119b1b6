//! The allocation file's `<queuePlacementPolicy>`.

use crate::diagnostic::{Origin, suggestion};
use crate::document::{Node, Table};
use crate::hadoop::{Element, Site};

const RULES: [&str; 7] = [
    "specified",
    "user",
    "primaryGroup",
    "secondaryGroupExistingQueue",
    "nestedUserQueue",
    "default",
    "reject",
];

/// A rule that names a queue.
struct Target {
    /// Below the root.
    path: String,
    create: bool,
    /// The rule's parent rule may create its queue too, or there is none.
    create_parent: bool,
    /// No application gets past it.
    terminal: bool,
}

impl Target {
    fn new(path: &str, create: bool) -> Self {
        Self {
            path: path.to_owned(),
            create,
            create_parent: true,
            terminal: create && path != "%specified",
        }
    }

    fn into_rule(self, origin: &Origin) -> Node {
        let mut rule = Table::default();
        rule.set("queue", format!("root.{}", self.path), origin);
        if self.create {
            rule.set("create", true, origin);
        }
        if !(self.create && self.create_parent) {
            rule.set("declared", if self.create { "parent" } else { "queue" }, origin);
        }
        rule.set("otherwise", if self.terminal { "reject" } else { "next-if-missing" }, origin);
        Node::new(rule, origin)
    }
}

pub(super) fn translate(site: &Site, policy: Option<&Element>, document: &mut Table) {
    let create = site.is_on("yarn.scheduler.fair.allow-undeclared-pools", true);
    let by_user = site.is_on("yarn.scheduler.fair.user-as-default-queue", true);
    let rules = policy.map(|policy| written_rules(site, policy)).unwrap_or_else(|| {
        let targets = [
            Some(Target::new("%specified", create)),
            by_user.then(|| Target::new("%user", create)),
            (!by_user || !create).then(|| Target::new("default", true)),
        ];
        targets.into_iter().flatten().map(|target| target.into_rule(&site.origin)).collect()
    });
    document.set("placement", rules, &site.origin);
}

fn written_rules(site: &Site, policy: &Element) -> Vec<Node> {
    let mut rules = Vec::new();
    let mut ended_at: Option<&Origin> = None;
    for element in &policy.children {
        if !is_rule(element) {
            site.report.warn(
                &element.origin,
                format!("unknown element, ignored{}", suggestion(&element.name, ["rule"])),
            );
            continue;
        }
        let rejects = name(element) == "reject";
        let target = if rejects { None } else { target(site, element, true) };
        if let Some(end) = ended_at {
            let line = end.line.unwrap_or_default();
            site.report.warn(
                &element.origin,
                format!("ignored: no application gets past the rule on line {line}"),
            );
        } else if rejects {
            rules.push(reject(&element.origin));
            ended_at = Some(&element.origin);
        } else if let Some(target) = target {
            ended_at = target.terminal.then_some(&element.origin);
            rules.push(target.into_rule(&element.origin));
        }
    }
    if !policy.children.iter().any(is_rule) {
        site.report.error(
            &policy.origin,
            "has no <rule>; add one, or remove it to get the default placement",
        );
    } else if ended_at.is_none() {
        site.report.warn(
            &policy.origin,
            "an application can get past the last rule, and is then rejected",
        );
        rules.push(reject(&policy.origin));
    }
    rules
}

fn is_rule(element: &Element) -> bool {
    element.name.eq_ignore_ascii_case("rule")
}

fn name(rule: &Element) -> &str {
    rule.attribute("name").unwrap_or_default().trim()
}

fn reject(origin: &Origin) -> Node {
    let mut rule = Table::default();
    rule.set("reject", true, origin);
    Node::new(rule, origin)
}

fn target(site: &Site, rule: &Element, outermost: bool) -> Option<Target> {
    let create = rule.attribute("create").unwrap_or_default();
    let written = site.written(create, &rule.origin);
    let create = create.is_empty() || written.boolean().unwrap_or(false);
    let parent = rule.children.iter().rfind(|child| is_rule(child)).filter(|_| outermost);
    let own = match (name(rule), parent) {
        ("reject" | "nestedUserQueue", _) if !outermost => {
            return written.refuse(format!("the rule {} cannot stand inside another", name(rule)));
        }
        ("nestedUserQueue", None) => {
            return written.refuse("nestedUserQueue needs a rule inside it, for the parent queue");
        }
        ("specified" | "default", Some(_)) => {
            return written.refuse(format!("the rule {} takes no rule inside it", name(rule)));
        }
        ("specified", None) => Target::new("%specified", create),
        ("user" | "nestedUserQueue", _) => Target::new("%user", create),
        ("primaryGroup", _) => Target::new("%primary_group", create),
        ("secondaryGroupExistingQueue", _) => Target::new("%declared_group", false),
        ("default", None) => {
            let queue = rule
                .attribute("queue")
                .map(str::trim)
                .filter(|queue| !queue.is_empty())
                .unwrap_or("default");
            Target::new(
                if queue == "root" { "" } else { queue.strip_prefix("root.").unwrap_or(queue) },
                create,
            )
        }
        (other, _) => {
            let near = suggestion(other, RULES);
            return written
                .refuse(format!("`{other}` is not one of the rules {}{near}", RULES.join(", ")));
        }
    };
    let Some(parent) = parent else { return Some(own) };
    let parent = target(site, parent, false)?;
    Some(Target {
        path: format!("{}.{}", parent.path, own.path).trim_start_matches('.').to_owned(),
        create: own.create,
        create_parent: parent.create,
        terminal: own.terminal && parent.terminal,
    })
}
