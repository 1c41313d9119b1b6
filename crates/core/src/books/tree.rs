//! Changes the shape of the queue tree. Queues keep their ids, usage and metrics for as long as they keep their names.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Party;
use crate::{Books, Queue, QueueId, QueueOrigin, QueueSpec, Rejected, Template};

pub(super) const MAX_DEPTH: usize = 64;
pub(super) const MAX_QUEUES: usize = 100_000;
const MAX_NAME: usize = 1024;
/// In a template's access list: the user whom the queue is named after.
const NAMESAKE: &str = "%user";

pub(super) fn check_name(name: &str) -> Result<(), Rejected> {
    let cause = if name.len() > MAX_NAME {
        format!("a name is longer than {MAX_NAME} bytes")
    } else if name.is_empty()
        || name.trim() != name
        || name.contains(|c: char| c == '.' || c.is_control())
    {
        format!(
            "the name {name:?} is blank, starts or ends with a space, or has a dot or a control character"
        )
    } else {
        return Ok(());
    };
    Err(Rejected::invalid("queue", cause))
}

fn check_spec(spec: &QueueSpec) -> Result<(), Rejected> {
    check_name(&spec.name)?;
    if !(spec.weight >= 0.0 && spec.weight.is_finite()) {
        return Err(Rejected::invalid(
            "queue",
            format!("the weight of {} is {}", spec.name, spec.weight),
        ));
    }
    Ok(())
}

impl Template {
    /// The spec of a queue created under a parent with this template; `None` if it allows no such queue.
    pub(super) fn instantiate(this: &Arc<Self>, name: &str, is_leaf: bool) -> Option<QueueSpec> {
        let own = this.by_name.get(name).unwrap_or(this);
        let mut spec = if is_leaf { own.leaf.clone() } else { own.parent.clone()? };
        (spec.name, spec.is_parent) = (name.into(), !is_leaf);
        spec.template = if is_leaf { None } else { spec.template.or_else(|| Some(this.clone())) };
        spec.children.clear();
        let acls = spec.submit_acl.iter_mut().chain(&mut spec.admin_acl);
        for acl in acls.filter(|acl| acl.users.iter().any(|user| user == NAMESAKE)) {
            acl.users.retain(|user| user != NAMESAKE);
            acl.users.extend([name.to_owned(), name.replace("_dot_", ".")]);
            acl.users.dedup();
        }
        Some(spec)
    }
}

/// A checked tree as full names and specs without children, parents first.
pub(crate) struct Flattened(Vec<(String, QueueSpec)>);

impl Books {
    /// Checks that `root` can take the place of the present tree.
    pub(crate) fn flatten(&self, root: QueueSpec) -> Result<Flattened, Rejected> {
        let refuse = |cause: String| Err(Rejected::invalid("queue", cause));
        if root.name != "root" {
            return refuse(format!("the top queue is called {:?}, not \"root\"", root.name));
        }
        let (mut flat, mut seen, mut stack) =
            (Vec::new(), BTreeMap::new(), vec![(root.name.clone(), root, 1)]);
        while let Some((name, mut spec, depth)) = stack.pop() {
            check_spec(&spec)?;
            if depth > MAX_DEPTH || flat.len() >= MAX_QUEUES {
                return refuse(format!("a tree may have {MAX_QUEUES} queues, {MAX_DEPTH} deep"));
            }
            spec.is_parent |= depth == 1 || !spec.children.is_empty() || spec.template.is_some();
            if seen.insert(name.clone(), spec.is_parent).is_some() {
                return refuse(format!("{name} is defined twice"));
            }
            let children = std::mem::take(&mut spec.children).into_iter().rev();
            stack
                .extend(children.map(|child| (format!("{name}.{}", child.name), child, depth + 1)));
            flat.push((name, spec));
        }
        for (_, queue) in self.queues().filter(|(_, queue)| queue.counts.live > 0) {
            if seen.get(queue.name()) == Some(&queue.is_leaf) {
                let (name, becomes) =
                    (queue.name(), if queue.is_leaf { "a parent" } else { "a leaf" });
                return refuse(format!(
                    "{name} has applications, so it cannot become {becomes}; move them first"
                ));
            }
        }
        Ok(Flattened(flat))
    }

    pub(crate) fn reshape(&mut self, Flattened(flat): Flattened) {
        let mut order = BTreeMap::new();
        for (name, spec) in flat {
            let parent = name.rsplit_once('.').and_then(|(parent, _)| self.by_full_name(parent));
            order.insert(self.put(parent, spec, QueueOrigin::Configured), order.len());
        }
        for id in self.top_down() {
            self.queues[id]
                .children
                .sort_by_key(|child| order.get(child).copied().unwrap_or(usize::MAX));
            if !order.contains_key(&id) {
                self.review_unlisted(id);
            }
        }
        for id in self.top_down().into_iter().rev() {
            self.delete_if_drained(id);
        }
    }

    /// Settles what becomes of a queue that the configuration does not name.
    fn review_unlisted(&mut self, id: QueueId) {
        let queue = &self.queues[id];
        let parent = &self.queues[queue.parent.expect("the root is always configured")];
        let has_home = !parent.is_leaf && parent.origin != QueueOrigin::Removed;
        if has_home && queue.origin == QueueOrigin::Managed {
            return;
        }
        let template = parent
            .spec
            .template
            .as_ref()
            .filter(|_| has_home && queue.origin == QueueOrigin::Dynamic);
        match template
            .and_then(|template| Template::instantiate(template, &queue.spec.name, queue.is_leaf))
        {
            Some(spec) => self.queues[id].spec = Arc::new(spec),
            None => self.queues[id].origin = QueueOrigin::Removed,
        }
    }

    /// Deletes the queue if it is removed and has nothing left in it, and says whether it did.
    pub(crate) fn delete_if_drained(&mut self, id: QueueId) -> bool {
        let queue = &self.queues[id];
        if queue.origin != QueueOrigin::Removed
            || queue.counts.live > 0
            || !queue.children.is_empty()
        {
            return false;
        }
        self.remember(Party::Queue(id));
        let queue = self.queues.remove(id);
        self.by_name.remove(&queue.name);
        let namesakes = self
            .by_last_part
            .get_mut(&queue.spec.name)
            .expect("every queue is indexed by its last part");
        namesakes.retain(|&other| other != id);
        if namesakes.is_empty() {
            self.by_last_part.remove(&queue.spec.name);
        }
        self.queues[queue.parent.expect("the root is never removed")]
            .children
            .retain(|&child| child != id);
        true
    }

    /// Checks and puts a leaf that the caller, not the configuration, is responsible for.
    pub(crate) fn put_managed(
        &mut self,
        parent: QueueId,
        spec: QueueSpec,
    ) -> Result<QueueId, Rejected> {
        check_spec(&spec)?;
        let above = &self.queues[parent];
        let existing =
            self.by_full_name(&format!("{}.{}", above.name, spec.name)).map(|id| &self.queues[id]);
        let cause = if above.is_leaf || above.origin == QueueOrigin::Removed {
            "cannot take another child"
        } else if spec.is_parent || !spec.children.is_empty() || spec.template.is_some() {
            "can only be given a leaf"
        } else if existing
            .is_some_and(|queue| !queue.is_leaf || queue.origin == QueueOrigin::Configured)
        {
            "already has a configured child of that name"
        } else if existing.is_none() && self.queues.len() >= MAX_QUEUES {
            "cannot take another child, since the tree is at its limit"
        } else {
            return Ok(self.put(Some(parent), spec, QueueOrigin::Managed));
        };
        Err(Rejected::invalid("queue", format!("{} {cause}", above.name)))
    }

    /// Adds a queue, or gives the one of that name a new spec.
    pub(crate) fn put(
        &mut self,
        parent: Option<QueueId>,
        spec: QueueSpec,
        origin: QueueOrigin,
    ) -> QueueId {
        let name = parent.map_or_else(
            || spec.name.clone(),
            |parent| format!("{}.{}", self.queues[parent].name, spec.name),
        );
        let id = self.by_full_name(&name).unwrap_or_else(|| {
            let name: Arc<str> = name.into();
            let id = self.queues.insert(Queue::new(name.clone(), parent, self.partitions.len()));
            self.by_name.insert(name, id);
            self.by_last_part.entry(spec.name.clone()).or_default().push(id);
            if let Some(parent) = parent {
                self.queues[parent].children.push(id);
            }
            self.recall(Party::Queue(id));
            id
        });
        let queue = &mut self.queues[id];
        (queue.is_leaf, queue.origin, queue.spec) = (!spec.is_parent, origin, Arc::new(spec));
        id
    }
}
