//! A section's result, printed as a table or as JSON.

use std::fmt;

use comfy_table::CellAlignment;
use serde_json::{Value, json};

/// Rows are JSON objects with the same keys, which name the columns and their units.
pub(crate) struct Table {
    workload: String,
    rows: Vec<Value>,
}

impl Table {
    pub(crate) fn new(workload: impl Into<String>) -> Self {
        Self { workload: workload.into(), rows: Vec::new() }
    }

    pub(crate) fn push(&mut self, row: Value) {
        self.rows.push(row);
    }

    pub(crate) fn to_json(&self) -> Value {
        json!({ "workload": self.workload, "rows": self.rows })
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows = || self.rows.iter().filter_map(Value::as_object);
        let mut table = comfy_table::Table::new();
        if let Some(first) = rows().next() {
            table.set_header(first.keys().map(|key| key.replace('_', " ")));
        }
        for row in rows() {
            table.add_row(row.values().map(cell));
        }
        for column in table.column_iter_mut().skip(1) {
            column.set_cell_alignment(CellAlignment::Right);
        }
        write!(f, "{}\n{table}", self.workload)
    }
}

fn cell(value: &Value) -> String {
    match (value, value.as_f64()) {
        (Value::String(text), _) => text.clone(),
        (Value::Null, _) => "-".to_owned(),
        (_, Some(number)) if value.is_f64() && number.abs() < 100.0 => format!("{number:.2}"),
        (_, Some(number)) => format!("{number:.0}"),
        _ => value.to_string(),
    }
}
