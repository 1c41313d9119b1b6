//! Access lists: `"*"`, or names of users and of `@groups`.

use std::sync::Arc;

use warpline_core::{Acl, QueueSpec, Template};

use crate::document::Value;
use crate::document::values::names;

pub(super) fn acl(value: &Value) -> Result<Acl, String> {
    let mut acl = Acl::nobody();
    for name in names(value)? {
        match name.strip_prefix('@') {
            None if name == "*" => return Ok(Acl::everybody()),
            None if name.contains(' ') => {
                return Err(format!(
                    "`{name}` has a space; list users and groups as [\"alice\", \"@staff\"]"
                ));
            }
            None => acl.users.push(name),
            Some(group) => acl.groups.push(group.trim().to_owned()),
        }
    }
    Ok(acl)
}

/// Opens every queue that no `submit` list covers. The core adds up the lists from the root down, so a root that
/// was simply open would make every other list void.
pub(super) fn open_unlisted(queue: &mut QueueSpec) {
    if queue.submit_acl.is_some() {
        return;
    }
    if !has_list_below(queue) {
        queue.submit_acl = Some(Acl::everybody());
        return;
    }
    queue.submit_acl = Some(Acl::nobody());
    queue.children.iter_mut().for_each(open_unlisted);
    queue.template.iter_mut().for_each(open_created);
}

fn open_created(template: &mut Arc<Template>) {
    let template = Arc::make_mut(template);
    std::iter::once(&mut template.leaf).chain(&mut template.parent).for_each(open_unlisted);
    template.by_name.values_mut().for_each(open_created);
}

fn has_list_below(queue: &QueueSpec) -> bool {
    let templates = queue
        .template
        .iter()
        .flat_map(|template| std::iter::once(template).chain(template.by_name.values()))
        .flat_map(|template| std::iter::once(&template.leaf).chain(&template.parent));
    queue
        .children
        .iter()
        .chain(templates)
        .any(|below| below.submit_acl.is_some() || has_list_below(below))
}
