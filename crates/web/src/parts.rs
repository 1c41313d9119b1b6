//! What pages are made of: tables, lists of facts, tiles and notices.

use std::fmt::Display;

use askama::Template;
use warpline_core::Millis;

use crate::{link, words};

#[derive(Default, Template)]
#[template(path = "cell.html")]
pub(crate) struct Cell {
    text: String,
    href: String,
    class: &'static str,
    tooltip: String,
    /// A second, quieter line.
    note: String,
    indent: usize,
    bar: Option<Bar>,
    button: Option<Button>,
}

/// Percentages of one whole.
pub(crate) struct Bar {
    used: f64,
    guarantee: Option<f64>,
    max: Option<f64>,
}

/// Posts `fields` to `action`.
pub(crate) struct Button {
    pub(crate) label: &'static str,
    pub(crate) action: String,
    pub(crate) fields: Vec<(&'static str, String)>,
    /// Asked first, unless it is empty.
    pub(crate) question: String,
}

impl Cell {
    pub(crate) fn text(text: impl Display) -> Self {
        Self { text: text.to_string(), ..Self::default() }
    }

    /// Text that is not broken across lines.
    pub(crate) fn short(text: impl Display) -> Self {
        Self { class: "short", ..Self::text(text) }
    }

    pub(crate) fn number(number: impl Into<u64>) -> Self {
        Self::short(words::number(number.into()))
    }

    pub(crate) fn id(text: impl Display) -> Self {
        Self { class: "id", ..Self::text(text) }
    }

    pub(crate) fn app(id: impl Display) -> Self {
        Self::id(&id).to(format!("/cluster/app/{id}"))
    }

    pub(crate) fn queue(name: &str) -> Self {
        Self::short(name).to(link("/cluster/apps", &[("queue", name)]))
    }

    /// One of YARN's states, coloured by what it means.
    pub(crate) fn state(name: &str) -> Self {
        let text = name.to_lowercase();
        let class = match text.as_str() {
            "running" | "active" => "state busy",
            "succeeded" | "in force" => "state good",
            "failed" | "lost" | "unhealthy" => "state bad",
            "killed" | "decommissioned" | "shutdown" | "stopped" | "ended" => "state over",
            _ => "state waiting",
        };
        Self { text, class, ..Self::default() }
    }

    pub(crate) fn time(at: Millis) -> Self {
        Self {
            tooltip: words::instant(at),
            ..Self::short(words::relative(at, warpline_service::now()))
        }
    }

    /// `used` of `whole`, with marks for a guarantee and a maximum.
    pub(crate) fn bar(
        text: impl Display,
        used: u64,
        whole: u64,
        [guarantee, max]: [Option<u64>; 2],
    ) -> Self {
        let percent = |part: u64| (part as f64 * 100.0 / whole.max(1) as f64).min(100.0);
        let bar = Bar {
            used: percent(used),
            guarantee: guarantee.filter(|&part| part > 0).map(percent),
            max: max.map(percent),
        };
        Self { bar: Some(bar), class: "figure", ..Self::text(text) }
    }

    pub(crate) fn button(button: Button) -> Self {
        Self { button: Some(button), ..Self::default() }
    }

    /// Links to a path of ours, or to an address that begins with `http://` or `https://`.
    pub(crate) fn to(self, href: impl Into<String>) -> Self {
        Self { href: href.into(), ..self }
    }

    pub(crate) fn note(self, note: impl Display) -> Self {
        Self { note: note.to_string(), ..self }
    }

    pub(crate) fn tooltip(self, tooltip: impl Display) -> Self {
        Self { tooltip: tooltip.to_string(), ..self }
    }

    pub(crate) fn indent(self, indent: usize) -> Self {
        Self { indent, ..self }
    }
}

#[derive(Default, Template)]
#[template(path = "table.html")]
pub(crate) struct Table {
    headers: Vec<String>,
    rows: Vec<Vec<Cell>>,
    when_empty: &'static str,
    footer: Vec<Cell>,
    /// Stays a grid on a narrow screen, where other tables become cards.
    is_grid: bool,
}

impl Table {
    pub(crate) fn new<R: Into<Vec<Cell>>>(
        headers: impl IntoIterator<Item: Display>,
        rows: impl IntoIterator<Item = R>,
        when_empty: &'static str,
    ) -> Self {
        let headers = headers.into_iter().map(|header| header.to_string()).collect();
        Self {
            headers,
            rows: rows.into_iter().map(Into::into).collect(),
            when_empty,
            ..Self::default()
        }
    }

    pub(crate) fn footer(mut self, cells: impl IntoIterator<Item = Cell>) -> Self {
        self.footer.extend(cells);
        self
    }

    /// Links to the pages before and after the one that begins at row `from` of `total`.
    pub(crate) fn paged(
        self,
        from: usize,
        size: usize,
        total: usize,
        link: impl Fn(usize) -> String,
    ) -> Self {
        self.footer(
            (from > 0).then(|| Cell::text("← Previous").to(link(from.saturating_sub(size)))),
        )
        .footer(
            (total.saturating_sub(from) > size).then(|| Cell::text("Next →").to(link(from + size))),
        )
    }

    pub(crate) fn grid(self) -> Self {
        Self { is_grid: true, ..self }
    }

    pub(crate) fn unless_empty(self) -> Option<Self> {
        Some(self).filter(|table| !table.rows.is_empty())
    }
}

/// Labelled values: large, as tiles, or small.
#[derive(Template)]
#[template(path = "facts.html")]
pub(crate) struct Facts {
    class: &'static str,
    facts: Vec<(&'static str, Cell)>,
}

impl Facts {
    pub(crate) fn new(facts: impl IntoIterator<Item = (&'static str, Option<Cell>)>) -> Self {
        Self {
            class: "facts",
            facts: facts.into_iter().filter_map(|(label, cell)| Some((label, cell?))).collect(),
        }
    }

    pub(crate) fn tiles(facts: impl Into<Vec<(&'static str, Cell)>>) -> Self {
        Self { class: "tiles", facts: facts.into() }
    }
}

#[derive(Template)]
#[template(source = r#"<pre class="{{ class }}" tabindex="0">{{ text }}</pre>"#, ext = "html")]
pub(crate) struct Notice {
    class: &'static str,
    text: String,
}

impl Notice {
    pub(crate) fn plain(text: impl Display) -> Self {
        Self { class: "notice", text: text.to_string() }
    }

    pub(crate) fn trouble(text: impl Display) -> Self {
        Self { class: "notice trouble", text: text.to_string() }
    }

    /// A file or a program's output.
    pub(crate) fn listing(text: impl Display) -> Self {
        Self { class: "listing", text: text.to_string() }
    }
}
