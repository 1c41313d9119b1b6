//! Chooses the queue of a new application.
//!
//! One kind of rule expresses the fair scheduler's placement policy and both forms of the capacity scheduler's mappings:
//! a condition, a path with variables, and what to do when that path cannot be used.

use crate::{AppSpec, QueueOrigin, Rejected};

/// What clients send when the user named no queue.
const DEFAULT: &str = "default";

/// One step in choosing a queue; the first that gives one wins. If none does, the application goes to the queue that it
/// names, or else to `default`, or else to the only queue there is.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PlacementRule {
    /// The rule applies only to this user.
    pub user: Option<String>,
    /// The rule applies only to members of this group.
    pub group: Option<String>,
    /// The rule applies only to applications of this name.
    pub application: Option<String>,
    /// The rule applies only if the application names a queue other than `default`, or only if it does not.
    pub named: Option<bool>,
    pub action: PlacementAction,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum PlacementAction {
    Place(PlacementTarget),
    /// Changes what `%default` means for later rules. It starts as `root.default`.
    SetDefault(String),
    #[default]
    Reject,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PlacementTarget {
    /// Names and [`PlacementTarget::VARIABLES`] with dots between. The first may be any queue's short name.
    pub path: String,
    /// The queue may be created, where a template allows it.
    pub create: bool,
    pub declared: Declared,
    pub otherwise: Fallback,
}

/// How much of a path must be in the configuration, as opposed to created on demand.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Declared {
    #[default]
    Nothing,
    Parent,
    Queue,
}

/// What happens when a rule's queue cannot be used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Fallback {
    #[default]
    Next,
    /// Tries the next rule if the queue is missing, and refuses the application if it is a parent.
    NextIfMissing,
    /// Uses `%default`.
    Default,
    Reject,
}

impl PlacementTarget {
    /// `%secondary_group` is the first group after the primary one that has a queue at that place in the path;
    /// `%declared_group` is the first of all the user's groups that has a configured one.
    pub const VARIABLES: [&str; 7] = [
        "%user",
        "%primary_group",
        "%secondary_group",
        "%declared_group",
        "%application",
        "%specified",
        "%default",
    ];

    pub fn new(path: impl Into<String>) -> Self {
        Self { path: path.into(), ..Self::default() }
    }
}

impl PlacementRule {
    pub fn new(action: PlacementAction) -> Self {
        Self { action, ..Self::default() }
    }

    fn applies_to(&self, app: &AppSpec, named: bool) -> bool {
        self.user.as_ref().is_none_or(|user| *user == app.user.name)
            && self.group.as_ref().is_none_or(|group| app.user.groups.contains(group))
            && self.application.as_ref().is_none_or(|name| *name == app.name)
            && self.named.is_none_or(|wanted| wanted == named)
    }
}

/// One part of a queue's full name without the spaces around it, or why it cannot be one.
pub fn queue_name_part(part: &str) -> Result<&str, String> {
    const LONGEST: usize = 255;
    match part.trim() {
        "" => Err("a queue's name may not be blank".to_owned()),
        name if name.len() > LONGEST => Err(format!("a queue's name may have {LONGEST} bytes")),
        name if name.contains('.') => {
            Err(format!("{name:?} has a dot, which separates a queue from its parent"))
        }
        name if name.contains(char::is_control) => Err(format!("{name:?} has a control character")),
        name => Ok(name),
    }
}

/// What placement may ask about the queue tree.
pub(crate) trait QueueLookup {
    /// The full name of the existing queue that `name` means: a full name, a name below `root`, or a unique last part.
    fn resolve(&self, name: &str) -> Result<String, Rejected>;
    /// Where the queue with exactly this full name came from, if there is one.
    fn origin(&self, full_name: &str) -> Option<QueueOrigin>;
    /// Whether the queue with this full name exists and takes applications directly.
    fn is_leaf(&self, full_name: &str) -> bool;
    /// Whether a template allows creating this missing leaf, and any missing parent on the way to it.
    /// An error names the limit on all queues that forbids it.
    fn can_create(&self, full_name: &str) -> Result<bool, Rejected>;
    /// The full name of the only leaf, if there is just one.
    fn only_leaf(&self) -> Option<String>;
}

/// Returns the full name of a leaf that exists or can be created.
pub(crate) fn place(
    rules: &[PlacementRule],
    app: &AppSpec,
    queues: &dyn QueueLookup,
) -> Result<String, Rejected> {
    let mut placer = Placer::new(app, queues)?;
    if let Some(queue) = follow(rules, &mut placer)? {
        return Ok(queue);
    }
    let last_resort =
        |path: &str| placer.reach(&PlacementTarget { create: true, ..PlacementTarget::new(path) });
    match placer.specified {
        Some(_) => last_resort("%specified"),
        None => last_resort("%default").or_else(|refusal| {
            last_resort(DEFAULT).ok().or_else(|| queues.only_leaf()).ok_or(refusal)
        }),
    }
}

/// As [`place`], but `None` if no rule gives a queue.
pub(crate) fn place_by_rule(
    rules: &[PlacementRule],
    app: &AppSpec,
    queues: &dyn QueueLookup,
) -> Result<Option<String>, Rejected> {
    follow(rules, &mut Placer::new(app, queues)?)
}

fn follow(rules: &[PlacementRule], placer: &mut Placer<'_>) -> Result<Option<String>, Rejected> {
    // Why the queue that the user asked for was passed over: the most useful thing to say if nothing else takes them.
    let mut passed_over = None;
    for (index, rule) in rules.iter().enumerate() {
        if !rule.applies_to(placer.app, placer.specified.is_some()) {
            continue;
        }
        let target = match &rule.action {
            PlacementAction::Place(target) => target,
            PlacementAction::SetDefault(path) => {
                placer.default = placer.expand(path).unwrap_or_default();
                continue;
            }
            PlacementAction::Reject => {
                let why = passed_over.map(|why: Rejected| format!(" ({why})")).unwrap_or_default();
                return Err(Rejected::Unplaced(format!("rule {} rejects it{why}", index + 1)));
            }
        };
        match (placer.reach(target), target.otherwise) {
            (Ok(queue), _) => return Ok(Some(queue)),
            (Err(refusal), Fallback::Reject)
            | (Err(refusal @ Rejected::NotALeaf(_)), Fallback::NextIfMissing) => {
                return Err(refusal);
            }
            (Err(_), Fallback::Default) => {
                return placer.reach(&PlacementTarget::new("%default")).map(Some);
            }
            (Err(refusal), _)
                if placer.specified.is_some() && target.path.ends_with("%specified") =>
            {
                passed_over = Some(refusal);
            }
            (Err(_), _) => {}
        }
    }
    Ok(None)
}

/// A dotted name with each part trimmed.
fn tidy(name: &str) -> Result<String, Rejected> {
    let parts: Result<Vec<&str>, String> = name.split('.').map(queue_name_part).collect();
    Ok(parts.map_err(|cause| Rejected::invalid("queue", cause))?.join("."))
}

/// A user's or group's name as one part of a path, spelt as Hadoop spells it.
fn as_part(name: &str) -> String {
    name.trim().replace('.', "_dot_")
}

fn join(parent: &str, child: &str) -> String {
    if parent.is_empty() { child.to_owned() } else { format!("{parent}.{child}") }
}

struct Placer<'a> {
    app: &'a AppSpec,
    queues: &'a dyn QueueLookup,
    specified: Option<String>,
    default: String,
}

impl<'a> Placer<'a> {
    fn new(app: &'a AppSpec, queues: &'a dyn QueueLookup) -> Result<Self, Rejected> {
        let asked = app.queue.as_deref().filter(|name| !name.is_empty()).map(tidy).transpose()?;
        let specified = asked.filter(|name| name != DEFAULT);
        Ok(Self { app, queues, specified, default: format!("root.{DEFAULT}") })
    }

    fn reach(&self, target: &PlacementTarget) -> Result<String, Rejected> {
        let path = self.expand(&target.path)?;
        let queue = self.full_name(&path)?;
        let parent = queue.rsplit_once('.').map_or(queue.as_str(), |(parent, _)| parent);
        let declared = match target.declared {
            Declared::Nothing => true,
            Declared::Parent => self.is_declared(parent),
            Declared::Queue => self.is_declared(&queue),
        };
        match self.queues.origin(&queue) {
            Some(_) if declared && self.queues.is_leaf(&queue) => Ok(queue),
            Some(_) if declared => Err(Rejected::NotALeaf(queue)),
            None if declared && target.create && self.queues.can_create(&queue)? => Ok(queue),
            _ => Err(self.queues.resolve(&path).err().unwrap_or_else(|| {
                Rejected::Unplaced(format!("{queue} is not in the configuration"))
            })),
        }
    }

    fn is_declared(&self, full_name: &str) -> bool {
        self.queues.origin(full_name) == Some(QueueOrigin::Configured)
    }

    /// The full name that a path means, whether or not that queue exists.
    fn full_name(&self, path: &str) -> Result<String, Rejected> {
        let first = path.split('.').next().unwrap_or_default();
        if first == "root" {
            return Ok(path.to_owned());
        }
        match self.queues.resolve(first) {
            Ok(found) => Ok(found + &path[first.len()..]),
            Err(refusal @ Rejected::AmbiguousQueue(_)) => Err(refusal),
            Err(_) => Ok(join("root", path)),
        }
    }

    fn expand(&self, template: &str) -> Result<String, Rejected> {
        let groups = self.app.user.groups.iter().map(|group| as_part(group));
        let mut path = String::new();
        for part in template.split('.') {
            let below = |group: &String| self.full_name(&join(&path, group)).unwrap_or_default();
            let value = match part {
                "%user" => Some(as_part(&self.app.user.name)),
                "%primary_group" => groups.clone().next(),
                "%secondary_group" => {
                    groups.clone().skip(1).find(|group| self.queues.origin(&below(group)).is_some())
                }
                "%declared_group" => groups.clone().find(|group| self.is_declared(&below(group))),
                "%application" => Some(self.app.name.clone()),
                "%specified" => self.specified.clone(),
                "%default" => Some(self.default.clone()),
                name => Some(name.to_owned()),
            };
            let value = value
                .ok_or_else(|| Rejected::Unplaced(format!("there is no {part} for {template}")))?;
            // The root is not repeated for a queue that is named in full. It is for a user called root.
            let named_in_full = matches!(part, "%specified" | "%default")
                && value.split('.').next() == Some("root");
            path = if named_in_full && path == "root" { value } else { join(&path, &value) };
        }
        tidy(&path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{AppKind, User};

    /// `root.users` takes new leaves and `root.teams` whole new paths.
    struct Tree;

    const QUEUES: [&str; 10] = [
        "root",
        "root.default",
        "root.prod",
        "root.dev",
        "root.dev.eng",
        "root.dev.etl",
        "root.etl",
        "root.users",
        "root.users.made",
        "root.teams",
    ];

    impl QueueLookup for Tree {
        fn resolve(&self, name: &str) -> Result<String, Rejected> {
            let exact = QUEUES.iter().find(|full| **full == name || **full == join("root", name));
            let found =
                exact.or_else(|| QUEUES.iter().find(|full| full.rsplit('.').next() == Some(name)));
            found
                .map(|full| full.to_string())
                .ok_or(Rejected::UnknownQueue { name: name.into(), known: "-".into() })
        }

        fn origin(&self, full_name: &str) -> Option<QueueOrigin> {
            let origin = if full_name.ends_with("made") {
                QueueOrigin::Dynamic
            } else {
                QueueOrigin::Configured
            };
            QUEUES.contains(&full_name).then_some(origin)
        }

        fn is_leaf(&self, full_name: &str) -> bool {
            QUEUES.contains(&full_name)
                && !["root", "root.dev", "root.users", "root.teams"].contains(&full_name)
        }

        fn can_create(&self, full_name: &str) -> Result<bool, Rejected> {
            Ok(full_name.starts_with("root.teams.")
                || full_name.rsplit_once('.').unwrap().0 == "root.users")
        }

        fn only_leaf(&self) -> Option<String> {
            None
        }
    }

    fn to(path: &str, create: bool, declared: Declared, otherwise: Fallback) -> PlacementRule {
        PlacementRule::new(PlacementAction::Place(PlacementTarget {
            path: path.into(),
            create,
            declared,
            otherwise,
        }))
    }

    fn existing(path: &str) -> PlacementRule {
        to(path, false, Declared::Nothing, Fallback::Next)
    }

    /// `who` is a user and then their groups. A refusal comes back as its text.
    fn placed(rules: &[PlacementRule], who: &[&str], queue: Option<&str>) -> String {
        let user =
            User::new(who[0]).with_groups(who[1..].iter().map(|group| group.to_string()).collect());
        let app = AppSpec {
            name: "nightly".into(),
            queue: queue.map(Into::into),
            ..AppSpec::new(user, AppKind::Unmanaged)
        };
        place(rules, &app, &Tree).unwrap_or_else(|refusal| refusal.to_string())
    }

    #[test]
    fn without_rules_the_named_queue_or_the_default_is_used() {
        for (asked, queue) in [
            (None, "root.default"),
            (Some(""), "root.default"),
            (Some("default"), "root.default"),
            (Some("eng"), "root.dev.eng"),
            (Some("dev.eng"), "root.dev.eng"),
            (Some("root.dev.eng"), "root.dev.eng"),
            (Some("users.new"), "root.users.new"),
        ] {
            assert_eq!(placed(&[], &["ann"], asked), queue);
        }
        assert!(placed(&[], &["ann"], Some("dev")).contains("is a parent queue"));
        assert!(placed(&[], &["ann"], Some("nowhere")).contains("there is no queue \"nowhere\""));
    }

    #[test]
    fn a_blank_name_is_refused_and_spaces_around_a_name_are_dropped() {
        for blank in [" ", "\u{a0}", "users. ", "users..x", ".prod"] {
            assert!(placed(&[], &["ann"], Some(blank)).contains("may not be blank"), "{blank:?}");
        }
        assert_eq!(placed(&[], &["ann"], Some("prod ")), "root.prod");
        assert_eq!(placed(&[], &["ann"], Some("users. made\u{a0}")), "root.users.made");
    }

    #[test]
    fn names_of_users_and_groups_are_single_parts_of_a_path() {
        let rules =
            [to("root.teams.%primary_group.%user", true, Declared::Nothing, Fallback::Reject)];
        assert_eq!(placed(&rules, &["a.b", "x.y"], None), "root.teams.x_dot_y.a_dot_b");
        assert!(placed(&rules, &["loner"], None).contains("no %primary_group"));
    }

    #[test]
    fn a_group_is_chosen_by_whether_it_has_a_queue() {
        assert_eq!(
            placed(&[existing("dev.%secondary_group")], &["ann", "eng", "x", "etl"], None),
            "root.dev.etl"
        );
        assert_eq!(
            placed(&[existing("dev.%declared_group")], &["ann", "eng", "x", "etl"], None),
            "root.dev.eng"
        );
        assert_eq!(
            placed(&[existing("users.%secondary_group")], &["ann", "x", "made"], None),
            "root.users.made"
        );
        assert_eq!(
            placed(&[existing("users.%declared_group")], &["ann", "x", "made"], None),
            "root.default"
        );
    }

    #[test]
    fn a_rule_can_insist_on_configured_queues() {
        let configured = [to("users.%user", false, Declared::Queue, Fallback::Next)];
        assert_eq!(placed(&configured, &["made"], None), "root.default");
        let under_configured =
            [to("root.%specified.%user", true, Declared::Parent, Fallback::Next), existing("prod")];
        assert_eq!(placed(&under_configured, &["ann"], Some("root.teams")), "root.teams.ann");
        assert_eq!(placed(&under_configured, &["ann"], Some("teams.new")), "root.prod");
    }

    #[test]
    fn each_fallback_does_what_it_says() {
        let after = |otherwise, asked| {
            let set_default = PlacementRule::new(PlacementAction::SetDefault("etl".into()));
            placed(
                &[
                    set_default,
                    to("%specified", false, Declared::Nothing, otherwise),
                    existing("prod"),
                ],
                &["ann"],
                asked,
            )
        };
        assert_eq!(after(Fallback::Next, Some("dev")), "root.prod");
        assert_eq!(after(Fallback::NextIfMissing, Some("gone")), "root.prod");
        assert!(after(Fallback::NextIfMissing, Some("dev")).contains("is a parent queue"));
        assert_eq!(after(Fallback::Default, Some("gone")), "root.etl");
        assert!(after(Fallback::Reject, Some("gone")).contains("there is no queue"));
    }

    #[test]
    fn a_rule_applies_only_when_all_its_conditions_hold() {
        let rules = [
            PlacementRule { user: Some("ann".into()), named: Some(false), ..existing("prod") },
            PlacementRule {
                group: Some("ops".into()),
                application: Some("nightly".into()),
                ..existing("eng")
            },
        ];
        assert_eq!(placed(&rules, &["ann"], Some("default")), "root.prod");
        assert_eq!(placed(&rules, &["ann"], Some("etl")), "root.etl");
        assert_eq!(placed(&rules, &["bob", "staff", "ops"], Some("etl")), "root.dev.eng");
    }

    #[test]
    fn a_rejection_says_why_the_named_queue_was_passed_over() {
        let refusal =
            placed(&[existing("%specified"), PlacementRule::default()], &["ann"], Some("prdo"));
        assert!(refusal.contains("rule 2 rejects it (there is no queue \"prdo\""), "{refusal}");
    }
}
