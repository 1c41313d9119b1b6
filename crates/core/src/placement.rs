//! Chooses the queue of a new application.

use crate::{AppSpec, Rejected};

/// One step in choosing a queue; the first that gives one wins.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum PlacementRule {
    /// The queue that the application names.
    Specified,
}

/// What placement may ask about the queue tree.
pub(crate) trait QueueLookup {
    /// The full name of the existing queue that `name` means: a full name, a name below `root`, or a unique last part.
    fn resolve(&self, name: &str) -> Result<String, Rejected>;
    /// Whether the queue with this full name exists and takes applications directly.
    fn is_leaf(&self, full_name: &str) -> bool;
    /// Whether a template allows creating this missing leaf, and any missing parent on the way to it.
    fn can_create(&self, full_name: &str) -> bool;
    /// The full name of the only leaf, if there is just one.
    fn only_leaf(&self) -> Option<String>;
}

/// Returns the full name of a leaf that exists or can be created. Without rules, that is the queue named, or the default.
pub(crate) fn place(
    _rules: &[PlacementRule],
    app: &AppSpec,
    queues: &dyn QueueLookup,
) -> Result<String, Rejected> {
    let Some(name) = app.queue.as_deref().map(str::trim) else {
        return queues.resolve("default").or_else(|refusal| queues.only_leaf().ok_or(refusal));
    };
    match queues.resolve(name) {
        Ok(found) if queues.is_leaf(&found) => Ok(found),
        Ok(found) => Err(Rejected::NotALeaf(found)),
        Err(refusal) => {
            let full_name =
                if name.starts_with("root.") { name.to_owned() } else { format!("root.{name}") };
            if queues.can_create(&full_name) { Ok(full_name) } else { Err(refusal) }
        }
    }
}
