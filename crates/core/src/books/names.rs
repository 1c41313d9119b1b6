//! Finds queues by the names that users type, and says who may use them.

use super::tree::{MAX_DEPTH, MAX_QUEUES, check_name};
use crate::placement::QueueLookup;
use crate::{Books, QueueId, QueueOrigin, QueueSpec, QueueState, Rejected, Template, User};

impl Books {
    pub(crate) fn by_full_name(&self, name: &str) -> Option<QueueId> {
        self.by_name.get(name).copied()
    }

    /// A full name, a name below `root`, or a last part that only one queue has.
    pub(crate) fn find_queue(&self, name: &str) -> Result<QueueId, Rejected> {
        let name = name.trim();
        if name.is_empty() {
            return Err(Rejected::invalid("queue", "the name is blank"));
        }
        if let Some(id) =
            self.by_full_name(name).or_else(|| self.by_full_name(&format!("root.{name}")))
        {
            return Ok(id);
        }
        match self.by_last_part.get(name).map(Vec::as_slice) {
            Some(&[id]) => Ok(id),
            Some(_) => Err(Rejected::AmbiguousQueue(name.into())),
            None => Err(Rejected::UnknownQueue {
                name: name.chars().take(200).collect(),
                known: self.some_leaves(),
            }),
        }
    }

    /// The queue itself, unless it has a plan: then its child that takes applications without a reservation.
    pub(crate) fn destination(&self, id: QueueId) -> QueueId {
        let queue = &self.queues[id];
        self.by_full_name(&format!("{}.{}-default", queue.name, queue.spec.name)).unwrap_or(id)
    }

    fn open_leaves(&self) -> impl Iterator<Item = &str> {
        let open = self
            .queues()
            .filter(|&(id, queue)| queue.is_leaf && self.queue_state(id) == QueueState::Running);
        open.map(|(_, queue)| queue.name())
    }

    fn some_leaves(&self) -> String {
        const SHOWN: usize = 10;
        let mut names: Vec<&str> = self.open_leaves().take(SHOWN + 1).collect();
        match names.len() {
            0 => names.push("none"),
            1..=SHOWN => {}
            _ => names[SHOWN] = "...",
        }
        names.join(", ")
    }

    pub(crate) fn queue_state(&self, id: QueueId) -> QueueState {
        let is_closed =
            |id| self.queues[id].spec.stopped || self.queues[id].origin == QueueOrigin::Removed;
        match (self.path(id).any(is_closed), self.queues[id].counts.live) {
            (false, _) => QueueState::Running,
            (true, 0) => QueueState::Stopped,
            (true, _) => QueueState::Draining,
        }
    }

    /// The deepest existing queue on the way to `full_name`, and the parts of the name below it.
    pub(crate) fn nearest<'a>(&self, full_name: &'a str) -> Option<(QueueId, Vec<&'a str>)> {
        let (mut name, mut missing) = (full_name, Vec::new());
        while missing.len() <= MAX_DEPTH {
            if let Some(id) = self.by_full_name(name) {
                missing.reverse();
                return Some((id, missing));
            }
            let (parent, last) = name.rsplit_once('.')?;
            missing.push(last);
            name = parent;
        }
        None
    }

    /// The queue under which `full_name` would be created, and the specs of the queues to create, top down.
    pub(crate) fn plan_creation(&self, full_name: &str) -> Option<(QueueId, Vec<QueueSpec>)> {
        let (anchor, missing) = self.nearest(full_name)?;
        let queue = &self.queues[anchor];
        let mut template = queue.spec.template.clone()?;
        let allowed = !missing.is_empty()
            && missing.iter().all(|name| check_name(name).is_ok())
            && template.max_children.is_none_or(|most| queue.children.len() < most)
            && self.path(anchor).count() + missing.len() <= MAX_DEPTH
            && self.queues.len() + missing.len() <= MAX_QUEUES;
        if !allowed {
            return None;
        }
        let mut specs = Vec::new();
        for (depth, name) in missing.iter().enumerate() {
            let spec = Template::instantiate(&template, name, depth + 1 == missing.len())?;
            template = spec.template.clone().unwrap_or(template);
            specs.push(spec);
        }
        Some((anchor, specs))
    }

    /// Whether the user may submit to the queue, and whether they may administer it.
    pub(crate) fn rights(&self, id: QueueId, user: &User) -> (bool, bool) {
        self.settings.rights(self.path(id).map(|id| &*self.queues[id].spec), user)
    }
}

impl QueueLookup for Books {
    fn resolve(&self, name: &str) -> Result<String, Rejected> {
        self.find_queue(name).map(|id| self.queues[id].name().to_owned())
    }

    fn is_leaf(&self, full_name: &str) -> bool {
        self.by_full_name(full_name).is_some_and(|id| self.queues[self.destination(id)].is_leaf)
    }

    fn origin(&self, full_name: &str) -> Option<QueueOrigin> {
        self.by_full_name(full_name).map(|id| self.queues[id].origin)
    }

    fn can_create(&self, full_name: &str) -> Result<bool, Rejected> {
        if self.plan_creation(full_name).is_some() {
            return Ok(true);
        }
        let limit = match self.nearest(full_name) {
            _ if full_name.split('.').count() > MAX_DEPTH => format!("be {MAX_DEPTH} levels deep"),
            Some((anchor, missing))
                if self.queues[anchor].spec.template.is_some()
                    && self.queues.len() + missing.len() > MAX_QUEUES =>
            {
                format!("number {MAX_QUEUES}")
            }
            _ => return Ok(false),
        };
        Err(Rejected::invalid("queue", format!("it cannot be created, as queues may {limit}")))
    }

    fn only_leaf(&self) -> Option<String> {
        let mut leaves = self.open_leaves();
        leaves.next().filter(|_| leaves.next().is_none()).map(str::to_owned)
    }
}
