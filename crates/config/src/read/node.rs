//! `[node]`: the embedded node.

use std::collections::BTreeSet;

use warpline_core::{MEMORY, VCORES};

use super::amounts::Types;
use crate::document::values::{
    duration, expected, flag, name, names, or_unlimited, positive, text,
};
use crate::document::{Node, Section, Value};
use crate::settings::{NodeConfig, NodeResource};

/// A bare number of megabytes below this was probably meant as gigabytes.
const SUSPICIOUS_MB: i64 = 256;
/// Devices that are only counted get the ids from 0 on.
const MAX_NUMBERED_DEVICES: u64 = 65_536;

/// The node's custom resources declare their types, if `[resources]` has not.
pub(super) fn read(top: &Section, types: &mut Types) -> Option<NodeConfig> {
    let section = top.section("node", "node");
    let some = |index| {
        let types = &*types;
        move |value: &Value| match types.absolute(index, value)? {
            0 => Err(expected("more than 0", value)),
            amount => Ok(amount),
        }
    };
    let mut node = NodeConfig {
        name: section.get("name", name),
        memory_mb: section.get("memory", some(MEMORY)),
        vcores: section.get("vcores", some(VCORES)),
        ..NodeConfig::default()
    };
    if let Some(Node { value: Value::Integer(megabytes @ 1..SUSPICIOUS_MB), origin }) =
        section.node("memory")
    {
        let message = format!("a bare number is megabytes; for gigabytes write \"{megabytes}G\"");
        section.report.warn(origin, message);
    }
    section.read("kill_grace", &mut node.kill_grace, duration);
    section.read("enforce_memory", &mut node.enforce_memory, flag);
    section.read("max_processes", &mut node.max_processes, or_unlimited(positive));
    section.read("switch_account", &mut node.switch_account, flag);
    node.shared_account = section.get("shared_account", flag).unwrap_or(!node.switch_account);
    let attributes = warpline_core::reported_attributes(section.map("attributes", text));
    let attributes = attributes.map_err(|refusal| refusal.to_string());
    node.attributes =
        section.report.accept(&section.origin_of("attributes"), attributes).unwrap_or_default();
    let resources = section.named("resources").iter();
    node.resources =
        resources.filter_map(|(name, entry)| resource(name.trim(), entry, types, top)).collect();
    // With NodeManagers, this machine is a node only if the file says so.
    let is_alone = !top.has("hadoop") && !top.has("failover");
    let is_on = section.get("enabled", flag).unwrap_or(top.has("node") || is_alone);
    if is_on && top.has("failover") {
        let why = "ignored: a member of a pair has no embedded node, since no other could take its runs over";
        section.report.warn(&section.origin, why);
        return None;
    }
    if is_on && !node.resources.iter().any(|resource| NodeResource::is_gpu(&resource.name)) {
        node.resources.extend(found_gpus(&section, types));
    }
    is_on.then_some(node)
}

/// With a driver that does not answer the type is still declared, so that the jobs that need it wait.
fn found_gpus(section: &Section, types: &mut Types) -> Option<NodeResource> {
    let devices = crate::gpus::of_this_machine()?.clone().unwrap_or_else(|cause| {
        let message =
            format!("no GPU is handed out until a restart, since nvidia-smi failed: {cause}");
        section.report.warn(&section.origin, message);
        Vec::new()
    });
    let names = types.all.all().iter().map(|known| known.name.clone());
    let name = { names }.find(|name| NodeResource::is_gpu(name)).unwrap_or("gpu".into());
    types.index(&name).or_else(|_| types.declare(&name, "")).ok()?;
    let variable = Some(NodeResource::GPU_VARIABLE.into());
    Some(NodeResource { name, amount: devices.len() as u64, devices, variable })
}

/// An amount, a list of device ids, or a table with either and a variable.
fn resource(
    type_name: &str,
    entry: &Node,
    types: &mut Types,
    top: &Section,
) -> Option<NodeResource> {
    let report = top.report;
    let index = report
        .accept(&entry.origin, types.index(type_name).or_else(|_| types.declare(type_name, "")))?;
    if index <= VCORES {
        report.error(&entry.origin, "belongs directly in [node]");
        return None;
    }
    let absolute = |value: &Value| types.absolute(index, value);
    let (amount, devices, variable) = match &entry.value {
        Value::Table(_) => {
            let section = Section::of("node.resource", entry, report);
            (
                section.get("amount", absolute),
                section.get("devices", names),
                section.get("variable", variable),
            )
        }
        Value::List(_) => (None, report.accept(&entry.origin, names(&entry.value)), None),
        other => (report.accept(&entry.origin, absolute(other)), None, None),
    };
    let variable = variable
        .or_else(|| NodeResource::is_gpu(type_name).then(|| NodeResource::GPU_VARIABLE.to_owned()));
    let numbered = amount.filter(|&amount| variable.is_some() && amount <= MAX_NUMBERED_DEVICES);
    let devices = devices.or(numbered.map(|amount| (0..amount).map(|id| id.to_string()).collect()));
    let has_devices = devices.is_some();
    let devices = devices.unwrap_or_default();
    let listed = devices.len() as u64;
    let problem = match amount {
        _ if devices.iter().collect::<BTreeSet<_>>().len() < devices.len() => {
            "lists a device twice".to_owned()
        }
        Some(amount) if listed > 0 && amount != listed => {
            format!("has an amount of {amount} but {listed} devices")
        }
        _ if listed > 0 && variable.is_none() => {
            "needs `variable`, which tells a run its devices".to_owned()
        }
        _ if !has_devices && variable.is_some() => {
            format!(
                "needs `devices`, or an `amount` of at most {MAX_NUMBERED_DEVICES}, to put in its variable"
            )
        }
        _ => {
            return Some(NodeResource {
                name: type_name.to_owned(),
                amount: amount.unwrap_or(listed),
                devices,
                variable,
            });
        }
    };
    report.error(&entry.origin, problem);
    None
}

fn variable(value: &Value) -> Result<String, String> {
    let variable = name(value)?;
    let valid = variable.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if valid { Ok(variable) } else { Err(expected("the name of an environment variable", value)) }
}
