//! A document as TOML text, laid out for a person to edit: a header for each section and each queue, and dotted keys
//! or inline tables below that.

use super::{Node, Table, Value};

/// Tables whose keys are names that the user chose; each entry gets a header of its own.
const NAMED_TABLES: [&str; 3] = ["queues", "resources", "users"];

pub(crate) fn write_toml(document: &Table) -> String {
    let (mut top, mut sections) = (String::new(), String::new());
    for (key, node) in &document.entries {
        let key = quoted_key(key);
        match &node.value {
            Value::Table(table) if NAMED_TABLES.contains(&key.as_str()) && all_tables(table) => {
                for (name, entry) in &table.entries {
                    write_section(&mut sections, &format!("[{key}.{}]", quoted_key(name)), entry);
                }
            }
            Value::Table(_) => write_section(&mut sections, &format!("[{key}]"), node),
            Value::List(items)
                if !items.is_empty() && items.iter().all(|item| item.as_table().is_some()) =>
            {
                items
                    .iter()
                    .for_each(|item| write_section(&mut sections, &format!("[[{key}]]"), item));
            }
            _ => write_entry(&mut top, &key, node),
        }
    }
    top + &sections
}

fn all_tables(table: &Table) -> bool {
    table.entries.iter().all(|(_, node)| node.as_table().is_some())
}

fn write_section(out: &mut String, header: &str, section: &Node) {
    out.push_str(&format!("\n{header}\n"));
    for (key, node) in section.as_table().iter().flat_map(|table| &table.entries) {
        write_entry(out, &quoted_key(key), node);
    }
}

fn write_entry(out: &mut String, path: &str, node: &Node) {
    match &node.value {
        Value::Table(table) if !table.entries.is_empty() && !is_resource_vector(table) => {
            for (key, node) in &table.entries {
                write_entry(out, &format!("{path}.{}", quoted_key(key)), node);
            }
        }
        value => out.push_str(&format!("{path} = {}\n", inline(value))),
    }
}

fn is_resource_vector(table: &Table) -> bool {
    table.get("memory").is_some() || table.get("vcores").is_some()
}

pub(crate) fn inline(value: &Value) -> String {
    match value {
        Value::Bool(flag) => flag.to_string(),
        Value::Integer(integer) => integer.to_string(),
        Value::Float(float) => toml::Value::Float(*float).to_string(),
        Value::Text(text) => toml::Value::String(text.clone()).to_string(),
        Value::List(items) => {
            format!(
                "[{}]",
                items.iter().map(|item| inline(&item.value)).collect::<Vec<_>>().join(", ")
            )
        }
        Value::Table(table) if table.entries.is_empty() => "{}".to_owned(),
        Value::Table(table) => {
            let pair = |(key, node): &(String, Node)| {
                format!("{} = {}", quoted_key(key), inline(&node.value))
            };
            format!("{{ {} }}", table.entries.iter().map(pair).collect::<Vec<_>>().join(", "))
        }
    }
}

pub(super) fn quoted_key(key: &str) -> String {
    let bare =
        !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-');
    // A JSON string is a TOML basic string, and unlike TOML's own writer never spans lines, which a key may not.
    if bare { key.to_owned() } else { serde_json::Value::from(key).to_string() }
}
